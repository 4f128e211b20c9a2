"""Finding the flows that one sensor logged twice, because it saw them on both sides of a router."""

import numpy as np

from fedids.sidecar.eve.addresses import is_ipv6
from fedids.sidecar.eve.flows import SECOND, Flows, Mask, join
from fedids.sidecar.features.groups import Groups, address_keys, combine

REMEMBERED = 1 << 15  # Flows. A live Suricata writes two copies up to 11 s apart.
_APART = SECOND // 4  # The most that a router delays a packet.
_PERIOD = 16 * SECOND  # A flow that uses the same ports again, after its timeout, has another key.

SEEN = np.dtype([("key", "u8"), ("start", "i8"), ("vlan", "u4"), ("interface", "u4")])


class Copies:
    def __init__(self) -> None:
        self.seen = np.empty(0, SEEN)

    def among(self, flows: Flows) -> Mask:
        """Which flows repeat an earlier one, from another interface or VLAN."""
        copies: Mask = np.zeros(len(flows), bool)
        if not (flows["interface"].any() or flows["vlan"].any() or len(self.seen)):
            return copies
        new = _seen(flows)
        everything = join([self.seen, new])
        self.seen = everything[-REMEMBERED:]
        if all((everything[name] == new[name][0]).all() for name in ("vlan", "interface")):
            return copies
        # Sorting all that is remembered would cost a small batch far more than its own flows do.
        wanted = np.zeros(1 << 16, bool)
        wanted[new["key"] >> np.uint64(48)] = True
        rivals = everything.compress(wanted.take((everything["key"] >> np.uint64(48)).view(np.intp)))
        groups = Groups(rivals["key"].copy())
        first_places = np.maximum.accumulate(groups.places * groups.is_first())
        first = rivals.take(groups.row_at.take(first_places).take(groups.place_of[-len(new) :]))
        other_vlan = first["vlan"] != new["vlan"]
        copies[:] = other_vlan | (first["interface"] != new["interface"])
        copies &= np.abs(first["start"] - new["start"]) < _APART
        # No router passes on what goes between neighbours, so on two VLANs those are two networks alike.
        copies &= ~(other_vlan & (first["vlan"] > 0) & (new["vlan"] > 0) & _between_neighbours(flows))
        return copies


def _seen(flows: Flows) -> np.ndarray:
    ports = flows["src_port"].astype(np.uint64) << np.uint64(16) | flows["dest_port"]
    rest = flows["sensor"].astype(np.uint64) << np.uint64(32) | ports
    when = (flows["start"] // _PERIOD).view(np.uint64) << np.uint64(8) | flows["proto"]
    seen = np.empty(len(flows), SEEN)
    seen["key"] = combine(combine(address_keys(flows["src"]), rest), address_keys(flows["dest"]) + when)
    seen["start"], seen["vlan"], seen["interface"] = flows["start"], flows["vlan"], flows["interface"]
    return seen


def _between_neighbours(flows: Flows) -> Mask:
    """Within one /24 or /64."""
    same = (flows["src"] ^ flows["dest"]).view(np.uint8) == 0
    neighbours: Mask = np.where(is_ipv6(flows["src"]), same[:, :8].all(1), same[:, :15].all(1))
    return neighbours
