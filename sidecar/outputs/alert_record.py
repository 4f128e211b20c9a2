"""An incident as an EVE alert record, and back; and as a table for people."""

import gzip
import shutil
import textwrap
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import msgspec

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.stored import Damaged, Format
from fedids.sidecar.base.text import printable, table
from fedids.sidecar.detect.incident import Incident
from fedids.sidecar.eve.flows import PORT_PROTOCOLS, PROTOCOL_NAMES
from fedids.sidecar.model.classes import FAMILIES

OWN_SIGNATURES = range(9_100_000, 9_101_000)

# Categories and severities are those of Suricata's classification.config.
_CATEGORIES = {
    "dos": ("Attempted Denial of Service", 2),
    "probe": ("Detection of a Network Scan", 3),
    "r2l": ("Attempted User Privilege Gain", 1),
    "u2r": ("Attempted Administrator Privilege Gain", 1),
}
_FORMAT = Format(Incident)
_STORM_SIGNATURES = 10
_WITH_PORTS = {PROTOCOL_NAMES[number] for number in PORT_PROTOCOLS}
_LAST_SECOND = 253_402_300_799  # Of the year 9999.


def to_line(incident: Incident, blocked: bool = False) -> bytes:
    """`blocked` says that the source's traffic is being dropped because of this incident."""
    details = msgspec.structs.asdict(incident)
    details |= {name: _eve_time(details[name]) for name in ("first", "last")}
    del details["proven_last"]
    flow = {name: details.pop(name) for name in ("src_ip", "src_port", "dest_ip", "dest_port", "proto")}
    if incident.proto not in _WITH_PORTS:
        del flow["src_port"], flow["dest_port"]
    category, severity = _CATEGORIES[incident.family]
    alert = {
        "action": "blocked" if blocked else "allowed",
        "gid": 1,
        "signature_id": OWN_SIGNATURES[
            FAMILIES.index(incident.family) + _STORM_SIGNATURES * incident.summary
        ],
        "rev": 1,
        "signature": f"fedids: {_title(incident)}",
        "category": category,
        "severity": severity,
    }
    head = {"timestamp": details["last"], "flow_id": details.pop("flow_id"), "event_type": "alert"}
    return (
        msgspec.json.encode(head | flow | {"alert": alert, "fedids": {"format": _FORMAT.version} | details})
        + b"\n"
    )


def read_alerts(path: Path) -> Iterator[Incident]:
    """Every report in an alert file, updates included. Lines that are not fedids's are passed over."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for line in file:
                try:
                    yield _from_record(msgspec.json.decode(line.removeprefix(b"\xef\xbb\xbf")), path)
                except (Damaged, KeyError, TypeError, ValueError, RecursionError, msgspec.DecodeError):
                    continue
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _from_record(record: dict[str, Any], path: Path) -> Incident:
    details = record["fedids"]
    document = record | details
    # A later format may spell its times otherwise, and must be refused for what it is.
    with suppress(KeyError, TypeError, ValueError):
        document |= {name: datetime.fromisoformat(details[name]).timestamp() for name in ("first", "last")}
    incident = _FORMAT.from_document(document, path)
    ip_address(incident.src_ip), ip_address(incident.dest_ip)  # A damaged line raises ValueError.
    return incident


def incident_table(incidents: Iterable[Incident]) -> str:
    """One row for each incident, with its evidence underneath."""
    incidents = list(incidents)
    rows = [("FIRST SEEN (UTC)", "ID", "FAMILY", "WHAT", "ATTACKER", "VICTIM")]
    for i in incidents:
        attacker = "many" if i.many_sources else i.src_ip
        rows.append((f"{_moment(i.first):%F %T}", i.id, i.family, _title(i), attacker, i.dest_ip))
    header, *lines = table(rows)
    width = max(shutil.get_terminal_size().columns, 40)
    text = [header]
    for line, incident in zip(lines, incidents, strict=True):
        text += [
            line,
            *textwrap.wrap(
                printable(incident.evidence), width, initial_indent="    ", subsequent_indent="    "
            ),
        ]
    return "\n".join(text)


def _title(incident: Incident) -> str:
    return f"storm of {incident.family} incidents" if incident.summary else incident.label


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(min(max(seconds, 0), _LAST_SECOND), UTC)


def _eve_time(seconds: float) -> str:
    return f"{_moment(seconds):%Y-%m-%dT%H:%M:%S.%f%z}"
