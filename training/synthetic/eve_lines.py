"""Flows written out as Suricata would log them."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.flows import APPS, ICMP, ICMPV6, PROTOCOL_NAMES, SECOND, TCP, Flows
from fedids.training.synthetic.random_generator import Ints

_UNIX_EPOCH = datetime.fromtimestamp(0, UTC)
_FTP_REFUSAL = {"event_type": "ftp", "ftp": {"command": "PASS", "completion_code": ["530"]}}
_HTTP_REFUSAL = {"event_type": "http", "http": {"http_method": "GET", "url": "/", "status": 401}}


def eve_lines(flows: Flows, written: Ints) -> Iterator[bytes]:
    """Each flow's record, stamped with its time in `written`, after an event for each refused login."""
    names = flows.dtype.names or ()
    for row, at in zip(flows, written, strict=True):
        flow = dict(zip(names, row.item(), strict=True))
        head = {
            "timestamp": _time(int(at)),
            "flow_id": flow["flow_id"],
            "event_type": "flow",
            **_parties(flow),
        }
        refusal = _FTP_REFUSAL if APPS[flow["app"]] == "ftp" else _HTTP_REFUSAL
        for event in [refusal] * flow["failed_logins"] + [_details(flow)]:
            yield msgspec.json.encode(head | event) + b"\n"


def _time(microseconds: int) -> str:
    return (_UNIX_EPOCH + timedelta(microseconds=microseconds)).strftime("%Y-%m-%dT%H:%M:%S.%f+0000")


def _parties(flow: dict[str, Any]) -> dict[str, Any]:
    src, dest, proto = (
        addresses.text(flow["src"]),
        addresses.text(flow["dest"]),
        PROTOCOL_NAMES[flow["proto"]],
    )
    if flow["proto"] in (ICMP, ICMPV6):
        return {
            "src_ip": src,
            "dest_ip": dest,
            "proto": proto,
            "icmp_type": flow["icmp_type"],
            "icmp_code": 0,
        }
    return {
        "src_ip": src,
        "src_port": flow["src_port"],
        "dest_ip": dest,
        "dest_port": flow["dest_port"],
        "proto": proto,
    }


def _details(flow: dict[str, Any]) -> dict[str, Any]:
    details: dict[str, Any] = {"app_proto": APPS[flow["app"]]} if flow["app"] else {}
    details["flow"] = {
        "pkts_toserver": flow["pkts_ts"],
        "pkts_toclient": flow["pkts_tc"],
        "bytes_toserver": flow["bytes_ts"],
        "bytes_toclient": flow["bytes_tc"],
        "start": _time(flow["start"]),
        "end": _time(flow["start"] + flow["age"] * SECOND),
        "age": flow["age"],
        "reason": "timeout",
        "alerted": False,
    }
    if flow["proto"] == TCP:
        client, server = flow["flags_ts"], flow["flags_tc"]
        flags = {"tcp_flags": client | server, "tcp_flags_ts": client, "tcp_flags_tc": server}
        details["tcp"] = {name: f"{bits:02x}" for name, bits in flags.items()}
    return details
