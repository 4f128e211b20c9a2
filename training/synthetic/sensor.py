"""What a sensor makes of the traffic: its link layer, its blind spots, and when Suricata writes a record."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, Self

import numpy as np

from fedids.sidecar.eve.addresses import Addresses
from fedids.sidecar.eve.flows import (
    FIN,
    FLOW,
    ICMP,
    ICMPV6,
    IPV6_EXTRA,
    RST,
    SECOND,
    SYN,
    TCP,
    Flows,
    ends,
    join,
)
from fedids.sidecar.eve.transactions import COUNTS
from fedids.sidecar.model.classes import NORMAL
from fedids.training.synthetic.random_generator import Ints, RandomGenerator
from fedids.training.synthetic.scenario import IPV6, is_inside
from fedids.training.synthetic.traffic import Draft

EPOCH = 1_767_225_600 * SECOND  # Every scene begins at 2026-01-01 00:00 UTC.

View = Literal["whole", "doubled", "clients only", "split", "bad checksums"]
_VIEWS: dict[View, float] = {"whole": 80, "doubled": 5, "clients only": 8, "split": 4, "bad checksums": 3}
_NAT_ADDRESS = 10 << 24 | 0xFFFFFE
_SHORTEST_FRAME, _ECHO_REQUEST_V6 = 60, 128


class Sensor(NamedTuple):
    """The defaults are a healthy Ethernet tap."""

    link_header: int = 14
    padded: tuple[bool, bool] = (True, True)  # A host sees its own short frames before they are padded.
    view: View = "whole"
    names_apps: bool = True
    logs_transactions: bool = True
    logs_dns: bool = True
    outside_nat: bool = False  # It sees the whole site as one address.
    knows_home: bool = True  # Or else the site has public addresses, and nobody has said which.

    @classmethod
    def any(cls, generator: RandomGenerator) -> Self:
        return cls(
            generator.weighted({14: 16, 16: 1.5, 18: 1, 20: 0.7, 4: 0.4, 0: 0.4}),
            (generator.chance(0.45), generator.chance(0.6)),
            generator.weighted(_VIEWS),
            generator.chance(0.92),
            generator.chance(0.7),
            generator.chance(0.7),
            generator.chance(0.06),
            generator.chance(0.88),
        )

    def log(self, draft: Draft) -> Flows:
        flows = np.zeros(len(draft), FLOW)
        for name in set(FLOW.names or ()) - {"start", "src", "dest"}:
            flows[name] = draft[name]
        flows["start"] = EPOCH + (draft["start"] * SECOND).astype(np.int64)
        crossing = is_inside(draft["src"]) != is_inside(draft["dest"])
        for side in ("src", "dest"):
            hosts = draft[side]
            hosts = np.where(
                self.outside_nat & crossing & is_inside(hosts) & (hosts < IPV6), _NAT_ADDRESS, hosts
            )
            flows[side] = _addresses(hosts if self.knows_home else hosts + is_inside(hosts) * (137 << 24))
        ipv6 = draft["src"] >= IPV6
        pings = ipv6 & (draft["proto"] == ICMP)
        flows["proto"][pings], flows["icmp_type"][pings] = ICMPV6, _ECHO_REQUEST_V6
        for way, padded in zip(("ts", "tc"), self.padded, strict=True):
            packets = flows[f"pkts_{way}"].astype(np.int64)
            size = flows[f"bytes_{way}"] + packets * (self.link_header + ipv6 * IPV6_EXTRA)
            flows[f"bytes_{way}"] = np.maximum(size, packets * _SHORTEST_FRAME * padded)
        flows["app"] *= self.names_apps | (flows["proto"] != TCP)
        flows["named"] &= self.logs_dns
        if not (self.logs_transactions and self.names_apps):
            without_transactions(flows)
        return self.seen(flows)

    def seen(self, flows: Flows) -> Flows:
        if self.view == "whole":
            return flows
        if self.view == "doubled":
            for name in ("pkts_ts", "pkts_tc", "bytes_ts", "bytes_tc"):
                flows[name] *= 2
            return flows
        flows["app"] *= flows["proto"] != TCP
        without_transactions(flows)
        if self.view == "bad checksums":
            flows["flags_ts"] = flows["flags_tc"] = 0
            return flows
        parts = [flows, _replies(flows)] if self.view == "split" else [flows]
        for part in parts:
            part["named"] = part["pkts_tc"] = part["bytes_tc"] = part["flags_tc"] = 0
        return join(parts)


def without_transactions(flows: Flows) -> None:
    for name in COUNTS:
        flows[name] = 0


def _replies(flows: Flows) -> Flows:
    """The server's half of each flow, as a flow of its own. A victim that answers is no attacker."""
    asked = flows.take(np.flatnonzero(flows["pkts_tc"]))
    replies = asked.copy()
    for one, other in (
        ("src", "dest"),
        ("src_port", "dest_port"),
        ("pkts_ts", "pkts_tc"),
        ("bytes_ts", "bytes_tc"),
    ):
        replies[one], replies[other] = asked[other], asked[one]
    replies["start"] += 300
    replies["flow_id"] += 1 << 31
    replies["flags_ts"], replies["icmp_type"], replies["label"] = 0, 0, NORMAL
    return replies


def _addresses(numbers: Ints) -> Addresses:
    """IPv4 as it is, and IPv6 as fd00:: or, outside, 2a00:: plus the number."""
    ipv6 = numbers >= IPV6
    words = np.zeros((len(numbers), 4), ">u4")
    words[:, 0], words[:, 2], words[:, 3] = (
        ipv6 * np.where(is_inside(numbers), 0xFD000000, 0x2A000000),
        ~ipv6 * 0xFFFF,
        numbers % IPV6,
    )
    return words.view(np.uint64)


def written_at(flows: Flows, generator: RandomGenerator) -> Ints:
    """When a live Suricata with stock timeouts logs each flow: its timeout, and then up to 11 s."""
    client, server = flows["flags_ts"], flows["flags_tc"]
    closed = (client & server & FIN > 0) | ((client | server) & RST > 0)
    established = (client & server & SYN > 0) & (flows["pkts_ts"] > 1) & ~closed
    timeout = np.where(
        flows["proto"] == TCP, np.where(established, 600, 60), np.where(flows["pkts_tc"], 300, 30)
    )
    written: Ints = ends(flows) + timeout * SECOND + generator.integers(0, 11 * SECOND, len(flows))
    return written


def live_batches(flows: Flows, generator: RandomGenerator, least: int = 1) -> Iterator[Flows]:
    """The flows as the service would get them: each second's records, but at least `least` at a time."""
    written = written_at(flows, generator)
    order = np.argsort(written, kind="stable")
    seconds, first = written[order] // SECOND, 0
    while first < len(order):
        last = max(int(np.searchsorted(seconds, seconds[first], "right")), first + least)
        yield flows.take(order[first:last])
        first = last
