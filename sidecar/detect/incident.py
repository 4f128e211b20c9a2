"""An incident as it is reported: the one record that passes from detection to every output."""

import msgspec


class Incident(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    update: int = 0  # 0 in the first report.
    family: str
    label: str
    confidence: float
    flows: int
    first: float  # Seconds since the epoch.
    last: float
    src_ip: str  # The attacker, or only a sample if `many_sources`.
    dest_ip: str
    src_port: int = 0
    dest_port: int = 0
    proto: str = "TCP"
    flow_id: int = 0
    many_sources: bool = False
    summary: bool = False  # It stands for the incidents of a storm that got no alert of their own.
    proven_source: bool = False  # Servers answered it over TCP, so its address is not forged.
    proven_last: float = 0.0  # When the newest such connection ended.
    evidence: str
    model: str
