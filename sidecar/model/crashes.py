"""Noticing a model that ends the whole process, as a segmentation fault or a lack of memory does.

Nothing can be caught then. So a file names the model while it scores, and the next start looks there.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.stored import Format
from fedids.sidecar.model.session import UnusableModel

LIMIT = 3  # In a row. Once or twice, a kill or a power cut may have met the model by chance.
_REMEMBERED = 20
_MARKER, _COUNTS = "scoring", "crashes.json"
_IDLE = "-" * 8  # As long as a key, so that marking needs no new space on the disk.


class _Saved(msgspec.Struct):
    counts: dict[str, int]  # By key.


_FORMAT = Format(_Saved, mode=0o644)


def key_of(path: Path) -> str:
    """It changes when the model is installed or written again, which earns it another try."""
    with suppress(OSError):
        return f"{zlib.crc32(os.fsencode(f'{path.name} {path.stat().st_mtime_ns}')):08x}"
    return _IDLE


def check(state_dir: Path, path: Path) -> None:
    """Raises UnusableModel if this model keeps ending the service."""
    if _counts(state_dir).get(key_of(path), 0) >= LIMIT:
        raise UnusableModel(
            path, f"the service crashed or ran out of memory {LIMIT} times in a row while it was scoring"
        )


class CrashMarker:
    """For the service that holds the state folder's lock. A full disk must not stop it."""

    def __init__(self, state_dir: Path) -> None:
        """Counts the end of the last run, if that came while a model was scoring."""
        self._path = state_dir / _MARKER
        last = _IDLE
        with suppress(OSError):
            last = self._path.read_text("ascii", "replace")[: len(_IDLE)] or _IDLE
            self._path.unlink()  # A run by hand may have left it as root's.
        before = _counts(state_dir)
        counts = dict([(key, count) for key, count in before.items() if count >= LIMIT][-_REMEMBERED:])
        if last != _IDLE:
            counts[last] = before.get(last, 0) + 1
        if counts != before:
            with suppress(OSError, InputError):
                (state_dir / _COUNTS).unlink(missing_ok=True)  # It may be damaged.
                _FORMAT.save(state_dir / _COUNTS, _Saved(counts))

    @contextmanager
    def scoring(self, key: str) -> Iterator[None]:
        self._mark(key)
        try:
            yield
        finally:
            self._mark(_IDLE)

    def _mark(self, key: str) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW
        with suppress(OSError), open(os.open(self._path, flags, 0o644), "wb") as file:
            file.write(key.encode())


def _counts(state_dir: Path) -> dict[str, int]:
    """If they are lost, the crashes are counted anew."""
    with suppress(OSError, InputError):
        if saved := _FORMAT.load(state_dir / _COUNTS):
            return saved.counts
    return {}
