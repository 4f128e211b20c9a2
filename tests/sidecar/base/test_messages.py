import os
import subprocess

from support import records
from support.programs import BIN, run


def test_only_the_journal_gets_priorities(tmp_path):
    def said(stream):
        with (tmp_path / "stderr").open("w") as stderr:
            facts = os.fstat(stderr.fileno())
            environment = os.environ | {"JOURNAL_STREAM": stream or f"{facts.st_dev}:{facts.st_ino}"}
            for log in (records.lines([records.flow()]) + b"oops\n", b""):
                subprocess.run([BIN / "fedids", "scan", "-"], input=log, stderr=stderr, env=environment)
        return [line[:3] for line in (tmp_path / "stderr").read_text().splitlines()]

    assert said(None) == ["<4>", "<6>", "<3>"]
    assert said("1:2") == ["sta", "0 i", "fed"]


def test_a_newline_in_a_log_or_a_name_forges_no_line():
    for done in (
        run("fedids", "scan", "-", stdin=records.lines([{"event_type": "x\nForged"}])),
        run("fedids", "scan", "x\nForged"),
    ):
        assert done.stderr.count("\n") == 1 and r"x\nForged" in done.stderr
