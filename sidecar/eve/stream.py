"""The lines of one log, followed from file to file as rotation renames, copies and compresses it."""

import re
import time
import zlib
from contextlib import closing, suppress
from datetime import datetime

import msgspec

from fedids.sidecar.eve.decoder import MAX_LINE
from fedids.sidecar.eve.log_file import LogFile, is_record
from fedids.sidecar.eve.rotation import FileKind, SeenFile

NO_LIMIT = 1 << 62
_MARK_BYTES = 1024
_TIMESTAMP = re.compile(rb'"timestamp":\s*"([^"]{10,40})"')


class ReadPosition(msgspec.Struct):
    """How far a stream was read. This is what a checkpoint keeps."""

    fingerprint: str
    inode: int = 0
    offset: int = 0
    mark_length: int = 0  # The last bytes read, by which a rewritten file is told from a longer one.
    mark_checksum: int = 0
    in_long_line: bool = False
    finished: bool = False  # Compressed and read to its end.
    size: int = 0  # The most that the file was seen to hold.


class Replaced(Exception):
    """The file no longer holds this stream: it was truncated."""


class Stream:
    def __init__(self, place: ReadPosition, limit: int = NO_LIMIT) -> None:
        self.place, self._limit = place, limit
        self.seen: SeenFile | None = None  # The file that holds it, if that is in the folder.
        self.file: LogFile | None = None
        self.drained: SeenFile | None = None  # The file as it was when it was closed.
        self.last_read = time.monotonic()
        self.long_lines = 0
        self._looked_to = place.offset  # Past the offset while half a line waits for its end.

    @property
    def live(self) -> bool:
        return self.seen is not None and self.seen.kind is FileKind.LIVE

    def open(self, seen: SeenFile) -> bool:
        """Read from this file from now on. False if it has changed or gone since it was seen."""
        try:
            file = LogFile(seen.path)
        except OSError:
            return False
        if (file.inode, file.fingerprint) != (seen.inode, self.place.fingerprint):
            file.close()
            return False
        self.close()
        self.file, self.seen, self.place.inode = file, seen, file.inode
        self._looked_to, self.last_read = self.place.offset, time.monotonic()
        return True

    def close(self) -> None:
        if self.file:
            self.file.close()
        self.file = None

    def continues_in(self, seen: SeenFile) -> bool:
        with suppress(OSError), closing(LogFile(seen.path)) as file:
            return self._held_by(file)
        return False

    def unread(self) -> int:
        """The bytes that have not been looked at. Negative if the file has shrunk."""
        if not self.file or self.place.finished:
            return 0
        count = self.file.bytes_after(self._looked_to)
        if not self.file.compressed:
            self.place.size = max(self.place.size, self._looked_to + count)
        return min(count, max(0, self._limit - self._looked_to))

    def missed(self) -> int:
        """Write off the bytes that were seen in the log, were never read, and are in no file now."""
        count = max(0, self.place.size - self._looked_to - max(0, self.unread()))
        self.place.size = 0
        return count

    def skip_to_end(self) -> None:
        assert self.file
        if self.file.compressed:
            self.place.finished = True
            return
        end, _ = self.file.unfinished_line()
        self.place.offset, self.place.size = max(0, end - _MARK_BYTES), 0
        self._advance(self.file.read(self.place.offset, end - self.place.offset))

    def next_time(self) -> float:
        """When Suricata wrote the first unread line, or 0 if it does not say."""
        assert self.file
        found = _TIMESTAMP.search(self.file.read(max(self.place.offset, self.file.start), 1024))
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(found[1].decode()).timestamp() if found else 0
        return 0

    def read(self, size: int) -> bytes:
        """Whole lines, about `size` bytes of them."""
        assert self.file
        place = self.place
        place.offset = max(place.offset, self.file.start) if not place.mark_length else place.offset
        size = max(1, min(size, self._limit - place.offset))
        block = self.file.read(place.offset, size)
        while len(block) == size <= MAX_LINE and b"\n" not in block:
            block = self.file.read(place.offset, size := min(2 * size, MAX_LINE + 1))
        # Checked after the read, so that a truncation in the middle of it is noticed.
        if not self._held_by(self.file):
            raise Replaced
        looked_to, at_end = place.offset + len(block), len(block) < size
        lines = self._take(block, at_end)
        self.last_read = time.monotonic()
        if at_end and (lines or place.offset == looked_to or b"\n" not in block):
            self._reach_end(looked_to)
        return lines

    def _take(self, block: bytes, at_end: bool) -> bytes:
        place = self.place
        if place.in_long_line:
            end = block.find(b"\n") + 1
            place.in_long_line = not end
            self._advance(block[:end] if end else block)
            return b""
        end = block.rfind(b"\n") + 1
        if at_end and block.endswith(b"}") and is_record(block[end:]):
            self._advance(block)
            return block + b"\n"
        if end or at_end:
            self._advance(lines := block[:end])
            return lines
        # No end of line within the limit: the padding that a crash leaves, or a line to skip.
        padding = len(block) - len(block.lstrip(b"\0"))
        if not padding:
            place.in_long_line = True
            self.long_lines += 1
        self._advance(block[:padding] if padding else block)
        return b""

    def _advance(self, taken: bytes) -> None:
        self.place.offset += len(taken)
        self._looked_to = self.place.offset
        if mark := taken[-_MARK_BYTES:]:
            self.place.mark_length, self.place.mark_checksum = len(mark), zlib.crc32(mark)

    def _reach_end(self, end: int) -> None:
        assert self.file
        self._looked_to = end
        if self.file.compressed:
            self.place.finished = self.file.exhausted
            self.drained = self.seen
            self.close()

    def _held_by(self, file: LogFile) -> bool:
        return file.holds(self.place.offset, self.place.mark_length, self.place.mark_checksum)
