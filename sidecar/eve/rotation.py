"""Finding a log's files: the live ones that the pattern names, and what rotation made of them."""

import enum
import os
import re
import stat
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from fedids.sidecar.eve.log_file import LogFile

# What logrotate appends: .1, .2.gz, -20270102, -2027-01-02.gz
_SUFFIX = re.compile(r"(?:[._-][0-9]+)*(?:\.gz)?$")


class FileKind(enum.IntEnum):
    LIVE = 0
    ROTATED = 1
    OTHER = 2  # Such as eve.json.old: read only to finish a file that was begun.


class SeenFile(NamedTuple):
    path: Path
    kind: FileKind
    inode: int
    size: int
    modified: int
    fingerprint: str


def kind_of(name: str, pattern: str) -> FileKind | None:
    def matches(text: str) -> bool:
        return text == pattern or fnmatchcase(text, pattern)

    cuts = (mark.start() for mark in re.finditer(r"[._-]", name))
    if any(_SUFFIX.fullmatch(name, cut) and matches(name[:cut]) for cut in cuts):
        return FileKind.ROTATED
    if matches(name):
        return FileKind.LIVE
    return FileKind.OTHER if name.startswith(re.split(r"[.*?\[]", pattern)[0]) else None


def files(pattern: Path, *kinds: FileKind) -> list[Path]:
    """The files of these kinds, oldest first."""
    found = [path for path in pattern.parent.glob("*") if kind_of(path.name, pattern.name) in kinds]
    return sorted(filter(Path.is_file, found), key=os.path.getmtime)


def matching(pattern: Path) -> list[Path]:
    """The live files, oldest first."""
    return files(pattern, FileKind.LIVE)


class Folder:
    """Looks through the log's folder, opening only the files that changed since the last look."""

    def __init__(self, pattern: Path) -> None:
        self.pattern = pattern
        self.problem = ""  # Why the live log could not be read at the last look.
        self._kinds: dict[str, FileKind | None] = {}
        self._seen: dict[str, SeenFile] = {}

    def look(self, inodes: set[int]) -> list[SeenFile]:
        """The log's files, oldest first, and any with one of these inodes, whatever it is called now."""
        self.problem = ""
        seen = {}
        # Live files come last: a copy that is seen then proves that its original was written.
        for name, kind in sorted(self._names(inodes).items(), key=lambda item: -item[1]):
            try:
                seen[name] = self._sight(name, kind)
            except FileNotFoundError:
                continue
            except OSError as error:
                if kind is FileKind.LIVE:
                    self.problem = f"{self.pattern.with_name(name)}: {error.strerror}"
        self._seen = seen
        one_per_file = {seen.inode: seen for seen in seen.values()}
        return sorted(one_per_file.values(), key=lambda seen: seen.modified)

    def before(self, fingerprint: str) -> Path | None:
        """The file that had this one's name until it was rotated."""
        latest: dict[str, Path] = {}
        for seen in self.look(set()):
            name = _SUFFIX.sub("", seen.path.name)
            if seen.fingerprint == fingerprint:
                return latest.get(name)
            if seen.fingerprint:
                latest[name] = seen.path
        return None

    def _names(self, inodes: set[int]) -> dict[str, FileKind]:
        try:
            entries = {entry.name: entry.inode() for entry in os.scandir(self.pattern.parent)}
        except FileNotFoundError:
            return {}
        except OSError as error:
            self.problem = f"{self.pattern.parent}: {error.strerror}"
            return {}
        known = self._kinds
        self._kinds = {n: known[n] if n in known else kind_of(n, self.pattern.name) for n in entries}
        return {
            name: FileKind.OTHER if kind is None else kind
            for name, kind in self._kinds.items()
            if kind is not None or entries[name] in inodes
        }

    def _sight(self, name: str, kind: FileKind) -> SeenFile:
        last = self._seen.get(name)
        path = last.path if last else self.pattern.with_name(name)
        facts = path.stat()
        if not stat.S_ISREG(facts.st_mode):
            raise OSError(0, "not a regular file; name Suricata's eve.json itself")
        if last and (last.inode, last.size, last.modified) == (
            facts.st_ino,
            facts.st_size,
            facts.st_mtime_ns,
        ):
            return last
        with closing(LogFile(path)) as file:
            return SeenFile(path, kind, file.inode, facts.st_size, facts.st_mtime_ns, file.fingerprint)
