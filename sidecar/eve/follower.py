"""Following every file of one folder's log through rotation, handing out each whole line once."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from copy import copy
from pathlib import Path

from fedids.sidecar.base.text import printable
from fedids.sidecar.eve.log_file import LogFile, is_record
from fedids.sidecar.eve.losses import GRACE, DamagedFiles, EmptyLog, Losses
from fedids.sidecar.eve.rotation import FileKind, Folder, FoundFile, kind_of, name_shape
from fedids.sidecar.eve.stream import NO_LIMIT, ReadPosition, Replaced, Stream

MAX_OPEN = 128
LINGER = 60  # Seconds for which a quiet rotated file stays open: Suricata writes on until its HUP.
REMEMBERED = 256  # Streams whose file is gone, kept so that one that returns is not read again.
TURN = 1 << 16  # Bytes taken from one file before the others are considered.
_REPLAY_BYTES = 1 << 20


def file_clock() -> int:
    """A time that no file written from now on is older than. The kernel stamps files by a coarse clock."""
    return time.time_ns() - 50_000_000


class Follower:
    def __init__(
        self,
        folder: Folder,
        positions: Iterable[ReadPosition] = (),
        since: int = 0,
        losses: Losses | None = None,
        until: list[ReadPosition] | None = None,
        empty: Sequence[EmptyLog] = (),
    ) -> None:
        """`since` is the `file_clock` of the last look before the positions were taken."""
        self.folder, self._since, self.losses = folder, since, losses or Losses()
        self._limits = None if until is None else {p.fingerprint: p.offset for p in until}
        self.most_open = MAX_OPEN
        self.peers: Sequence[Follower] = ()  # Those of the other folders.
        self.named = True  # The settings name this very folder, so its logs are not taken for copies.
        self.needs_look = True
        self.truncation_due = False  # logrotate is copying a live file, and will then empty it.
        self.files: list[FoundFile] = []
        self._streams = list(map(self._stream_at, positions))
        self._open: list[Stream] = []
        self._waiting: deque[Stream] = deque()
        self._misses: dict[Stream, int] = {}
        self._unclaimed: dict[int, FoundFile] = {}
        self._damaged = DamagedFiles(self.losses)
        self._empty = list(empty)  # At the stop. The first look accounts for them.
        # Such a log has no fingerprint to be found by.
        self._was_empty = bool(empty or (since and not any(s.position.pending for s in self._streams)))

    @property
    def has_log(self) -> bool:
        return bool(self._open) or any(file.kind is FileKind.LIVE for file in self.files)

    @property
    def has_files_to_open(self) -> bool:
        return bool(self._waiting) and len(self._open) >= self.most_open

    @property
    def in_endless_line(self) -> bool:
        """Whether a live file has been read to its end, and that is in a line which is too long."""
        return any(s.live and s.position.in_long_line and not s.unread() for s in self._open)

    @property
    def problem(self) -> str:
        """Why there is no log to read, if there is none."""
        if self.folder.problem:
            return f"Cannot read {self.folder.problem}"
        live = [file.path.name for file in self.files if file.kind is FileKind.LIVE]
        missing = [
            p for p in self.folder.patterns if all(kind_of(name, p) is not FileKind.LIVE for name in live)
        ]
        # After a rename, the name is missing until Suricata next writes.
        if not missing or any(not stream.live for stream in self._open):
            return ""
        similar = [file.path.name for file in self.unfollowed()]
        hint = f". To follow files such as {similar[-1]}, set eve to a pattern with *" if similar else ""
        return f"{self.folder.path / missing[0]} does not exist yet; waiting for Suricata to write it{hint}"

    def unfollowed(self) -> list[FoundFile]:
        """The files beside the log that look like logs too, and are neither part nor copy of it."""
        known = {stream.position.fingerprint for stream in self._streams}
        suffixes = {".json", *(Path(pattern).suffix for pattern in self.folder.patterns)}
        others = (file for file in self.files if file.kind is FileKind.OTHER and file.path.suffix in suffixes)
        return [file for file in others if file.fingerprint not in known]

    def skip_history(self, from_start: bool, keep: Callable[[FoundFile], bool] = lambda _: False) -> None:
        """Pass over what is in the files that no saved position covers, except live ones if `from_start`."""
        known = set(self._streams)
        self.look()
        for stream in set(self._streams) - known:
            found = stream.found
            if found and not keep(found) and not (from_start and stream.live) and stream.open(found):
                stream.skip_to_end()
                stream.close()
        self._note_pending()

    def look(self) -> None:
        """Work out which file holds which stream now."""
        self.locate()
        self.add_new()

    def locate(self) -> None:
        """The first half of a look: find the file of each known stream."""
        self.needs_look = False
        self._match_files()
        missing = any(s.position.pending and not self._misses.get(s) for s in self._gone())
        if missing or self._was_empty:
            fingerprints = {stream.position.fingerprint for stream in self._streams}
            if self.folder.find_olddir(fingerprints, self._since if self._was_empty else None):
                self._match_files()
        self._was_empty = False
        # Whatever was rotated after a file that is still being read is not history, whatever the clock did.
        unfinished = (s.found for s in self._streams if s.position.pending and not s.live)
        self._since = min([self._since, *(found.modified for found in unfinished if found)])

    def add_new(self) -> None:
        """The second half: begin the files that no stream holds, and count what is lost."""
        self._add_new(self._unclaimed.values())
        self.truncation_due = any(map(self._is_fresh_copy, self._unclaimed.values()))
        self._count_losses()
        self._note_pending()
        self._open = [stream for stream in self._streams if stream.file]
        unfinished = (stream for stream in self._streams if not (stream.position.finished or stream.file))
        changed = {s: s.found.modified for s in unfinished if s.found and s.found != s.drained}
        self._waiting = deque(sorted(changed, key=changed.__getitem__))

    def read(self, size: int) -> bytes:
        """About `size` bytes of whole lines, the oldest first. Empty when there is nothing new."""
        self._open_waiting()
        ready = [stream for stream in self._open if stream.unread()]
        order = {stream: _urgency(stream) if len(ready) > 1 else (False, 0.0) for stream in ready}
        blocks = []
        while order and size > 0 and not self.needs_look:
            stream = min(order, key=order.__getitem__)
            blocks.append(self._read(stream, TURN if len(order) > 1 else size))
            if len(order) == 1:
                break
            if stream.unread():
                size -= len(blocks[-1]) or TURN
                order[stream] = _urgency(stream)
            else:
                size -= len(blocks[-1])
                del order[stream]
        return b"".join(blocks)

    def backlog(self) -> int:
        """The bytes that wait to be read."""
        closed = (s.found.size - s.position.offset for s in self._waiting if s.found)
        return sum(max(0, count) for count in (*closed, *(stream.unread() for stream in self._open)))

    def lag(self) -> float:
        """How many seconds ago the oldest unread line was written."""
        times = [stream.next_time() for stream in self._open if stream.unread() > 0]
        return max(0.0, time.time() - min(filter(None, times), default=time.time()))

    def positions(self) -> list[ReadPosition]:
        """Where each stream stands. The logs are flushed, so a power cut leaves none shorter than that."""
        for stream in self._open:
            if stream.file:
                stream.file.sync()
        self._note_pending()
        return [copy(stream.position) for stream in self._streams]

    def empty_logs(self) -> list[EmptyLog]:
        """The live files that `positions` cannot list."""
        empty = (file for file in self.files if file.kind is FileKind.LIVE and not file.fingerprint)
        return self._empty or [EmptyLog(printable(f.path.name), f.inode, f.modified) for f in empty]

    def close(self) -> None:
        for stream in self._streams:
            stream.close()

    def _stream_at(self, position: ReadPosition) -> Stream:
        return Stream(
            position, NO_LIMIT if self._limits is None else self._limits.get(position.fingerprint, 0)
        )

    def _gone(self) -> list[Stream]:
        return [stream for stream in self._streams if not stream.found and not stream.file]

    def _match_files(self) -> None:
        self.files = self.folder.look({stream.position.inode for stream in self._streams})
        self._unclaimed = free = {found.inode: found for found in self.files}
        inodes = set(free)
        unmatched = [stream for stream in self._streams if not self._claim_own_file(stream, free)]
        for stream in reversed(unmatched):
            self._claim_copy(stream, free, truncated=stream.position.inode in inodes)

    def _note_pending(self) -> None:
        newest = max((file.modified for file in self.files if file.kind is FileKind.LIVE), default=0)
        for stream in self._streams:
            live = stream.found if stream.live else None
            if live:
                stream.position.name = printable(live.path.name)
            # Of dated files, all of which the pattern names, only the latest are still written.
            stream.note_pending(growing=live is not None and newest - live.modified < LINGER * 1e9)

    def _claim_own_file(self, stream: Stream, free: dict[int, FoundFile]) -> bool:
        own = free.get(stream.position.inode)
        if own and own.fingerprint == stream.position.fingerprint and stream not in self._misses:
            stream.found = free.pop(own.inode)
            return True
        if own and (stream.file or own.kind is FileKind.LIVE) and stream not in self._misses:
            self._lose_to_truncation(stream)
        stream.found = None
        return False

    def _claim_copy(self, stream: Stream, free: dict[int, FoundFile], truncated: bool) -> None:
        if stream.unread():
            return  # Deleted or moved away, but still open: finish it first.
        copies = [found for found in free.values() if found.fingerprint == stream.position.fingerprint]
        # Under another live name it may be an old copy, made by hand, that lacks the end.
        for found in sorted(copies, key=lambda file: (_is_renamed(file, stream), _preference(file))):
            if found.kind is FileKind.LIVE:
                fits = stream.continues_in(found) or (truncated and found.inode != stream.position.inode)
            else:
                shorter = found.size < stream.position.offset
                fits = not stream.file and (shorter or stream.continues_in(found))
            complete = stream.expired and not stream.position.pending
            if fits and stream.open(found):
                if not found.compressed:  # Or its length shows only at its end.
                    self.losses.lost_bytes += stream.missed()
                elif complete:  # Unpacking a day's log to find nothing new would hold up the live one.
                    stream.skip_to_end()
                    stream.close()
                if stream.unread() < 0:  # We had read lines that came after the copy was made.
                    stream.skip_to_end()
                del free[found.inode]
                self._misses.pop(stream, None)
                return

    def _add_new(self, files: Iterable[FoundFile]) -> None:
        # Where the log went shows how this site names rotated files, such as eve.1.json with `extension`.
        shapes = {
            name_shape(s.found.path) for s in self._streams if s.found and s.found.kind is FileKind.OTHER
        }
        candidates = [file for file in files if file.fingerprint and self._is_wanted(file, shapes)]
        if not candidates:
            return
        known = {s.position.fingerprint: (peer, s) for peer in (*self.peers, self) for s in peer._streams}
        for found in sorted(candidates, key=_preference):
            if found.fingerprint not in known or not self._is_same_log(found, *known[found.fingerprint]):
                stream = self._stream_at(ReadPosition(found.fingerprint, found.inode, pending=True))
                stream.found, stream.position.size = found, 0 if found.compressed else found.size
                self._streams.append(stream)
                known[found.fingerprint] = self, stream

    def _is_wanted(self, file: FoundFile, shapes: set[str]) -> bool:
        if file.kind is FileKind.LIVE:
            return True
        if file.kind is FileKind.OTHER:
            return file.modified >= self._since and name_shape(file.path) in shapes
        # The saved positions need not list old files of these sorts, which may come into view at any time.
        unlisted = file.path.parent != self.folder.path or (file.compressed and file.path.suffix != ".gz")
        return not unlisted or file.modified >= self._since

    def _is_same_log(self, found: FoundFile, owner: "Follower", stream: Stream) -> bool:
        """Judge a file that begins like a known stream. If it has outgrown that one's file, go on in it."""
        if owner is not self and self.named and owner.named and found.inode != stream.position.inode:
            return False
        if found.kind is not FileKind.LIVE or (stream.file and not stream.found and owner is self):
            return True
        if owner is self and not stream.live and stream.position.name == printable(found.path.name):
            return False  # The log was written anew, with the same first line.
        held = stream.found
        longer = found.size > held.size and stream.live if held else found.size >= stream.position.offset
        if longer and stream.continues_in(found) and stream.open(found):
            owner._streams.remove(stream)
            owner._open = [other for other in owner._open if other is not stream]
            owner._waiting = deque(other for other in owner._waiting if other is not stream)
            self._streams.append(stream)
        return True

    def _is_fresh_copy(self, found: FoundFile) -> bool:
        if found.kind is not FileKind.ROTATED or abs(time.time() - found.modified / 1e9) > LINGER:
            return False
        return not found.size or any(
            s.live and s.position.fingerprint == found.fingerprint for s in self._open
        )

    def _count_losses(self) -> None:
        gone = self._gone()
        self._misses = {stream: self._misses.get(stream, 0) + 1 for stream in gone}
        names = [log.name for log in self._empty if not any(map(log.may_be_in, self._unclaimed.values()))]
        self._empty = []
        for stream in gone:
            if self._misses[stream] == GRACE and self.losses.write_off(stream):
                names.append(stream.position.name or self.folder.patterns[0])
        fate = "was deleted, emptied or moved away before it was read to its end"
        lost = [f"{self.folder.path / name} {fate}" for name in names]
        new_files = (file for file in self._unclaimed.values() if file.modified >= self._since)
        # A stream whose file has become unreadable is both gone and damaged, and counts once.
        self.losses.note_files(max(lost, self._damaged.write_off(self._streams, new_files), key=len))
        present = {file.fingerprint for file in self.files}
        forgotten = {
            s
            for s in gone[:-REMEMBERED]
            if self._misses[s] >= GRACE and s.position.fingerprint not in present
        }
        self._streams = [stream for stream in self._streams if stream not in forgotten]

    def _lose_to_truncation(self, stream: Stream) -> None:
        self.losses.truncations += 1
        self._misses[stream] = 0
        if stream.file:  # It was watched to the last, so `missed` tells what is lost.
            stream.position.pending = False
        stream.found = None
        stream.close()

    def _open_waiting(self) -> None:
        """Open the files that have changed, closing idle ones that are rotated or in the way."""
        crowded = self.has_files_to_open
        for stream in self._open:
            expired = not stream.live and time.monotonic() - stream.last_read > LINGER
            if (crowded or expired) and not stream.unread():
                stream.drained, stream.expired = stream.found, expired
                stream.close()
        self._open = [stream for stream in self._open if stream.file]
        while self._waiting and len(self._open) < self.most_open:
            stream = self._waiting.popleft()
            if stream.found and stream.open(stream.found):
                self._open.append(stream)

    def _read(self, stream: Stream, size: int) -> bytes:
        beginning = not stream.position.mark_length
        try:
            lines = stream.read(size)
        except Replaced:
            self._lose_to_truncation(stream)
            self.needs_look = True
            return b""
        self.losses.long_lines += stream.long_lines
        stream.long_lines = 0
        if stream.position.finished:
            self.losses.lost_bytes += stream.missed()
        return self._rejoined(stream, lines) if beginning and lines else lines

    def _rejoined(self, stream: Stream, lines: bytes) -> bytes:
        """A rotation can fall in the middle of a line, whose first half then ends the file before."""
        first = lines[: lines.index(b"\n")]
        whole = is_record(first[first.find(b"{") :])  # It may have a syslog prefix.
        if not whole and (path := self.folder.before(stream.position.fingerprint)):
            with suppress(OSError), closing(LogFile(path)) as file:
                if is_record((half := file.unfinished_line()[1]) + first):
                    return half + lines
        return lines


def lines_between(folder: Folder, first: list[ReadPosition], last: list[ReadPosition]) -> Iterator[bytes]:
    """Read a stretch of the log again, as far as its files still exist."""
    with closing(Follower(folder, first, until=last)) as follower:
        while follower.needs_look or follower.backlog() or follower.has_files_to_open:
            if follower.needs_look:
                follower.look()
            yield follower.read(_REPLAY_BYTES)


def _preference(found: FoundFile) -> tuple[FileKind, bool, int]:
    """Among files with the same beginning: the original, else an uncompressed copy, else the longest."""
    return found.kind, found.compressed, -found.size


def _is_renamed(found: FoundFile, stream: Stream) -> bool:
    """Whether this is a live file with another name than the stream's had."""
    return found.kind is FileKind.LIVE and printable(found.path.name) != stream.position.name


def _urgency(stream: Stream) -> tuple[bool, float]:
    return stream.live, stream.next_time()
