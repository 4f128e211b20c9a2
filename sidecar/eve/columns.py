"""Decoded flow records as columns."""

import struct
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.events import Counters, Event, Tcp
from fedids.sidecar.eve.flows import APPS, FLOW, PROTOCOL_NAMES, SECOND, UNKNOWN_PROTOCOL, Flows

Key = TypeVar("Key")
Value = TypeVar("Value")

_MOST_REMEMBERED = 8192
_PROTOCOL_NUMBERS = {name.upper(): number for number, name in PROTOCOL_NAMES.items()}
_NO_TCP = Tcp()


class _Remembered(dict[Key, Value]):
    """A function's results by argument. A hit runs no Python code and costs less than lru_cache's."""

    def __init__(self, function: Callable[[Key], Value]) -> None:
        self._function = function

    def __missing__(self, key: Key) -> Value:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        value = self[key] = self._function(key)
        return value


def _protocol_number(proto: str | int) -> int:
    name = str(proto).upper()
    if not name:
        raise ValueError("the flow record has no `proto`")
    if name.isdecimal():
        return min(int(name), UNKNOWN_PROTOCOL)
    return _PROTOCOL_NUMBERS.get(name, UNKNOWN_PROTOCOL)


def _app_index(app_proto: str | None) -> int:
    name = (app_proto or "").lower()
    return APPS.index(name if name in APPS else "other")


def _flag_bits(flags: str) -> int:
    try:
        (bits,) = bytes.fromhex(flags.zfill(2))
    except ValueError:
        raise ValueError(f"{flags[:20]!r} is not a byte of TCP flags") from None
    return bits


_address = _Remembered(addresses.packed).__getitem__
_protocol = _Remembered(_protocol_number).__getitem__
_app = _Remembered(_app_index).__getitem__
_flags = _Remembered(_flag_bits).__getitem__


def check(record: Event) -> None:
    """Raise ValueError if `to_flows` would, for this one record."""
    _counters(record)
    _address(record.src_ip), _address(record.dest_ip), _protocol(record.proto)
    tcp = record.tcp or _NO_TCP
    _flags(tcp.tcp_flags_ts), _flags(tcp.tcp_flags_tc)


def to_flows(records: list[Event]) -> Flows:
    counters = [r.flow or _counters(r) for r in records]
    tcp = [r.tcp or _NO_TCP for r in records]
    flows = np.zeros(len(records), FLOW)
    flows["start"] = np.rint(_array("d", list(map(datetime.timestamp, [c.start for c in counters]))) * SECOND)
    flows["flow_id"] = _array("q", [r.flow_id for r in records])
    flows["src"] = _addresses([r.src_ip for r in records])
    flows["dest"] = _addresses([r.dest_ip for r in records])
    flows["bytes_ts"] = _array("q", [c.bytes_toserver for c in counters])
    flows["bytes_tc"] = _array("q", [c.bytes_toclient for c in counters])
    flows["pkts_ts"] = _saturated([c.pkts_toserver for c in counters])
    flows["pkts_tc"] = _saturated([c.pkts_toclient for c in counters])
    flows["age"] = _saturated([_age(c) if c.age is None else c.age for c in counters])
    flows["src_port"] = _array("q", [r.src_port or 0 for r in records])
    flows["dest_port"] = _array("q", [r.dest_port or 0 for r in records])
    flows["proto"] = bytearray(map(_protocol, [r.proto for r in records]))
    flows["app"] = bytearray(map(_app, [r.app_proto for r in records]))
    flows["flags_ts"] = bytearray(map(_flags, [t.tcp_flags_ts for t in tcp]))
    flows["flags_tc"] = bytearray(map(_flags, [t.tcp_flags_tc for t in tcp]))
    flows["icmp_type"] = bytearray([r.icmp_type or 0 for r in records])
    flows["icmp_code"] = bytearray([r.icmp_code or 0 for r in records])
    return flows


def _counters(record: Event) -> Counters:
    if record.flow is None:
        raise ValueError("the flow record has no `flow` object")
    return record.flow


def _age(counters: Counters) -> int:
    return int((counters.end or counters.start).timestamp()) - int(counters.start.timestamp())


def _array(code: str, numbers: list[Any]) -> NDArray[Any]:
    # About three times as fast as np.array(numbers).
    return np.frombuffer(struct.pack(f"{len(numbers)}{code}", *numbers), code)


def _saturated(numbers: list[int]) -> NDArray[np.int64]:
    return _array("q", numbers).clip(0, 2**32 - 1)


def _addresses(texts: list[str]) -> addresses.Addresses:
    return np.frombuffer(b"".join(map(_address, texts)), np.uint64).reshape(-1, 2)
