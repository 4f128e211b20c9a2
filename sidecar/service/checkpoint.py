"""The saved state: the place in the log and the detector as it was at that place, in one file."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.atomic import replacing
from fedids.sidecar.detection.detector import Detector
from fedids.sidecar.service import stored
from fedids.sidecar.service.stream import Place
from fedids.sidecar.terminal import say

FORMAT = 1
FILE = "checkpoint.npz"
_POSITION = "position.json"
_DAMAGE = (ValueError, KeyError, EOFError, msgspec.DecodeError, zipfile.BadZipFile, zlib.error)


class Position(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    serial: str  # Ties the outbox to this checkpoint.
    pattern: str
    places: list[Place]
    refused_logins: dict[int, int]


def save(state_dir: Path, position: Position, arrays: Mapping[str, NDArray[Any]]) -> None:
    # The windows are mostly empty, so even the lightest compression spares a flash disk most of the writing.
    with (
        replacing(state_dir / FILE, 0o640) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_POSITION, msgspec.json.encode(position))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_position(state_dir: Path) -> Position | None:
    """None on a first start. Raises InputError if a newer fedids saved it."""
    path = state_dir / FILE
    try:
        with zipfile.ZipFile(path) as archive:
            return stored.decode(archive.read(_POSITION), Position, FORMAT, path)
    except FileNotFoundError:
        return None
    except _DAMAGE as error:
        aside = path.replace(path.with_suffix(".damaged"))
        say(f"{path} is damaged ({error}) and was moved to {aside.name}; starting as if for the first time")
        return None


def restore_detector(state_dir: Path, detector: Detector) -> bool:
    """False if the saved windows are unusable, which leaves the detector half restored."""
    try:
        with np.load(state_dir / FILE) as arrays:
            detector.restore(arrays)
    except _DAMAGE as error:
        say(f"Cannot use the saved windows and incidents ({error}); keeping only the place in the log")
        return False
    return True
