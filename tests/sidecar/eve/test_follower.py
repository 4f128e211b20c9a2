import itertools
import json
import os
import shutil
import tempfile
from copy import deepcopy
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from fedids.sidecar.eve import follower as follower_module
from fedids.sidecar.eve.decoder import MAX_LINE
from fedids.sidecar.eve.follower import GRACE, Follower, lines_between
from fedids.sidecar.eve.rotation import FileKind, kind_of
from support import records
from support.rotating import RotatingLog


def lines(*numbers):
    return records.lines(
        {"timestamp": records.eve_time(n), "n": n, "tcp": {"state": "closed"}} for n in numbers
    )


def numbers(text):
    return [json.loads(line)["n"] for line in text.splitlines() if line]


def drain(follower, size=1000):
    text = b""
    for _ in range(GRACE + 1):
        follower.look()
        text += follower.read(size)
        while follower.backlog() and not follower.stale:
            text += follower.read(size)
    return numbers(text)


class Rotations(RuleBasedStateMachine):
    """Two threads' logs are written and rotated at random; the follower must hand out each line once."""

    threads = st.sampled_from([0, 1])

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.logs = [RotatingLog(self.folder / f"eve.{thread}.json") for thread in (1, 2)]
        self.owed = [b"", b""]
        self.numbers = itertools.count()
        self.follower = Follower(self.folder / "eve*.json")
        self.follower.skip_history(from_start=False)
        self.got = []
        self.save()

    @rule(thread=threads, count=st.integers(1, 30), held_back=st.sampled_from([0, 0, 1, 2, 3, 20, 70]))
    def write(self, thread, count, held_back):
        text = self.owed[thread] + lines(*itertools.islice(self.numbers, count + 1))
        self.logs[thread].write(text[: len(text) - held_back])
        self.owed[thread] = text[len(text) - held_back :]

    @rule(thread=threads, late_lines=st.booleans(), looks=st.booleans(), compress=st.booleans())
    def rename(self, thread, late_lines, looks, compress):
        self.logs[thread].rename()
        if looks:
            self.read(10_000)
        if late_lines:
            self.write(thread, 1, 0)
        self.logs[thread].hang_up()
        if compress:
            self.logs[thread].compress()

    @rule(thread=threads, looks=st.booleans(), compress=st.booleans())
    def copytruncate(self, thread, looks, compress):
        self.logs[thread].copy()
        if looks:
            self.read(200)
        self.logs[thread].truncate()
        if compress:
            self.logs[thread].compress()

    @rule(thread=threads)
    def next_dated_name(self, thread):
        self.write(thread, 1, 0)  # Suricata changes the name itself, between two records.
        self.logs[thread].hang_up()
        self.logs[thread] = RotatingLog(self.folder / f"eve-{len(os.listdir(self.folder))}.{thread}.json")

    @rule(size=st.sampled_from([10, 200, 10_000]))
    def read(self, size):
        self.follower.look()
        self.read_without_looking(size)

    @rule(size=st.sampled_from([10, 200, 10_000]))
    def read_without_looking(self, size):
        self.got += numbers(self.follower.read(size))

    @rule()
    def save(self):
        self.saved = self.follower.places(), len(self.got)

    @rule()
    def read_again_since_the_save(self):
        pattern = self.folder / "eve*.json"
        again = b"".join(lines_between(pattern, deepcopy(self.saved[0]), self.follower.places()))
        assert sorted(numbers(again)) == sorted(self.got[self.saved[1] :])

    @rule(clean=st.booleans())
    def restart(self, clean):
        if clean:
            self.save()
        self.follower.close()
        self.follower = Follower(self.folder / "eve*.json", self.saved[0])
        del self.got[self.saved[1] :]
        self.save()

    def teardown(self):
        for thread, log in enumerate(self.logs):
            self.write(thread, 1, 0)
            log.hang_up()
        got = self.got + drain(self.follower)
        self.follower.close()
        shutil.rmtree(self.folder)
        assert sorted(got) == list(range(next(self.numbers)))


TestRotations = Rotations.TestCase
TestRotations.settings = settings(max_examples=150, stateful_step_count=25)


@pytest.mark.parametrize(
    ("name", "pattern", "kind"),
    [
        ("eve.json", "eve.json", FileKind.LIVE),
        ("eve.json.1", "eve.json", FileKind.ROTATED),
        ("eve.json.12.gz", "eve.json", FileKind.ROTATED),
        ("eve.json-2027-01-02.gz", "eve.json", FileKind.ROTATED),
        ("eve.json.1", "eve.json*", FileKind.ROTATED),
        ("eve.3.json", "eve*.json", FileKind.LIVE),
        ("eve.3.json", "eve.json", FileKind.OTHER),
        ("eve-2027-01-02-0704.json", "eve-*.json", FileKind.LIVE),
        ("fast.log", "eve.json", None),
    ],
)
def test_names(name, pattern, kind):
    assert kind_of(name, pattern) is kind


@pytest.mark.parametrize(("from_start", "expected"), [(False, [5, 6]), (True, [3, 4, 5, 6])])
def test_a_first_start_skips_rotated_files_and_keeps_the_half_written_line(log, from_start, expected):
    for number in (1, 2):
        log.write(lines(number))
        log.copytruncate()
        if number == 1:
            log.compress()
    log.write(lines(3, 4, 5)[:-20])
    follower = Follower(log.path)
    follower.skip_history(from_start)
    log.write(lines(5, 6)[len(lines(5)) - 20 :])
    assert drain(follower) == expected


