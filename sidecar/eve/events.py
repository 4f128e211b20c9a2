"""The parts of an EVE record that fedids reads. The decoder skips all other keys."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from fedids.sidecar.eve.words import App, Flags, Protocol

Byte = Annotated[int, Meta(ge=0, le=255)]
Port = Annotated[int, Meta(ge=0, le=65535)]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Time = Annotated[datetime, Meta(tz=True)]
_NO_FLAGS = Flags("00")


class Counters(Struct, gc=False):
    pkts_toserver: Count
    pkts_toclient: Count
    bytes_toserver: Count
    bytes_toclient: Count
    start: Time
    end: str | None = None  # Seldom needed, so not parsed here.
    age: int | None = None


class Tcp(Struct, gc=False):
    tcp_flags_ts: Flags = _NO_FLAGS
    tcp_flags_tc: Flags = _NO_FLAGS


class Ftp(Struct, gc=False):
    completion_code: tuple[str, ...] = ()


class Http(Struct, gc=False):
    status: int = 0


class Alert(Struct, gc=False):
    signature_id: int = 0
    signature: str = ""
    category: str = ""
    severity: int = 0


class Kind(Struct, gc=False):
    event_type: str


class Event(Kind, gc=False):
    flow_id: Count = 0
    src_ip: str = ""
    src_port: Port | None = 0
    dest_ip: str = ""
    dest_port: Port | None = 0
    proto: Protocol | None = None
    icmp_type: Byte | None = 0
    icmp_code: Byte | None = 0
    app_proto: App | None = None
    flow: Counters | None = None
    tcp: Tcp | None = None
    ftp: Ftp | None = None
    http: Http | None = None
    alert: Alert | None = None


class Signature(Struct, frozen=True, gc=False):
    """One of Suricata's own alerts, on the flow that set it off."""

    flow_id: int
    signature_id: int
    signature: str
    category: str
    severity: int
