"""`fedids incidents`."""

import gzip
import json
import os
import time

import pytest

from fedids.sidecar.detect.incident import matching_key
from fedids.sidecar.outputs.alert_record import to_line
from support.incidents import incident
from support.programs import run
from support.rotating import COMPRESSORS, RotatingLog


@pytest.fixture
def listing(tmp_path):
    alerts, now = RotatingLog(tmp_path / "alerts.json"), time.time()
    alerts.write(to_line(incident("10.0.0.1", "probe", now - 3 * 86400, id="01d")))
    alerts.write(to_line(incident("fd00::2", "dos", now - 7200, id="long")))
    alerts.copytruncate()
    alerts.compress()
    alerts.write(to_line(incident("10.0.0.3", "r2l", now - 60, id="new", evidence="\x1b[2J50 logins failed")))
    alerts.write(to_line(incident("fd00::2", "dos", now, id="long", update=1, flows=900)) + b'{"timest')
    return lambda *words: run("fedids", "incidents", "--alerts", alerts.path, *words)


def test_the_table_has_ids_and_evidence_as_plain_text(listing):
    done = listing()
    assert [done.stdout.count(f" {name} ") for name in ("01d", "new", "long")] == [1, 1, 1]
    assert "50 logins failed" in done.stdout
    assert "\x1b" not in done.stdout
    assert done.stderr.startswith("3 incidents")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--limit", "2"], [("new", 50), ("long", 900)]),
        (["--since", "1d", "--family", "r2l"], [("new", 50)]),
        (["--since", "1d", "--family", "probe"], []),
        (["10.0.0.2/31"], [("new", 50)]),
        (["01"], [("01d", 50)]),
        (["--since", "0s"], []),
        (["01d", "FD00:0::2"], [("01d", 50), ("long", 900)]),
    ],
)
def test_filters(listing, words, expected):
    found = map(json.loads, listing("--format", "json", *words).stdout.splitlines())
    assert [(one["id"], one["flows"]) for one in found] == expected


def test_a_missing_alert_file_is_not_taken_for_a_quiet_one(tmp_path):
    done = run("fedids", "incidents", "--alerts", tmp_path / "alerts.json")
    assert (done.returncode, "alerts.json" in done.stderr) == (2, True)


@pytest.mark.parametrize(("word", "hint"), [("10.0.0.256", "no incident id"), ("probe", "--family probe")])
def test_a_mistyped_word_is_not_answered_with_an_all_clear(listing, word, hint):
    done = listing(word)
    assert (done.returncode, hint in done.stderr) == (2, True)


def test_rotated_files_are_read_in_every_compression(listing, tmp_path):
    for number, (suffix, compress) in enumerate(COMPRESSORS.items(), 5):
        line = to_line(incident("10.0.0.9", "probe", time.time(), id=f"a{number}"))
        (tmp_path / f"alerts.json.{number}{suffix}").write_bytes(compress(line))
    assert listing("10.0.0.9").stderr.startswith(f"{len(COMPRESSORS)} incidents")


def test_a_damaged_old_file_hides_nothing_else(listing, tmp_path):
    (tmp_path / "alerts.json.7.gz").write_bytes(gzip.compress(b"")[:10] + b"\xff" * 40)
    done = listing()
    assert done.returncode == 0 and "alerts.json.7.gz" in done.stderr and "3 incidents" in done.stderr


def test_the_last_report_wins_whatever_the_files_times(listing, tmp_path):
    os.utime(tmp_path / "alerts.json", (0, 0))
    assert json.loads(listing("--format", "json", "fd00::2").stdout)["flows"] == 900


def test_suricatas_log_is_not_taken_for_a_quiet_alert_file(tmp_path):
    (tmp_path / "eve.json").write_text('{"event_type":"flow"}\n')
    assert "fedids scan" in run("fedids", "incidents", "--alerts", tmp_path / "eve.json").stderr


def test_any_victim_or_summarised_attacker_finds_its_incident(tmp_path):
    storm = {"id": "5", "summary": True, "many_sources": True}
    reports = [
        incident("10.0.0.1", id="a", victims=("10.2.0.0/24", "10.3.0.9")),
        incident("45.0.0.1", **storm, sources=("45.0.0.1", "45.0.0.2"), victims=("fd00::7",)),
        incident("45.0.0.1", **storm, update=1, sources=("45.0.0.3",)),
    ]
    (tmp_path / "alerts.json").write_bytes(b"".join(map(to_line, reports)))

    def ids(word):
        done = run("fedids", "incidents", "--alerts", tmp_path / "alerts.json", "--format", "json", word)
        return "".join(json.loads(line)["id"] for line in done.stdout.splitlines())

    words = [
        "10.2.0.77",
        "10.3.0.0/16",
        "10.3.0.8",
        "45.0.0.2",
        "45.0.0.3",
        "fd00::7",
        matching_key("r2l", "10.0.0.1"),
    ]
    assert list(map(ids, words)) == ["a", "a", "", "5", "5", "5", "a"]


def test_an_endless_or_damaged_line_is_counted_and_hides_nothing_else(listing, tmp_path):
    with (tmp_path / "alerts.json").open("ab") as file:
        file.write(b"x" * (3 << 20) + b'\n{"fedids":{"format":1}}\n' + to_line(incident(id="after")))
    done = listing()
    assert "1 line of more than 1 MB" in done.stderr and "1 damaged alert" in done.stderr
    assert "4 incidents" in done.stderr