def test_a_log_that_appears_later_is_read_from_its_start(tmp_path):
    follower = Follower(tmp_path / "suricata" / "eve.json")
    follower.skip_history(from_start=False)
    assert "does not exist yet" in follower.problem
    (tmp_path / "suricata").mkdir()
    (tmp_path / "suricata" / "eve.json").write_bytes(lines(1, 2))
    assert drain(follower) == [1, 2]
    assert not follower.problem


def test_threaded_files_without_a_pattern_get_a_hint(tmp_path):
    (tmp_path / "eve.1.json").write_bytes(lines(1))
    follower = Follower(tmp_path / "eve.json")
    assert drain(follower) == []
    assert "such as eve.1.json, set eve to a pattern" in follower.problem


def test_a_backlog_is_read_oldest_first_across_rotations_and_threads(tmp_path):
    logs = [RotatingLog(tmp_path / f"eve.{thread}.json") for thread in (0, 1)]
    for first in (0, 20_000):
        for thread, log in enumerate(logs):
            log.copytruncate()
            log.write(lines(*range(first + thread, first + 20_000, 2)))
    got = drain(Follower(tmp_path / "eve*.json"), size=1 << 20)
    assert sorted(got) == list(range(40_000))
    assert max(abs(number - place) for place, number in enumerate(got)) < 2000


def test_truncation_without_append_leaves_a_hole_that_is_passed_over(log):
    log.without_append().write(lines(*range(1000)))
    follower = Follower(log.path)
    assert len(drain(follower)) == 1000
    log.write(lines(1000))
    log.copytruncate()
    log.write(lines(1001))
    assert log.path.read_bytes().startswith(b"\0" * 50_000)
    assert drain(follower) == [1000, 1001]
    assert (follower.losses.truncations, follower.losses.lost_bytes) == (1, 0)


def test_lines_read_between_the_copy_and_the_truncation_are_not_read_again(log):
    log.write(lines(1, 2))
    log.copy()
    log.write(lines(3))
    follower = Follower(log.path)
    assert drain(follower) == [1, 2, 3]
    assert follower.truncation_due
    log.truncate()
    log.write(lines(4))
    assert drain(follower) == [4]
    assert not follower.truncation_due


@pytest.mark.parametrize("copied", [False, True])
def test_what_truncation_destroys_is_counted(log, copied):
    log.write(lines(1))
    follower = Follower(log.path)
    assert drain(follower) == [1]
    if copied:
        log.write(lines(2))
        log.copy()
    log.write(lines(3, 4))
    follower.backlog()
    log.truncate()
    log.write(lines(5))
    assert drain(follower) == ([2, 5] if copied else [5])
    assert (follower.losses.truncations, follower.losses.lost_bytes) == (1, len(lines(3, 4)))


def test_a_log_rewritten_with_the_same_first_line_is_read_again(log):
    log.write(lines(1, 2, 3))
    follower = Follower(log.path)
    drain(follower)
    log.truncate()
    log.write(lines(1, 4, 5, 6))
    assert drain(follower) == [1, 4, 5, 6]


def test_a_log_replaced_by_a_longer_copy_goes_on_where_it_was(log):
    log.write(lines(1, 2))
    follower = Follower(log.path)
    drain(follower)
    log.path.with_name("draft").write_bytes(lines(1, 2, 3))
    log.path.with_name("draft").replace(log.path)
    assert drain(follower) == [3]


@pytest.mark.parametrize("running", [True, False])
def test_a_log_moved_to_any_name_is_finished(log, running):
    log.write(lines(1))
    follower = Follower(log.path)
    drain(follower)
    log.path.rename(log.path.with_name("yesterday"))
    log.write(lines(2))
    log.hang_up()
    log.write(lines(3))
    assert drain(follower if running else Follower(log.path, follower.places())) == [2, 3]


def test_a_deleted_log_is_finished(log):
    log.write(lines(1))
    follower = Follower(log.path)
    drain(follower)
    log.path.unlink()
    log.write(lines(2))
    assert drain(follower) == [2]


def test_an_endless_line_and_crash_padding_cost_no_neighbour(log):
    log.write(lines(1) + b"x" * (2 * MAX_LINE))
    follower = Follower(log.path)
    assert drain(follower, 1 << 16) == [1]
    follower = Follower(log.path, follower.places())
    log.write(b"x" * MAX_LINE + b"\n" + lines(2) + b"y" * (MAX_LINE + 9) + b"\n" + lines(3))
    assert drain(follower, 1 << 16) == [2, 3]
    assert follower.losses.long_lines == 1
    log.write(b"\0" * (MAX_LINE + 1) + lines(4))
    assert drain(follower, 1 << 16) == [4]


def test_a_gzip_file_being_written_is_read_once_it_is_whole(log):
    log.write(lines(*range(5000)))
    log.rename()
    log.compress()
    whole = log.rotated(1, ".gz").read_bytes()
    log.rotated(1, ".gz").write_bytes(whole[: len(whole) // 2])
    follower = Follower(log.path)
    early = drain(follower, 1 << 14)
    log.rotated(1, ".gz").write_bytes(whole)
    assert early + drain(follower, 1 << 14) == list(range(5000))


def test_many_dated_files_need_few_descriptors(tmp_path, monkeypatch):
    monkeypatch.setattr(follower_module, "MAX_OPEN", 8)
    for number in range(100):
        (tmp_path / f"eve-{number}.json").write_bytes(lines(number))
    before = len(os.listdir("/proc/self/fd"))
    follower = Follower(tmp_path / "eve-*.json")
    assert sorted(drain(follower)) == list(range(100))
    assert len(os.listdir("/proc/self/fd")) <= before + 8
