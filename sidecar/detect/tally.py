"""What the flagged flows of one incident add up to, in a bounded amount of memory."""

import zlib
from collections.abc import Callable

import msgspec
import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.detect.detector import Flagged
from fedids.sidecar.detect.victims import Victims
from fedids.sidecar.eve.flows import ACK, FIN, FLOW, PORT_PROTOCOLS, PSH, RST, SYN, TCP, Flows, ends
from fedids.sidecar.features.groups import Groups, host_keys

MOST_PEERS = 1000
MOST_SAMPLES = 16
MOST_SERVICES = 8
MOST_BUSIEST = 8
NEARLY_ALL = 0.8

_HAS_PORTS = np.isin(np.arange(256), PORT_PROTOCOLS)
_NO_PORTS = zlib.compress(bytes(8192))


class Common(msgspec.Struct, array_like=True):
    """How many flows have something in common, and the first of them."""

    flows: int
    example: bytes


class Tally(msgspec.Struct):
    """Peers are the hosts at the other end: a scanner's victims, or the sources of a flood."""

    peer_field: str
    flows: int = 0
    score: float = 0
    first: int = 2**63 - 1  # Microseconds, like a flow's start.
    last: int = -(2**63)
    labels: dict[str, int] = {}
    refused: int = 0
    unanswered: int = 0
    proven: int = 0
    proven_last: int = 0
    inside: int = 0
    failed_logins: int = 0  # Refusals that the log shows.
    requests: int = 0
    not_found: int = 0
    packets: int = 0
    bytes_sent: float = 0
    # Arrays are held as their bytes, so that msgspec can save a tally as it is.
    port_bits: bytes = _NO_PORTS  # Compressed.
    peer_keys: bytes = b""  # In order of appearance, up to one more than MOST_PEERS.
    samples: bytes = b""  # The first flow of each of the first peers,
    sample_flows: list[int] = []  # and how many flows each of those has had.
    busiest: dict[int, Common] = {}  # Of all peers, by their keys. Each has had at least this many flows.
    protocols: dict[int, Common] = {}
    services: dict[int, Common] = {}  # The commonest, by `services_of`.
    victims: Victims = msgspec.field(default_factory=Victims)

    def add(self, flagged: Flagged, labels: list[str]) -> None:
        """Count these flows in. `labels` names each verdict."""
        flows = flagged["flow"]
        client, server, end = flows["flags_ts"].copy(), flows["flags_tc"].copy(), ends(flows)
        self.flows += len(flows)
        self.score += float(flagged["score"].sum(dtype=float))
        self.first, self.last = min(self.first, int(flows["start"].min())), max(self.last, int(end.max()))
        for label, count in zip(labels, np.bincount(flagged["verdict"]).tolist(), strict=False):
            if count:
                self.labels[label] = self.labels.get(label, 0) + count
        self.refused += int(np.count_nonzero(server & (SYN | RST) == RST))
        self.unanswered += len(flows) - int(np.count_nonzero(flows["pkts_tc"]))
        self.failed_logins += int(flagged["refusals"].sum())
        self.requests += int(flows["requests"].sum())
        self.not_found += int(flows["not_found"].sum())
        self.packets += int(flows["pkts_ts"].sum())
        self.bytes_sent += float(flows["bytes_ts"].sum(dtype=float))
        # A server sends data, or closes politely, only after a handshake that a forger cannot finish.
        proven = (client & (SYN | ACK) == SYN | ACK) & (server & SYN > 0) & (server & (PSH | FIN) > 0)
        proven &= flows["proto"] == TCP
        self.proven += int(np.count_nonzero(proven))
        self.proven_last = int(end.max(where=proven, initial=self.proven_last))
        self.inside += int(np.count_nonzero(flows["inside"]))
        self._add_services(flows)
        self.victims.add(flows["dest"])
        self._add_peers(flows)
        self._add_busiest(flows)

    def _add_services(self, flows: Flows) -> None:
        services, firsts, counts = np.unique(services_of(flows), return_index=True, return_counts=True)
        if len(ports := services[_HAS_PORTS.take(services >> 16)] & 0xFFFF):
            bits = np.frombuffer(bytearray(zlib.decompress(self.port_bits)), np.uint8)
            np.bitwise_or.at(bits, ports >> 3, (128 >> (ports & 7)).astype(np.uint8))
            self.port_bits = zlib.compress(bits.tobytes(), 1)
        for protocol in np.unique(services >> 16).tolist():
            own = services >> 16 == protocol
            common = self.protocols.setdefault(protocol, Common(0, flows[firsts[own].min()].tobytes()))
            common.flows += int(counts[own].sum())
        for at in np.argsort(-counts, kind="stable")[:MOST_SERVICES]:
            common = self.services.setdefault(int(services[at]), Common(0, flows[firsts[at]].tobytes()))
            common.flows += int(counts[at])
        if len(self.services) > MOST_SERVICES:  # Among equals the newest stay, or none could ever catch up.
            self.services = dict(
                sorted(self.services.items(), key=lambda item: item[1].flows)[-MOST_SERVICES:]
            )

    def _add_peers(self, flows: Flows) -> None:
        if self.peers > MOST_PEERS:
            return
        known, keys = np.frombuffer(self.peer_keys, np.uint64), host_keys(flows, self.peer_field)
        groups = Groups(np.concatenate([known, keys]))
        firsts = np.flatnonzero(groups.is_first())
        sizes, first_rows = np.diff(firsts, append=len(groups.keys)), groups.row_at.take(firsts)
        by_appearance = np.argsort(first_rows)[: MOST_PEERS + 1]
        new_rows = first_rows.take(by_appearance[len(known) :]) - len(known)
        self.peer_keys += keys.take(new_rows).tobytes()
        self.samples += flows.take(new_rows[: max(MOST_SAMPLES - len(known), 0)]).tobytes()
        counts = sizes.take(by_appearance[:MOST_SAMPLES])
        counts[: len(self.sample_flows)] += np.array(self.sample_flows, int) - 1
        self.sample_flows = counts.tolist()

    def _add_busiest(self, flows: Flows) -> None:
        groups = Groups(host_keys(flows, self.peer_field))
        firsts = np.flatnonzero(groups.is_first())
        keys, sizes = groups.keys.take(firsts), np.diff(firsts, append=len(flows))
        wanted = np.isin(keys, np.fromiter(self.busiest, np.uint64))
        wanted[np.argsort(-sizes, kind="stable")[:MOST_BUSIEST]] = True
        for at in np.flatnonzero(wanted):
            first = Common(0, flows[groups.row_at[firsts[at]]].tobytes())
            self.busiest.setdefault(int(keys[at]), first).flows += int(sizes[at])
        self.busiest = dict(sorted(self.busiest.items(), key=lambda item: item[1].flows)[-MOST_BUSIEST:])

    @property
    def peers(self) -> int:
        return len(self.peer_keys) // 8

    @property
    def ports(self) -> int:
        return int.from_bytes(zlib.decompress(self.port_bits)).bit_count()

    def sample_records(self) -> Flows:
        return np.frombuffer(self.samples, FLOW)

    def main_peer(self) -> tuple[np.void, float]:
        """A flow of the peer that has most flows, or else of the busiest of the first; and its share."""
        if self.peers > MOST_SAMPLES and self.busiest:
            flow, count = commonest(self.busiest)
            if 2 * count > self.flows:
                return flow, count / self.flows
        busiest = int(np.argmax(self.sample_flows)) if self.peers <= MOST_PEERS else 0
        share = self.sample_flows[busiest] / self.flows if self.peers <= MOST_PEERS else 0
        return self.sample_records()[busiest], share

    def convert_flows(self, convert: Callable[[bytes], bytes]) -> None:
        """For a tally that was saved when flows had other fields."""
        self.samples = convert(self.samples)
        for common in (*self.protocols.values(), *self.services.values(), *self.busiest.values()):
            common.example = convert(common.example)


def services_of(flows: Flows) -> NDArray[np.intp]:
    """A number for each pair of protocol and destination port."""
    services: NDArray[np.intp] = flows["proto"].astype(np.intp) << 16 | flows["dest_port"]
    return services


def commonest(counted: dict[int, Common]) -> tuple[np.void, int]:
    """The example of what most flows have in common, and their number."""
    common = max(counted.values(), key=lambda one: one.flows)
    return np.frombuffer(common.example, FLOW)[0], common.flows
