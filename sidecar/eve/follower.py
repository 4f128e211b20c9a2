"""Following every file of a log through rotation, handing out each whole line once."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from copy import copy
from dataclasses import dataclass
from pathlib import Path

from fedids.sidecar.eve.log_file import LogFile, is_record
from fedids.sidecar.eve.rotation import FileKind, Folder, SeenFile
from fedids.sidecar.eve.stream import NO_LIMIT, ReadPosition, Replaced, Stream

MAX_OPEN = 128
LINGER = 60  # Seconds for which a quiet rotated file stays open: Suricata writes on until its HUP.
GRACE = 3  # Looks in a row that must miss a file before it counts as gone; one may cross a rename.
REMEMBERED = 256  # Streams whose file is gone, kept so that one that returns is not read again.
TURN = 1 << 16  # Bytes taken from one file before the others are considered.
_REPLAY_BYTES = 1 << 20


@dataclass
class Losses:
    truncations: int = 0
    lost_bytes: int = 0
    long_lines: int = 0


class Follower:
    def __init__(
        self, pattern: Path, places: Iterable[ReadPosition] = (), until: list[ReadPosition] | None = None
    ) -> None:
        self._limits = None if until is None else {place.fingerprint: place.offset for place in until}
        self._folder = Folder(pattern)
        self.losses = Losses()
        self.stale = True  # Something happened that calls for another `look`.
        self.truncation_due = False  # logrotate is copying a live file, and will then empty it.
        self._streams = list(map(self._stream_at, places))
        self._open: list[Stream] = []
        self._waiting: deque[Stream] = deque()
        self._absences: dict[Stream, int] = {}
        self._seen_files: list[SeenFile] = []

    @property
    def unreadable(self) -> str:
        return self._folder.problem

    @property
    def has_files_to_open(self) -> bool:
        return bool(self._waiting) and len(self._open) >= MAX_OPEN

    @property
    def problem(self) -> str:
        """Why there is no log to read, if there is none."""
        if self._folder.problem or self._open or any(s.kind is FileKind.LIVE for s in self._seen_files):
            return self.unreadable and f"Cannot read {self.unreadable}"
        pattern = self._folder.pattern
        similar = [
            s.path.name for s in self._seen_files if s.kind is FileKind.OTHER and s.path.suffix == ".json"
        ]
        hint = f". To follow files such as {similar[-1]}, set eve to a pattern with *" if similar else ""
        return f"{pattern} does not exist yet; waiting for Suricata to write it{hint}"

    def skip_history(self, from_start: bool) -> None:
        """Pass over what is in the files that no saved place covers, except live ones if `from_start`."""
        known = set(self._streams)
        self.look()
        for stream in set(self._streams) - known:
            if stream.seen and not (from_start and stream.live) and stream.open(stream.seen):
                stream.skip_to_end()
                stream.close()

    def look(self) -> None:
        """Work out which file holds which stream now."""
        self.stale = False
        self._seen_files = self._folder.look({stream.place.inode for stream in self._streams})
        free = {seen.inode: seen for seen in self._seen_files}
        inodes = set(free)
        homeless = [stream for stream in self._streams if not self._claim_own_file(stream, free)]
        for stream in reversed(homeless):
            self._claim_copy(stream, free, truncated=stream.place.inode in inodes)
        self._add_new(free.values())
        self.truncation_due = any(map(self._is_fresh_copy, free.values()))
        self._write_off([stream for stream in homeless if not stream.seen and not stream.file])
        self._open = [stream for stream in self._streams if stream.file]
        unfinished = (stream for stream in self._streams if not (stream.place.finished or stream.file))
        changed = {s: s.seen.modified for s in unfinished if s.seen and s.seen != s.drained}
        self._waiting = deque(sorted(changed, key=changed.__getitem__))

    def read(self, size: int) -> bytes:
        """About `size` bytes of whole lines, the oldest first. Empty when there is nothing new."""
        self._open_waiting()
        ready = [stream for stream in self._open if stream.unread()]
        order = {stream: _urgency(stream) if len(ready) > 1 else (False, 0.0) for stream in ready}
        blocks = []
        while order and size > 0 and not self.stale:
            stream = min(order, key=order.__getitem__)
            blocks.append(self._read(stream, TURN if len(order) > 1 else size))
            if len(order) == 1:
                break
            size -= len(blocks[-1]) or TURN
            if stream.unread():
                order[stream] = _urgency(stream)
            else:
                del order[stream]
        return b"".join(blocks)

    def backlog(self) -> int:
        """The bytes that wait to be read."""
        closed = (s.seen.size - s.place.offset for s in self._waiting if s.seen)
        return sum(max(0, count) for count in (*closed, *(stream.unread() for stream in self._open)))

    def lag(self) -> float:
        """How many seconds ago the oldest unread line was written."""
        times = [stream.next_time() for stream in self._open if stream.unread() > 0]
        return max(0.0, time.time() - min(filter(None, times), default=time.time()))

    def places(self) -> list[ReadPosition]:
        """Where each stream stands. The logs are flushed, so a power cut leaves none shorter than that."""
        for stream in self._open:
            if stream.file:
                stream.file.sync()
        return [copy(stream.place) for stream in self._streams]

    def close(self) -> None:
        for stream in self._streams:
            stream.close()

    def _stream_at(self, place: ReadPosition) -> Stream:
        return Stream(place, NO_LIMIT if self._limits is None else self._limits.get(place.fingerprint, 0))

    def _claim_own_file(self, stream: Stream, free: dict[int, SeenFile]) -> bool:
        own = free.get(stream.place.inode)
        if own and own.fingerprint == stream.place.fingerprint and stream not in self._absences:
            stream.seen = free.pop(own.inode)
            return True
        if own and own.kind is FileKind.LIVE and stream not in self._absences:
            self._lose_to_truncation(stream)
        stream.seen = None
        return False

    def _claim_copy(self, stream: Stream, free: dict[int, SeenFile], truncated: bool) -> None:
        if stream.unread():
            return  # Deleted or moved away, but still open: finish it first.
        copies = [seen for seen in free.values() if seen.fingerprint == stream.place.fingerprint]
        for seen in sorted(copies, key=_preference):
            if seen.kind is FileKind.LIVE:
                fits = stream.continues_in(seen) or (truncated and seen.inode != stream.place.inode)
            else:
                shorter = seen.size < stream.place.offset
                fits = not stream.file and (shorter or stream.continues_in(seen))
            if fits and stream.open(seen):
                self.losses.lost_bytes += stream.missed()
                if stream.unread() < 0:  # We had read lines that came after the copy was made.
                    stream.skip_to_end()
                del free[seen.inode]
                self._absences.pop(stream, None)
                return

    def _add_new(self, seen_files: Iterable[SeenFile]) -> None:
        known = {stream.place.fingerprint for stream in self._streams}
        # A file that begins like one being written is a copy of it in the making.
        written = {s.place.fingerprint for s in self._streams if s.live or (s.file and not s.seen)}
        for seen in sorted(seen_files, key=_preference):
            taken = written if seen.kind is FileKind.LIVE else known
            if seen.fingerprint and seen.kind is not FileKind.OTHER and seen.fingerprint not in taken:
                stream = self._stream_at(ReadPosition(seen.fingerprint, seen.inode, size=seen.size))
                stream.seen = seen
                self._streams.append(stream)
                known.add(seen.fingerprint)
                written.add(seen.fingerprint)

    def _is_fresh_copy(self, seen: SeenFile) -> bool:
        if seen.kind is not FileKind.ROTATED or abs(time.time() - seen.modified / 1e9) > LINGER:
            return False
        return not seen.size or any(s.live and s.place.fingerprint == seen.fingerprint for s in self._open)

    def _write_off(self, gone: list[Stream]) -> None:
        self._absences = {stream: self._absences.get(stream, 0) + 1 for stream in gone[-REMEMBERED:]}
        for stream in gone:
            if self._absences.get(stream, GRACE) == GRACE:
                self.losses.lost_bytes += stream.missed()
        forgotten = set(gone[:-REMEMBERED])
        self._streams = [stream for stream in self._streams if stream not in forgotten]

    def _lose_to_truncation(self, stream: Stream) -> None:
        self.losses.truncations += 1
        self._absences[stream] = 0
        stream.seen = None
        stream.close()

    def _open_waiting(self) -> None:
        """Open the files that have changed, closing idle ones that are rotated or in the way."""
        crowded = self.has_files_to_open
        for stream in self._open:
            expired = not stream.live and time.monotonic() - stream.last_read > LINGER
            if (crowded or expired) and not stream.unread():
                stream.drained = stream.seen
                stream.close()
        self._open = [stream for stream in self._open if stream.file]
        while self._waiting and len(self._open) < MAX_OPEN:
            stream = self._waiting.popleft()
            if stream.seen and stream.open(stream.seen):
                self._open.append(stream)

    def _read(self, stream: Stream, size: int) -> bytes:
        beginning = not stream.place.mark_length
        try:
            lines = stream.read(size)
        except Replaced:
            self._lose_to_truncation(stream)
            self.stale = True
            return b""
        self.losses.long_lines += stream.long_lines
        stream.long_lines = 0
        return self._rejoined(stream, lines) if beginning and lines else lines

    def _rejoined(self, stream: Stream, lines: bytes) -> bytes:
        """A rotation can fall in the middle of a line, whose first half then ends the file before."""
        first = lines[: lines.index(b"\n")]
        whole = is_record(first[first.find(b"{") :])  # It may have a syslog prefix.
        if not whole and (path := self._folder.before(stream.place.fingerprint)):
            with suppress(OSError), closing(LogFile(path)) as file:
                if is_record((half := file.unfinished_line()[1]) + first):
                    return half + lines
        return lines


def lines_between(pattern: Path, first: list[ReadPosition], last: list[ReadPosition]) -> Iterator[bytes]:
    """Read a stretch of the log again, as far as its files still exist."""
    with closing(Follower(pattern, first, until=last)) as follower:
        while follower.stale or follower.backlog() or follower.has_files_to_open:
            if follower.stale:
                follower.look()
            yield follower.read(_REPLAY_BYTES)


def _preference(seen: SeenFile) -> tuple[FileKind, bool, int]:
    """Among files with the same beginning: the original, else an uncompressed copy, else the longest."""
    return seen.kind, seen.path.suffix == ".gz", -seen.size


def _urgency(stream: Stream) -> tuple[bool, float]:
    return stream.live, stream.next_time()
