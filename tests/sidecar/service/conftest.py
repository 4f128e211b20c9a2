from contextlib import closing

import pytest

from support.rotating import RotatingLog
from support.sidecar import Sidecar


@pytest.fixture
def log(tmp_path):
    return RotatingLog(tmp_path / "eve.json")


@pytest.fixture
def sidecar(tmp_path):
    with closing(Sidecar(tmp_path)) as sidecar:
        yield sidecar
