"""Finding a log's files: the live ones that its patterns name, and what rotation made of them."""

import enum
import glob
import os
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from fedids.sidecar.eve.compressed import SUFFIXES
from fedids.sidecar.eve.log_file import LogFile
from fedids.sidecar.eve.special_files import why_not_a_file

# What logrotate appends: .1, .2.gz, -20270102, -2027-01-02.zst
_SUFFIX = re.compile(rf"(?:[._-][0-9]+)*(?:{'|'.join(map(re.escape, SUFFIXES))})?$")
_MOST_FOLDERS, _MOST_ENTRIES = 300, 5000  # Bound the search for logrotate's olddir.


class FileKind(enum.IntEnum):
    LIVE = 0
    ROTATED = 1
    OTHER = 2  # Such as eve.json.old: read only to finish a file that was begun.


class FoundFile(NamedTuple):
    path: Path
    kind: FileKind
    inode: int
    size: int
    modified: int
    fingerprint: str
    unreadable: bool = False

    @property
    def compressed(self) -> bool:
        return self.path.suffix in SUFFIXES


def kind_of(name: str, *patterns: str) -> FileKind | None:
    def matches(text: str) -> bool:
        return any(text == pattern or fnmatchcase(text, pattern) for pattern in patterns)

    cuts = (mark.start() for mark in re.finditer(r"[._-]", name))
    if any(_SUFFIX.fullmatch(name, cut) and matches(name[:cut]) for cut in cuts):
        return FileKind.ROTATED
    if matches(name):
        return FileKind.LIVE
    return FileKind.OTHER if name.startswith(tuple(re.split(r"[.*?\[]", p)[0] for p in patterns)) else None


def name_shape(path: Path) -> str:
    """What the names of one series share, such as eve.1.json and eve.2.json.gz."""
    return re.sub("[0-9]+", "0", path.stem if path.suffix in SUFFIXES else path.name)


def is_pattern(folder: Path) -> bool:
    return bool(re.search(r"[*?\[]", str(folder))) and not os.path.isdir(folder)


def folders(pattern: Path) -> list[Path]:
    """The folders that a log's pattern names now."""
    if not is_pattern(pattern.parent):
        return [pattern.parent]
    return sorted(map(Path, glob.glob(f"{pattern.parent}/")))


def files(pattern: Path, *kinds: FileKind) -> list[Path]:
    """The files of these kinds, oldest first."""
    paths = (path for folder in folders(pattern) for path in folder.glob("*"))
    found = [path for path in paths if kind_of(path.name, pattern.name) in kinds]
    return sorted(filter(Path.is_file, found), key=os.path.getmtime)


def matching(pattern: Path) -> list[Path]:
    """The live files, oldest first."""
    return files(pattern, FileKind.LIVE)


def sensor_folders(pattern: Path) -> list[Path]:
    """The folders that hold a live log or, if none does, the pattern's own."""
    return sorted({path.parent for path in matching(pattern)}) or [pattern.parent]


