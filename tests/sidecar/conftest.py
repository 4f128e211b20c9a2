import os
from contextlib import closing
from pathlib import Path

import pytest

from support.lab import Lab, suricata_program
from support.rotating import RotatingLog
from support.sidecar import Sidecar


@pytest.fixture
def chosen_suricata(monkeypatch):
    """Make fedids itself find the Suricata that the tests were told to use."""
    monkeypatch.setenv("PATH", str(Path(suricata_program()).parent), prepend=os.pathsep)


@pytest.fixture
def folder(tmp_path_factory):
    """Shorter than tmp_path, since a socket's path may have only 107 bytes."""
    return tmp_path_factory.mktemp("lab")


@pytest.fixture
def lab(folder, chosen_suricata):
    with Lab(folder) as lab:
        yield lab


@pytest.fixture
def inline_lab(folder, chosen_suricata):
    with Lab(folder, inline=True) as lab:
        yield lab


@pytest.fixture
def log(tmp_path):
    return RotatingLog(tmp_path / "eve.json")


@pytest.fixture
def sidecar(tmp_path):
    with closing(Sidecar(tmp_path)) as sidecar:
        yield sidecar
