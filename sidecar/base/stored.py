"""The one way to store a record: with a version, atomically, and so that every later release opens it.

A record is a msgspec Struct. Stored, it is a document with one more key, `format`. Reading an old
document migrates it in memory and changes no file, so any command may do it. The first save over an
old file keeps that file as NAME.v1.bak, which the release that wrote it can still read.
"""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Generic, NamedTuple, TypeVar

import msgspec

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.ownership import replacing_for_owner

Record = TypeVar("Record", bound=msgspec.Struct)
Document = dict[str, Any]


class Damaged(InputError):
    def __init__(self, where: object, cause: object, remedy: str) -> None:
        self.problem = f"{where} is damaged ({str(cause)[:200] or 'it is cut short'})"
        super().__init__(f"{self.problem}; {remedy}")


class TooNew(InputError):
    """A later release wrote it. It must be neither guessed at nor replaced."""


class Encoding(NamedTuple):
    """How a document becomes bytes. `read` raises ValueError or msgspec.DecodeError for damage."""

    read: Callable[[bytes], Any]
    write: Callable[[Document, BinaryIO], object]
    # What msgspec.convert needs to make a record of what `read` gives.
    convert_options: Mapping[str, Any] = {"str_keys": True}
    # Reads at least the key `format`, if that is cheaper than reading all.
    peek: Callable[[bytes], Any] | None = None


JSON = Encoding(msgspec.json.decode, lambda document, file: file.write(msgspec.json.encode(document)))
READABLE_JSON = Encoding(
    msgspec.json.decode,
    lambda document, file: file.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n"),
)


@dataclass(frozen=True)
class Format(Generic[Record]):
    kind: type[Record]
    remedy: str = "restore it from a backup"  # For a damaged file.
    encoding: Encoding = JSON
    mode: int = 0o640
    # The first turns a document of version 1 into one of version 2, and so on.
    migrations: tuple[Callable[[Document], Document], ...] = field(default=(), repr=False)

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def load(self, path: Path) -> Record | None:
        """None if there is no such file. Raises Damaged or TooNew."""
        try:
            return self.decode(path.read_bytes(), path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def save(self, path: Path, record: Record) -> None:
        self._keep_if_older(path)
        with replacing_for_owner(path, self.mode) as file:
            self.encoding.write(self.to_document(record), file)

    def decode(self, content: bytes, where: object) -> Record:
        with self._reporting_damage(where):
            return self.from_document(self.encoding.read(content), where)

    def from_document(self, document: Document, where: object) -> Record:
        """For a record that is stored inside something else, such as a model's metadata."""
        with self._reporting_damage(where):
            for migrate in self.migrations[self._version_of(document, where) - 1 :]:
                document = migrate(document)
            record: Record = msgspec.convert(document, self.kind, **self.encoding.convert_options)
            return record

    def to_document(self, record: Record) -> Document:
        names = zip(record.__struct_encode_fields__, record.__struct_fields__, strict=True)
        return {"format": self.version} | {stored: getattr(record, name) for stored, name in names}

    def _version_of(self, document: Document, where: object) -> int:
        version = document["format"]
        if not isinstance(version, int) or version < 1:
            raise ValueError(f"its format is {version!r}")
        if version > self.version:
            raise TooNew(
                f"{where}: its format {version} is newer than this fedids reads ({self.version}); "
                "upgrade fedids"
            )
        return version

    def _keep_if_older(self, path: Path) -> None:
        with suppress(FileNotFoundError, Damaged), self._reporting_damage(path):
            peek = self.encoding.peek or self.encoding.read
            version = self._version_of(peek(path.read_bytes()), path)
            if version < self.version:
                backup = path.with_name(f"{path.name}.v{version}.bak")
                with path.open("rb") as old, replacing_for_owner(backup, self.mode) as copy:
                    shutil.copyfileobj(old, copy)

    @contextmanager
    def _reporting_damage(self, where: object) -> Iterator[None]:
        """A migration meets a document before its types are checked, so damage shows as any of these."""
        try:
            yield
        except KeyError as error:
            raise Damaged(where, f"it lacks {error}", self.remedy) from error
        except (
            msgspec.DecodeError,
            ValueError,
            TypeError,
            AttributeError,
            IndexError,
            RecursionError,
        ) as error:
            raise Damaged(where, error, self.remedy) from error