class Folder:
    """Looks through a log's folder, opening only the files that changed since the last look.

    Rotated files are also looked for beside the target of a link, and in an olddir once that is found.
    """

    def __init__(self, path: Path, patterns: Sequence[str]) -> None:
        self.path, self.patterns = path, tuple(patterns)
        self.problem = ""  # Why the live log could not be read at the last look.
        self._linked: dict[Path, set[str]] = {}  # The names that live links lead to, by folder.
        self._olddirs: dict[Path, set[str]] = {}
        self._kinds: dict[tuple[str, frozenset[str]], FileKind | None] = {}
        self._found: dict[str, FoundFile] = {}

    def look(self, inodes: Container[int]) -> list[FoundFile]:
        """The log's files, oldest first, and any with one of these inodes, whatever it is called now."""
        self.problem = ""
        found = {}
        # Live files come last: a copy that is found then proves that its original was written.
        for path, kind in sorted(self._list(inodes).items(), key=lambda item: -item[1]):
            try:
                found[path] = self._inspect(path, kind)
            except FileNotFoundError:
                continue
            except OSError as error:
                if kind is FileKind.LIVE:
                    self.problem = f"{path}: {error.strerror}"
        self._found = found
        one_per_file = {file.inode: file for file in found.values()}
        return sorted(one_per_file.values(), key=lambda file: file.modified)

    def before(self, fingerprint: str) -> Path | None:
        """The file that had this one's name until it was rotated."""
        latest: dict[str, Path] = {}
        for file in self.look(()):
            name = _SUFFIX.sub("", file.path.resolve().name)
            if file.fingerprint == fingerprint:
                return latest.get(name)
            if file.fingerprint:
                latest[name] = file.path
        return None

    def find_olddir(self, fingerprints: Container[str], since: int | None) -> bool:
        """Add the nearby folders that have no live log, and a rotated file with one of these fingerprints.

        With `since`, a newer file will do in a folder within the log's. True if one was added.
        """
        before = len(self._olddirs)
        for origin, patterns in {self.path: set(self.patterns), **self._linked}.items():
            for folder in islice(_nearby(origin), _MOST_FOLDERS):
                kinds = {entry.path: kind_of(entry.name, *patterns) for entry in _entries(folder)}
                if folder == origin or FileKind.LIVE in kinds.values():
                    continue
                for path in (Path(path) for path, kind in kinds.items() if kind is FileKind.ROTATED):
                    with suppress(OSError):
                        new = (
                            since is not None and folder.parent == origin and path.stat().st_mtime_ns >= since
                        )
                        if new or _fingerprint(path) in fingerprints:
                            self._olddirs[folder] = patterns
                            break
        return len(self._olddirs) > before

    def _list(self, inodes: Container[int]) -> dict[str, FileKind]:
        listed: dict[str, FileKind] = {}
        known, self._kinds, self._linked = self._kinds, {}, {}

        def classify(folder: Path, patterns: frozenset[str]) -> Iterator[tuple[os.DirEntry[str], FileKind]]:
            with os.scandir(folder) as entries:
                for entry in entries:
                    key = entry.name, patterns
                    kind = self._kinds[key] = known[key] if key in known else kind_of(entry.name, *patterns)
                    if kind is not None or entry.inode() in inodes:
                        yield entry, FileKind.OTHER if kind is None else kind

        try:
            for entry, kind in classify(self.path, frozenset(self.patterns)):
                listed[entry.path] = kind
                if kind is FileKind.LIVE and entry.is_symlink():
                    target = Path(os.path.realpath(entry))
                    self._linked.setdefault(target.parent, set()).add(target.name)
        except FileNotFoundError:
            pass
        except OSError as error:
            self.problem = f"{self.path}: {error.strerror}"
        for folder, names in (*self._linked.items(), *self._olddirs.items()):
            with suppress(OSError):
                for entry, kind in classify(folder, frozenset(names)):
                    if kind is not FileKind.LIVE:
                        listed[entry.path] = min(kind, listed.get(entry.path, kind))
        return listed

    def _inspect(self, name: str, kind: FileKind) -> FoundFile:
        facts, last = os.stat(name), self._found.get(name)
        if cause := why_not_a_file(facts.st_mode):
            raise OSError(0, cause)
        state = kind, facts.st_ino, facts.st_size, facts.st_mtime_ns
        if last and not last.unreadable and (last.kind, last.inode, last.size, last.modified) == state:
            return last
        found = FoundFile(Path(name), *state, "")
        try:
            with closing(LogFile(found.path)) as file:
                unreadable = file.damaged and not file.fingerprint
                return found._replace(inode=file.inode, fingerprint=file.fingerprint, unreadable=unreadable)
        except PermissionError:
            if kind is FileKind.LIVE:
                raise
            return found._replace(unreadable=True)


def _nearby(folder: Path) -> Iterator[Path]:
    """Where an olddir usually is: suricata/old, archive beside suricata, or archive/suricata."""
    for parent in (folder, folder.parent):
        for entry in _entries(parent):
            if os.path.isdir(entry):
                yield Path(entry)
                if os.path.isdir(namesake := Path(entry, folder.name)):
                    yield namesake


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(islice(entries, _MOST_ENTRIES))
    return []


def _fingerprint(path: Path) -> str:
    if not path.is_file():
        return ""
    with closing(LogFile(path)) as file:
        return file.fingerprint
