"""Decoded flow records as columns."""

import struct
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.events import Counters, Event, Tcp
from fedids.sidecar.eve.flows import APPS, FLOW, PROTOCOL_NAMES, SECOND, UNKNOWN_PROTOCOL, Flows

_EPOCH = datetime.fromtimestamp(0, UTC)
_PROTOCOL_NUMBERS = {name.upper(): number for number, name in PROTOCOL_NAMES.items()}
_NO_TCP = Tcp()
_MOST = 2**32 - 1

# A FLOW, field by field, but for the start in seconds and with `tag` and `failed_logins` left 0.
_pack = struct.Struct("=dQ8x16s16sqqIIIHH4sBB2x").pack
_address = lru_cache(4096)(addresses.packed)


def to_flows(events: Iterable[Event]) -> Flows:
    """The flow records among these events. Raises ValueError if one of them makes no sense."""
    rows = []
    for event in events:
        if event.event_type != "flow":
            continue
        counters, tcp = event.flow, event.tcp or _NO_TCP
        if counters is None:
            raise ValueError("the flow record has no `flow` object")
        sent, received, age = counters.pkts_toserver, counters.pkts_toclient, counters.age
        rows.append(
            _pack(
                (counters.start - _EPOCH).total_seconds(),
                event.flow_id,
                _address(event.src_ip),
                _address(event.dest_ip),
                counters.bytes_toserver,
                counters.bytes_toclient,
                sent if sent < _MOST else _MOST,
                received if received < _MOST else _MOST,
                age if age is not None and 0 <= age < _MOST else _age(counters),
                event.src_port or 0,
                event.dest_port or 0,
                _codes(event.proto, event.app_proto, tcp.tcp_flags_ts, tcp.tcp_flags_tc),
                event.icmp_type or 0,
                event.icmp_code or 0,
            )
        )
    flows = np.frombuffer(bytearray().join(rows), FLOW)
    flows["start"] = np.rint(flows["start"].view(np.float64) * SECOND)
    return flows


def _age(counters: Counters) -> int:
    """For a record whose own is missing, or negative because a capture's clock ran backwards."""
    seconds = int((counters.end or counters.start).timestamp()) - int(counters.start.timestamp())
    return min(max(seconds, 0), _MOST)


@lru_cache(4096)
def _codes(proto: str | int, app_proto: str | None, flags_ts: str, flags_tc: str) -> bytes:
    app = (app_proto or "").lower()
    return bytes(
        [_protocol(proto), APPS.index(app if app in APPS else "other"), *map(_flags, (flags_ts, flags_tc))]
    )


def _protocol(proto: str | int) -> int:
    name = str(proto).upper()
    if not name:
        raise ValueError("the flow record has no `proto`")
    return (
        min(int(name), UNKNOWN_PROTOCOL)
        if name.isdecimal()
        else _PROTOCOL_NUMBERS.get(name, UNKNOWN_PROTOCOL)
    )


def _flags(flags: str) -> int:
    try:
        (bits,) = bytes.fromhex(flags.zfill(2))
    except ValueError:
        raise ValueError(f"{flags[:20]!r} is not a byte of TCP flags") from None
    return bits
