"""Writing shipped files without ever losing an administrator's edits.

A record of checksums tells a file that an earlier fedids wrote, which may be replaced, from one that
someone has changed. In that one, only single lines are corrected.
"""

import hashlib
import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from fedids.sidecar.base.atomic import replacing
from fedids.sidecar.base.stored import Format

RECORD = ".fedids-setup.json"
KEPT, CORRECTED = "kept yours", "corrected"


class Shipped(NamedTuple):
    text: str
    fit: Callable[[str], str] = str  # Applied to that text, or to the administrator's own.


class Change(NamedTuple):
    outcome: str
    before: str = ""
    after: str = ""

    @property
    def writes(self) -> bool:
        return self.outcome not in (KEPT, "unchanged")


class _Record(msgspec.Struct):
    checksums: dict[str, str] = {}


_FORMAT = Format(_Record, "remove it, and run this again", mode=0o644)


def place(files: Mapping[Path, Shipped], record_folder: Path, dry_run: bool) -> dict[Path, Change]:
    """Write the files, and return what happened to each."""
    record_path = record_folder / RECORD
    record = _FORMAT.load(record_path) or _Record()
    changes = {}
    for path, shipped in files.items():
        key = os.path.relpath(path, record_folder)
        change = changes[path] = _change(path, shipped, record.checksums.get(key))
        if dry_run:
            continue
        if change.writes:
            _write(path, change.after)
        if change.outcome not in (KEPT, CORRECTED):
            record.checksums[key] = _checksum(change.after)
            record_folder.mkdir(parents=True, exist_ok=True)
            _FORMAT.save(record_path, record)
    return changes


def _change(path: Path, shipped: Shipped, last_written: str | None) -> Change:
    present = path.read_bytes().decode(errors="surrogateescape") if path.is_file() else ""
    if path.is_symlink():  # Such as a masked unit, or a file that another tool manages.
        return Change(KEPT, present, present)
    text = shipped.fit(shipped.text)
    if not path.exists():
        return Change("new", "", text)
    if present == text:
        return Change("unchanged", present, text)
    if _checksum(present) == last_written:
        return Change("updated", present, text)
    corrected = shipped.fit(present)
    return Change(KEPT if corrected == present else CORRECTED, present, corrected)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    old = path.stat() if path.exists() else None
    with replacing(path, stat.S_IMODE(old.st_mode) if old else None) as file:
        if old and not os.geteuid():
            os.fchown(file.fileno(), old.st_uid, old.st_gid)
        file.write(text.encode(errors="surrogateescape"))


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
