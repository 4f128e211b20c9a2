"""Counting what of a log could not be read."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from fedids.sidecar.eve.rotation import FileKind, FoundFile
from fedids.sidecar.eve.stream import Stream

GRACE = 3  # Looks in a row that must miss a file before it counts as gone; one may cross a rename.


@dataclass
class Losses:
    truncations: int = 0
    lost_bytes: int = 0
    long_lines: int = 0
    lost_files: int = 0  # Gone or damaged before they were read to their end.
    last_lost: str = ""  # What became of the last of those.

    def write_off(self, stream: Stream) -> bool:
        """Whether it may have held lines that were never read."""
        missed, pending = stream.missed(), stream.position.pending
        self.lost_bytes += missed
        stream.position.pending = False
        return pending or missed > 0

    def note_files(self, fates: list[str]) -> None:
        if fates:
            self.lost_files += len(fates)
            self.last_lost = fates[-1]


class EmptyLog(msgspec.Struct, frozen=True):
    """A live file without a record, and so without a fingerprint to be found by after a stop."""

    name: str
    inode: int
    modified: int

    def may_be_in(self, file: FoundFile) -> bool:
        """Whether this file, which no stream holds, is still that log or what rotation made of it."""
        if file.kind is FileKind.LIVE:
            return file.modified == self.modified or (file.inode == self.inode and file.size > 0)
        if file.kind is FileKind.ROTATED:
            return file.modified >= self.modified
        return file.modified == self.modified and not file.fingerprint


class DamagedFiles:
    """A file that is being compressed looks damaged too, but it changes, or its original is beside it."""

    def __init__(self, losses: Losses) -> None:
        self._losses = losses
        self._looks: Counter[FoundFile] = Counter()  # How many in a row found each unchanged.

    def write_off(self, streams: Iterable[Stream], new_files: Iterable[FoundFile]) -> list[str]:
        """Call it at each look. Describes the files whose damage has just become certain."""
        cut = {s.found: s for s in streams if s.found and s.damaged and s.position.pending}
        unreadable = [
            file
            for file in new_files
            if file.unreadable
            and file.kind is FileKind.ROTATED
            and not (file.compressed and file.path.with_suffix("").exists())
        ]
        self._looks = Counter({file: self._looks[file] + 1 for file in (*cut, *unreadable)})
        certain = [file for file, looks in self._looks.items() if looks == GRACE]
        for file in cut.keys() & certain:
            self._losses.write_off(cut[file])
        return [f"{file.path} is damaged or unreadable, and was not read to its end" for file in certain]
