import gzip
import json
import os
import shutil
from pathlib import Path

import pytest

from fedids.sidecar.eve import sensors as sensors_module
from fedids.sidecar.eve.losses import GRACE
from fedids.sidecar.eve.sensors import Sensors, replay, sensor_name
from support import records


def write(path, *numbers):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(records.lines({"timestamp": records.eve_time(n), "n": n} for n in numbers))


def numbered(blocks):
    return sorted((sensor, json.loads(line)["n"]) for sensor, lines in blocks for line in lines.splitlines())


def drain(sensors):
    blocks = []
    for _ in range(GRACE + 1):
        sensors.look()
        blocks += sensors.read(1 << 20)
    return numbered((sensors.name(folder), lines) for folder, lines in blocks)


@pytest.mark.parametrize(
    ("patterns", "folder", "name"),
    [
        ("/l/a/eve.json /l/a/dns.json", "/l/a", ""),
        ("/l/a/eve.json /l/b/eve.json", "/l/b", "b"),
        ("/l/*/eve.json", "/l/wan", "wan"),
        ("/srv/fw*/log/eve.json", "/srv/fw1/log", "fw1"),
        ("/l/*/*/eve.json", "/l/oslo/wan", "oslo/wan"),
        ("/l/s/eve.json /l/s/dmz/eve.json", "/l/s", "s"),
        ("/l/s/eve.json /l/s/dmz/eve.json", "/l/s/dmz", "s/dmz"),
    ],
)
def test_a_sensor_is_named_by_what_sets_its_folder_apart(patterns, folder, name):
    assert sensor_name(Path(folder), list(map(Path, patterns.split()))) == name


def test_folders_that_appear_later_are_read_from_their_start_and_replayed(tmp_path):
    patterns = [tmp_path / "*/eve.json"]
    assert "No log matches" in Sensors(patterns).problems()[0]
    write(tmp_path / "a/eve.json", 1)
    (tmp_path / "certs").mkdir()
    sensors = Sensors(patterns)
    sensors.skip_history(from_start=False)
    first = sensors.save()
    write(tmp_path / "a/eve.json", 2)
    write(tmp_path / "b/eve.json", 3)
    assert drain(sensors) == numbered(replay(first, sensors.save())) == [("a", 2), ("b", 3)]
    write(tmp_path / "c/eve.json", 4)
    resumed = Sensors(patterns, sensors.save())
    assert (resumed.resumed, drain(resumed), resumed.problems()) == (True, [("c", 4)], [])


def test_a_file_that_is_named_twice_is_read_once(tmp_path):
    write(tmp_path / "a/eve.json", 1)
    (tmp_path / "link").symlink_to("a")
    sensors = Sensors([tmp_path / name for name in ("a/eve.json", "a/eve*.json", "link/eve.json")])
    assert drain(sensors) == [("a", 1)]
    write(tmp_path / "a/eve.json", 2)
    assert [number for _, number in drain(sensors)] == [2]


def test_a_copied_or_renamed_folder_is_not_read_again(tmp_path):
    write(tmp_path / "wan/eve.json", 1)
    sensors = Sensors([tmp_path / "*/eve.json"])
    assert drain(sensors) == [("wan", 1)]
    shutil.copytree(tmp_path / "wan", tmp_path / "backup")
    assert drain(sensors) == []
    write(tmp_path / "wan/eve.json", 2)
    assert drain(sensors) == [("wan", 2)]
    (tmp_path / "wan").rename(tmp_path / "outside")
    write(tmp_path / "outside/eve.json", 3)
    assert (drain(sensors), sensors.losses.lost_files, sensors.problems()) == ([("outside", 3)], 0, [])


def test_adding_a_log_skips_only_that_ones_history(tmp_path):
    old, added = tmp_path / "a/eve.json", tmp_path / "b/eve.json"
    write(old, 1)
    drain(sensors := Sensors([old]))
    old.rename(f"{old}.1")
    write(old, 2)
    write(added, 3)
    sensors = Sensors([old, added], sensors.save())
    sensors.skip_history(from_start=False)
    write(added, 4)
    assert drain(sensors) == [("a", 2), ("b", 4)]


def test_one_missing_log_among_several_and_too_many_folders_are_problems(tmp_path, monkeypatch):
    monkeypatch.setattr(sensors_module, "MAX_FOLDERS", 2)
    for number in range(3):
        write(tmp_path / f"{number}/eve.json", number)
    sensors = Sensors([tmp_path / "0/typo.json", tmp_path / "*/eve.json"])
    assert len(drain(sensors)) == 2
    missing, too_many = sensors.problems()
    assert "typo.json does not exist" in missing and "limit of 2 folders" in too_many


@pytest.mark.parametrize(
    ("fate", "read", "lost"),
    [
        ("stays empty", [], 0),
        ("grows", [1], 0),
        ("rotated empty", [2], 0),
        ("rotated", [1, 2], 0),
        ("deleted", [2], 1),
        ("renamed", [2], 1),
        ("emptied", [], 1),
    ],
)
def test_a_log_that_was_empty_at_the_stop_is_read_or_counted(tmp_path, fate, read, lost):
    log = tmp_path / "eve.json"
    log.touch()
    os.utime(log, (1e9, 1e9))
    drain(sensors := Sensors([log]))
    saved = Sensors([log], sensors.save()).save()  # A start saves before it looks.
    if not fate.endswith(" empty"):
        write(log, 1)
    if fate == "emptied":
        log.write_bytes(b"")
    elif 2 in read:
        old = log.rename(tmp_path / ("kept" if fate == "renamed" else "eve.json.1"))
        write(log, 2)
        if fate == "deleted":
            old.unlink()
    resumed = Sensors([log], saved)
    assert ([number for _, number in drain(resumed)], resumed.losses.lost_files) == (read, lost)
    drain(again := Sensors([log], resumed.save()))
    assert again.losses.lost_files == 0


@pytest.mark.parametrize("name", ["eve.{}.json", "eve-2027010{}.json", "eve.json-2027-01-01T0{}"])
def test_rotations_under_other_names_are_all_read_after_a_stop(tmp_path, name):
    log, history = tmp_path / "eve.json", tmp_path / name.format(3)
    write(history, 0)
    os.utime(history, (1e9, 1e9))
    write(log, 1)
    sensors = Sensors([log])
    assert drain(sensors) == [("", 1)]
    saved = sensors.save()
    write(log, 2)
    (tmp_path / f"{name.format(2)}.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()
    write(tmp_path / name.format(1), 3)
    write(log, 4)
    write(tmp_path / "eve-alerts.json", 5)
    resumed = Sensors([log], saved)
    assert ([number for _, number in drain(resumed)], resumed.losses.lost_files) == ([2, 3, 4], 0)
