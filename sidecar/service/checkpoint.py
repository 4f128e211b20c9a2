"""The saved state: parts of the detector, each with the place in the log at which it was saved.

The checkpoint is small, holds the incidents, and is saved before every alert. The windows take megabytes
and are saved seldom, to spare a firewall's flash disk. After a crash they are brought up to the
checkpoint by reading that stretch of the log again.
"""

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
from fedids.sidecar.detection.model import Model
from fedids.sidecar.eve.decoder import Decoder
from fedids.sidecar.service import stored
from fedids.sidecar.service.follower import lines_between
from fedids.sidecar.service.stream import Place
from fedids.sidecar.terminal import say

FORMAT = 1
CHECKPOINT, WINDOWS = "checkpoint.npz", "windows.npz"
_POSITION = "position.json"
_INCIDENT_ARRAYS = ("format", "incidents")
_MOST_REPLAYED = 2_000_000  # If the windows could not be saved for long, the start must still be quick.
_DAMAGE = (ValueError, KeyError, EOFError, msgspec.DecodeError, zipfile.BadZipFile, zlib.error)


class Position(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    serial: str  # Ties the outbox to this checkpoint.
    pattern: str
    places: list[Place]
    refused_logins: dict[int, int]


def save(state_dir: Path, position: Position, detector: Detector) -> None:
    snapshot = detector.snapshot()
    _write(state_dir / CHECKPOINT, position, {name: snapshot[name] for name in _INCIDENT_ARRAYS})


def save_windows(state_dir: Path, position: Position, detector: Detector) -> None:
    """Only after `save` at the same position, so that the windows are never ahead of the checkpoint."""
    _write(state_dir / WINDOWS, position, detector.snapshot())


def load(state_dir: Path, model: Model) -> tuple[Position | None, Detector]:
    """No position means a first start. Raises InputError if a newer fedids saved the state."""
    path = state_dir / CHECKPOINT
    try:
        position = _read_position(path)
    except FileNotFoundError:
        return None, Detector(model)
    except _DAMAGE as error:
        aside = path.replace(path.with_suffix(".damaged"))
        say(f"{path} is damaged ({error}) and was moved to {aside.name}; starting as if for the first time")
        return None, Detector(model)
    try:
        detector = _windows_at(position, state_dir / WINDOWS, model)
    except (FileNotFoundError, *_DAMAGE) as error:
        say(f"Cannot use the saved windows ({error}); they will fill again within the hour")
        detector = Detector(model)
    try:
        with np.load(path) as incidents:
            detector.restore(detector.snapshot() | {name: incidents[name] for name in _INCIDENT_ARRAYS})
    except _DAMAGE as error:
        say(f"Cannot use the saved incidents ({error}); keeping only the place in the log")
        detector = Detector(model)
    return position, detector


def _windows_at(position: Position, path: Path, model: Model) -> Detector:
    earlier, detector, decoder = _read_position(path), Detector(model), Decoder()
    with np.load(path) as arrays:
        detector.restore(arrays)
    if earlier.serial != position.serial:
        decoder.logins.waiting = earlier.refused_logins
        for lines in lines_between(Path(position.pattern), earlier.places, position.places):
            detector.process(decoder.decode(lines))  # What it reports was reported before the crash.
            if decoder.flows > _MOST_REPLAYED:
                break
    return detector


def _read_position(path: Path) -> Position:
    with zipfile.ZipFile(path) as archive:
        return stored.decode(archive.read(_POSITION), Position, FORMAT, path)


def _write(path: Path, position: Position, arrays: Mapping[str, NDArray[Any]]) -> None:
    with (
        replacing(path, 0o640) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_POSITION, msgspec.json.encode(position))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
