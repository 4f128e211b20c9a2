"""One open log file, plain or gzipped, known by its first record instead of its name."""

import gzip
import hashlib
import os
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

from fedids.sidecar.eve.decoder import MAX_LINE

HEAD_BYTES = 4096
_STEP = 1 << 16


def is_record(line: bytes) -> bool:
    """Whether this is one whole JSON object. No beginning or end of a record is one."""
    try:
        msgspec.json.decode(line, type=dict[str, msgspec.Raw])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return False
    return True


class LogFile:
    def __init__(self, path: Path) -> None:
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        try:
            self.inode = os.fstat(self._file.fileno()).st_ino
            self._gzip = gzip.GzipFile(fileobj=self._file) if path.suffix == ".gz" else None
            self._unpacked, self._unpacked_at = b"", 0
            self.exhausted = False  # A gzipped file was read to its proper end.
            self.start = self._first_byte()
            self._head = _head_of(self.read(self.start, HEAD_BYTES))
        except OSError:
            self.close()
            raise
        # Empty until the file holds a whole record.
        self.fingerprint = hashlib.blake2b(self._head, digest_size=12).hexdigest() if self._head else ""

    @property
    def compressed(self) -> bool:
        return self._gzip is not None

    def close(self) -> None:
        self._file.close()

    def sync(self) -> None:
        with suppress(OSError):  # Read-only and some network file systems refuse.
            os.fdatasync(self._file.fileno())

    def bytes_after(self, offset: int) -> int:
        """Negative if the file is shorter. gzip records a size only modulo 4 GiB."""
        size = os.fstat(self._file.fileno()).st_size
        if self._gzip is None:
            return size - offset
        return (int.from_bytes(os.pread(self._file.fileno(), 4, max(0, size - 4)), "little") - offset) % 2**32

    def read(self, offset: int, size: int) -> bytes:
        if self._gzip is None:
            return os.pread(self._file.fileno(), size, offset)
        # Going back in a gzip stream means unpacking it again, so the last piece is kept.
        try:
            if not 0 <= offset - self._unpacked_at <= len(self._unpacked):
                self._gzip.seek(offset)
                self._unpacked, self._unpacked_at = b"", offset
            kept = self._unpacked[offset - self._unpacked_at :]
            self._unpacked, self._unpacked_at = kept + self._gzip.read(max(0, size - len(kept))), offset
        except (EOFError, zlib.error, gzip.BadGzipFile):  # Still being written, or damaged.
            return b""
        self.exhausted = len(self._unpacked) < size
        return self._unpacked[:size]

    def holds(self, offset: int, length: int, checksum: int) -> bool:
        """Whether the file still begins as it did, and has bytes with this checksum before `offset`."""
        if self._gzip is not None:
            return True
        before = self.read(offset - length, length)
        return zlib.crc32(before) == checksum and self.read(self.start, len(self._head)) == self._head

    def unfinished_line(self) -> tuple[int, bytes]:
        """Where the last whole line ends, and what follows it."""
        offset = max(self.start, self.bytes_after(0) - MAX_LINE)
        rest = self.read(offset, MAX_LINE)
        cut = rest.rfind(b"\n") + 1
        return offset + cut, rest[cut:]

    def _first_byte(self) -> int:
        """With `append: no`, truncation leaves a hole as long as the old log in front of the new."""
        offset = 0
        if self._gzip is None:
            with suppress(OSError):
                offset = os.lseek(self._file.fileno(), 0, os.SEEK_DATA)
        size = HEAD_BYTES
        while block := self.read(offset, size):
            text = block.lstrip(b"\0\r\n")
            offset += len(block) - len(text)
            if text:
                break
            size = _STEP
        return offset


def _head_of(block: bytes) -> bytes:
    """The first record, whose timestamp no other file shares. The end of a cut line is not enough."""
    first, *others = block.split(b"\n", 2)
    if is_record(first):
        return first.rstrip()
    if len(others) == 2:
        return first + b"\n" + others[0]
    return block if len(block) == HEAD_BYTES else b""
