"""Running fedids, and the other programs that tests need."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BIN = Path(sys.executable).parent


def run(program, *args, stdin=None, timeout=300, **options):
    """Run `fedids` or `fedids-train` as a user would. Input is bytes, and output is text."""
    command = [BIN / program, *map(str, args)]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=timeout, **options)
    return subprocess.CompletedProcess(command, done.returncode, done.stdout.decode(), done.stderr.decode())


def lacking(what):
    """Skip the test on a developer's machine. CI must have everything, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need(program):
    return shutil.which(program) or shutil.which(program, path="/usr/sbin:/sbin") or lacking(program)


def need_root():
    if os.geteuid():
        lacking("root")
