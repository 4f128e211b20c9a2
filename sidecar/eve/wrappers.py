"""Finding an EVE record inside the one that a cloud, a container runtime or a log shipper made of it."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

MOST_DEPTH = 5
_OBJECT_OR_TEXT = msgspec.json.Decoder(dict[str, msgspec.Raw] | str)


def unwrapped(line: bytes) -> bytes | None:
    """The record under any key, as an object or as a string.

    Beside the original, a shipper may keep what is left after it has renamed some keys. Of several
    records, this is therefore the one with the most keys.
    """
    return max(_records_in(line, MOST_DEPTH), default=(0, None))[1]


def _records_in(value: bytes, depth: int) -> Iterator[tuple[int, bytes]]:
    if depth < 0 or b"event_type" not in value:
        return
    with suppress(msgspec.DecodeError, ValueError):
        content = _OBJECT_OR_TEXT.decode(value)
        if isinstance(content, str):  # It may have a syslog prefix.
            yield from _records_in(content[content.index("{") :].encode(), depth - 1)
        elif "event_type" in content:
            yield len(content), value
        else:
            for part in content.values():
                yield from _records_in(bytes(part), depth - 1)
