"""Finding an EVE record inside the one that a cloud, a container runtime or a log shipper made of it."""

from collections.abc import Iterator

import msgspec

MOST_DEPTH = 5
_CONTAINER = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw] | str)
_OF_TRAFFIC = {"src_ip", "flow_id", "alert"}  # What such a record holds may be an attacker's text.

_Found = tuple[tuple[int, int], bytes]  # How much it is like a record, its length, and its lines.


def unwrapped(line: bytes) -> bytes | None:
    """The record under any key, as an object or as a string; or those in a list, one a line.

    Beside the original, a shipper may keep what is left after it has renamed some keys, and its wrapper may
    have an `event_type` too. Of several records, this is therefore the longest with addresses, which one
    that an attacker wrote into a field of the original can never be.
    """
    best = max(_records_in(line, MOST_DEPTH), default=(0, None))[1]
    return None if best is line else best


def _records_in(value: bytes, depth: int) -> Iterator[_Found]:
    if depth < 0 or b"event_type" not in value:
        return
    try:
        content = _CONTAINER.decode(value)
    except (msgspec.DecodeError, ValueError):
        if depth < MOST_DEPTH:  # The decoder will say what is wrong with it.
            yield (0, 0), value
        return
    if isinstance(content, str):
        if "{" in content:  # It may have a syslog prefix.
            yield from _records_in(content[content.index("{") :].encode(), depth - 1)
    elif isinstance(content, list):
        items = (max(_records_in(bytes(item), depth - 1), default=None) for item in content)
        if found := list(filter(None, items)):
            yield max(found)[0], b"\n".join(record for _, record in found)
    else:
        if "event_type" in content:
            of_traffic = bool(_OF_TRAFFIC & content.keys())
            yield (of_traffic + ("src_ip" in content), len(value)), value
            if of_traffic:
                return
        for part in content.values():
            yield from _records_in(bytes(part), depth - 1)
