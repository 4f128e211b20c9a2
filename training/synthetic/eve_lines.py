"""Flows written out as Suricata would log them."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import msgspec

from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.flows import APPS, ICMP, ICMPV6, PROTOCOL_NAMES, SECOND, TCP, Flows
from fedids.sidecar.eve.transactions import LIBRARY, SCANNER, USERS_CLIENT
from fedids.training.synthetic.random_generator import Ints

_UNIX_EPOCH = datetime.fromtimestamp(0, UTC)
_SESSION_SETUP = {"command": "SMB2_COMMAND_SESSION_SETUP"}
_OUTCOMES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "ftp": ({"command": "PASS", "completion_code": ["530"]}, {"command": "PASS", "completion_code": ["230"]}),
    "smb": (
        _SESSION_SETUP | {"status": "STATUS_LOGON_FAILURE"},
        _SESSION_SETUP | {"status": "STATUS_SUCCESS", "ntlmssp": {"user": "staff"}},
    ),
    "krb5": ({"msg_type": "KRB_ERROR", "error_code": "KDC_ERR_PREAUTH_FAILED"}, {"msg_type": "KRB_AS_REP"}),
    "rfb": ({"authentication": {"security-result": "FAIL"}}, {"authentication": {"security_result": "OK"}}),
}
_MOST_RECORDS = 2000  # Beside one flow.
_CLIENTS = {USERS_CLIENT: "OpenSSH_9.2p1", LIBRARY: "libssh_0.10.6", SCANNER: "MEDUSA_1.0"}


def eve_lines(flows: Flows, written: Ints) -> Iterator[bytes]:
    """Each flow's record, stamped with its time in `written`, after the other records that it stands for."""
    names = flows.dtype.names or ()
    for row, at in zip(flows, written, strict=True):
        flow = dict(zip(names, row.item(), strict=True))
        head = {
            "timestamp": _time(int(at)),
            "flow_id": flow["flow_id"],
            "event_type": "flow",
            **_parties(flow),
        }
        if flow["named"]:
            answer = {"rrtype": "AAAA" if ":" in head["dest_ip"] else "A", "rdata": head["dest_ip"]}
            asked = {
                "event_type": "dns",
                "src_port": 5300,
                "dest_port": 53,
                "proto": "UDP",
                "dest_ip": "10.0.0.53",
            }
            yield msgspec.json.encode(head | asked | {"dns": {"type": "answer", "answers": [answer]}}) + b"\n"
        app = APPS[flow["app"]]
        for body in islice(_transactions(app, flow), _MOST_RECORDS):
            yield msgspec.json.encode(head | {"event_type": app, app: body}) + b"\n"
        yield msgspec.json.encode(head | _details(flow)) + b"\n"


def _transactions(app: str, flow: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if app == "http":
        yield from _requests(flow)
    elif app == "ssh" and flow["client"]:
        yield {"client": {"software_version": _CLIENTS[flow["client"]]}}
    elif app == "smtp" and flow["requests"]:
        yield {"rcpt_to": ["<someone@example.org>"] * flow["requests"]}
    elif app in _OUTCOMES:
        refusal, login = _OUTCOMES[app]
        yield from [refusal] * flow["refusals"] + [login] * flow["logins"]


def _requests(flow: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Challenges come first, then the logins that answer them; paths that are not found come last."""
    guarded, total = flow["refusals"] + flow["logins"], flow["requests"]
    for number in range(total):
        path = f"/{flow['flow_id']:x}/{number}" if total - number <= flow["new_paths"] else "/"
        status = 401 if number < flow["refusals"] else 404 if total - number <= flow["not_found"] else 200
        yield {
            "http_method": "POST" if number < flow["posts"] else "GET",
            "url": ("/private" if number < guarded else path)
            + "/login?password=" * (number < flow["login_requests"]),
            "status": status,
        }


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
