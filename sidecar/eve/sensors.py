"""Following all the logs that the settings name. Each folder is one sensor's, and has its own follower."""

import os
from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from pathlib import Path

import msgspec

from fedids.sidecar.base.text import printable
from fedids.sidecar.eve.follower import MAX_OPEN, Follower, file_clock, lines_between
from fedids.sidecar.eve.losses import EmptyLog, Losses
from fedids.sidecar.eve.rotation import FileKind, Folder, FoundFile, folders, is_pattern, kind_of, matching
from fedids.sidecar.eve.stream import ReadPosition

MAX_FOLDERS = 200
_MAX_OPEN_IN_ALL = 600  # Well within the usual limit of 1,024 descriptors.


class SavedLogs(msgspec.Struct):
    patterns: list[str]
    folders: dict[str, list[ReadPosition]]
    looked_at: int  # When the folders were last looked through, in nanoseconds.
    empty: dict[str, list[EmptyLog]] = {}  # By folder.


class Sensors:
    def __init__(self, patterns: Sequence[Path], saved: SavedLogs | None = None) -> None:
        self._patterns = patterns
        self._saved = saved or SavedLogs([], {}, file_clock())
        self._looked_at = self._saved.looked_at
        self.losses = Losses()
        self.followers: dict[Path, Follower] = {}
        self._named = {pattern.parent for pattern in patterns if not is_pattern(pattern.parent)}
        self._unmatched: list[Path] = []
        self._too_many = False
        for folder in map(Path, self._saved.folders):
            if not os.path.isdir(folder):  # Such as a share that is not mounted yet.
                self._follow(folder, [p.name for p in patterns if _names(p, folder)])
        self._find_folders()

    @property
    def resumed(self) -> bool:
        """Whether the saved position was of these same logs."""
        return set(self._saved.patterns) == set(map(str, self._patterns))

    @property
    def needs_look(self) -> bool:
        return any(follower.needs_look for follower in self.followers.values())

    @property
    def has_files_to_open(self) -> bool:
        return any(follower.has_files_to_open for follower in self.followers.values())

    @property
    def truncation_due(self) -> bool:
        return any(follower.truncation_due for follower in self.followers.values())

    @property
    def unreadable(self) -> str:
        return next(filter(None, (follower.folder.problem for follower in self.followers.values())), "")

    def problems(self) -> list[str]:
        """Why there is no log to read, for each that is missing."""
        problems = [f"No log matches {pattern} yet; waiting for one" for pattern in self._unmatched]
        for folder, follower in self.followers.items():
            # A folder that a pattern found may go again.
            if folder in self._named or follower.folder.problem:
                problems.append(follower.problem)
        if self._too_many:
            problems.append(f"eve names more than the limit of {MAX_FOLDERS} folders; the rest are not read")
        return list(filter(None, problems))

    def skip_history(self, from_start: bool) -> None:
        """Pass over what is in the files that the saved settings did not name."""
        earlier = _by_folder(list(map(Path, self._saved.patterns)))
        for folder, follower in self.followers.items():
            follower.skip_history(from_start, partial(_was_followed, folder, earlier.get(folder, [])))
        self.look()

    def look(self) -> None:
        self._looked_at = file_clock()
        self._find_folders()
        # A file is a copy only once every folder has recognised its own.
        for follower in self.followers.values():
            follower.locate()
        for follower in self.followers.values():
            follower.add_new()

    def read(self, size: int) -> list[tuple[Path, bytes]]:
        """About `size` bytes of whole lines, by folder. The log that is furthest behind comes first."""
        order, blocks = list(self.followers.items()), []
        if len(order) > 1:
            order.sort(key=lambda item: -item[1].lag())
        for folder, follower in order:
            if size > 0 and (lines := follower.read(size)):
                blocks.append((folder, lines))
                size -= len(lines)
        return blocks

    def name(self, folder: Path) -> str:
        return sensor_name(folder, self._patterns)

    def backlog(self) -> int:
        return sum(follower.backlog() for follower in self.followers.values())

    def lag(self) -> float:
        return max((follower.lag() for follower in self.followers.values()), default=0)

    def save(self) -> SavedLogs:
        positions = {printable(str(folder)): f.positions() for folder, f in self.followers.items()}
        empty = {printable(str(folder)): f.empty_logs() for folder, f in self.followers.items()}
        return SavedLogs(list(map(str, self._patterns)), positions, self._looked_at, empty)

    def _find_folders(self) -> None:
        self._too_many = False
        for folder, names in _by_folder(self._patterns).items():
            if folder not in self.followers and (
                folder in self._named
                or printable(str(folder)) in self._saved.folders
                # Without a live log it is no sensor's, and may be another's olddir.
                or not os.access(folder, os.R_OK | os.X_OK)
                or any(matching(folder / name) for name in names)
            ):
                self._follow(folder, names)
        with_logs = [folder for folder, follower in self.followers.items() if follower.has_log]
        self._unmatched = [
            pattern
            for pattern in self._patterns
            if pattern.parent not in self._named
            and not any(_names(pattern, folder) for folder in with_logs)
            and not matching(pattern)
        ]

    def _follow(self, folder: Path, names: list[str]) -> None:
        if not names:
            return
        if len(self.followers) >= MAX_FOLDERS:
            gone = (f for f in self.followers if f not in self._named and not os.path.isdir(f))
            if not (oldest := next(gone, None)):
                self._too_many = True
                return
            self.followers.pop(oldest).close()
        log = Folder(folder, names)
        saved = self._saved
        empty = [
            e for e in saved.empty.get(printable(str(folder)), ()) if kind_of(e.name, *names) is FileKind.LIVE
        ]
        self.followers[folder] = Follower(
            log, self._positions_in(log), saved.looked_at, self.losses, empty=empty
        )
        for path, follower in self.followers.items():
            follower.most_open = min(MAX_OPEN, _MAX_OPEN_IN_ALL // len(self.followers))
            follower.peers = [peer for peer in self.followers.values() if peer is not follower]
            follower.named = path in self._named

    def _positions_in(self, log: Folder) -> list[ReadPosition]:
        """Its own or, if the log was moved here and the settings changed to match, those of its files."""
        saved = self._saved.folders
        if (key := printable(str(log.path))) in saved:
            return saved[key]
        dropped = [old for old in saved if not any(_names(pattern, Path(old)) for pattern in self._patterns)]
        here = {file.fingerprint for file in log.look(())} if dropped else set()
        return [copy(position) for old in dropped for position in saved[old] if position.fingerprint in here]


def sensor_name(folder: Path, patterns: Sequence[Path]) -> str:
    """The part of the folder's path in which the patterns can differ; empty if they name one folder.

    It depends on the settings alone, so a sensor keeps its name when another's folder appears.
    """
    parents = {pattern.parent for pattern in patterns}
    if len(parents) == 1 and folder in parents:
        return ""

    def same_in_all(index: int) -> bool:
        return all(parent.parts[index] == folder.parts[index] for parent in parents)

    spare = min(len(path.parts) for path in (folder, *parents)) - 1
    first = next((n for n in range(spare) if not same_in_all(n)), spare)
    last = next((n for n in range(spare - first) if not same_in_all(-1 - n)), spare - first)
    return printable(str(Path(*folder.parts[first : len(folder.parts) - last])))


def replay(first: SavedLogs, last: SavedLogs) -> Iterator[tuple[str, bytes]]:
    """The lines between two saved positions, with their sensor's name, as far as their files still exist."""
    patterns = list(map(Path, last.patterns))
    for folder, names in _by_folder(patterns).items():
        if end := last.folders.get(key := printable(str(folder))):
            for lines in lines_between(Folder(folder, names), first.folders.get(key, []), end):
                yield sensor_name(folder, patterns), lines


def _names(pattern: Path, folder: Path) -> bool:
    return folder == pattern.parent or folder.match(str(pattern.parent))


def _by_folder(patterns: Sequence[Path]) -> dict[Path, list[str]]:
    names: dict[Path, list[str]] = {}
    for pattern in patterns:
        for folder in folders(pattern):
            names.setdefault(folder, []).append(pattern.name)
    return names


def _was_followed(folder: Path, names: list[str], file: FoundFile) -> bool:
    if file.path.parent != folder:
        return bool(names)
    return kind_of(file.path.name, *names) in (FileKind.LIVE, FileKind.ROTATED)
