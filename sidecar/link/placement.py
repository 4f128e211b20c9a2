"""Writing shipped files without ever overwriting an administrator's edits.

A record of checksums tells a file that an earlier fedids wrote, which may be updated, from one
that someone has changed.
"""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from fedids.sidecar.atomic import replacing
from fedids.sidecar.errors import InputError
from fedids.sidecar.service import stored

FORMAT = 1
RECORD = ".fedids-setup.json"
KEPT = "kept yours"


class _Record(msgspec.Struct):
    format: int = FORMAT
    checksums: dict[str, str] = {}


def place(files: Mapping[Path, str], record_folder: Path, dry_run: bool) -> dict[Path, str]:
    """Write the files, and return what happened to each."""
    record_path = record_folder / RECORD
    record = _read_record(record_path)
    outcomes = {}
    for path, text in files.items():
        key, content = os.path.relpath(path, record_folder), text.encode()
        outcomes[path] = _outcome(path, content, record.checksums.get(key))
        if outcomes[path] == KEPT or dry_run:
            continue
        if outcomes[path] != "unchanged":
            _write(path, content)
        record.checksums[key] = _checksum(content)
        _write(record_path, msgspec.json.encode(record))
    return outcomes


def _outcome(path: Path, content: bytes, last_written: str | None) -> str:
    if path.is_symlink():  # Such as a masked unit.
        return KEPT
    if not path.exists():
        return "new"
    present = path.read_bytes()
    if present == content:
        return "unchanged"
    return "updated" if _checksum(present) == last_written else KEPT


def _read_record(path: Path) -> _Record:
    try:
        return stored.decode(path.read_bytes(), _Record, FORMAT, path)
    except FileNotFoundError:
        return _Record()
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged ({error}); remove it, and run this again") from error


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
