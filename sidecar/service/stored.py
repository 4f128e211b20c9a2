"""Decoding the service's own stored records, each of which carries a format number."""

from pathlib import Path
from typing import TypeVar

import msgspec

from fedids.sidecar.errors import InputError

Record = TypeVar("Record")


class _Version(msgspec.Struct):
    format: int


def decode(data: bytes, kind: type[Record], newest: int, path: Path) -> Record:
    """Raises InputError for a newer format, and msgspec.DecodeError for damage."""
    found = msgspec.json.decode(data, type=_Version).format
    if found > newest:
        raise InputError(
            f"{path}: its format {found} is newer than this fedids reads ({newest}); upgrade fedids"
        )
    return msgspec.json.decode(data, type=kind)
