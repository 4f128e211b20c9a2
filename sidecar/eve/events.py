"""The parts of an EVE record that fedids reads. The decoder skips all other keys."""

from datetime import datetime
from typing import Annotated, cast, get_args

from msgspec import Meta, Struct, defstruct

from fedids.sidecar.eve.batch import RecordTypes
from fedids.sidecar.eve.enums import App, Flags, Protocol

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


class Shipper(Struct, frozen=True, gc=False):
    """Filebeat and Logstash put an object in the place of Suricata's `host`."""

    name: str = ""


class Typed(Struct, gc=False):
    event_type: str


class Event(Typed, gc=False):
    flow_id: Count = 0
    host: str | Shipper | None = None
    tenant_id: int | None = None
    in_iface: str | None = None
    vlan: tuple[int, ...] | int | None = None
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


def event_with(record_types: RecordTypes) -> type[Event]:
    """An Event that also has the objects of these record types. Those that nobody reads cost no decoding."""
    if not record_types:
        return Event
    for name in record_types.keys() & set(Event.__struct_fields__):
        if not issubclass(record_types[name], get_args(Event.__annotations__[name])):
            raise TypeError(f"the type of `{name}` must extend the one in {__name__}")
    objects = [(name, kind | None, None) for name, kind in record_types.items()]
    return cast(type[Event], defstruct("Event", [("timestamp", str, ""), *objects], bases=(Event,), gc=False))
