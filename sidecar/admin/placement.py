"""Writing shipped files without ever overwriting an administrator's edits.

A record of checksums tells a file that an earlier fedids wrote, which may be updated, from one
that someone has changed.
"""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from fedids.sidecar.base.atomic import replacing
from fedids.sidecar.base.stored import Format

RECORD = ".fedids-setup.json"
KEPT = "kept yours"


class _Record(msgspec.Struct):
    checksums: dict[str, str] = {}


_FORMAT = Format(_Record, "remove it, and run this again", mode=0o644)


def place(files: Mapping[Path, str], record_folder: Path, dry_run: bool) -> dict[Path, str]:
    """Write the files, and return what happened to each."""
    record_path = record_folder / RECORD
    record = _FORMAT.load(record_path) or _Record()
    outcomes = {}
    for path, text in files.items():
        key, content = os.path.relpath(path, record_folder), text.encode()
        outcomes[path] = _outcome(path, content, record.checksums.get(key))
        if outcomes[path] == KEPT or dry_run:
            continue
        if outcomes[path] != "unchanged":
            _write(path, content)
        record.checksums[key] = _checksum(content)
        record_folder.mkdir(parents=True, exist_ok=True)
        _FORMAT.save(record_path, record)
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


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
