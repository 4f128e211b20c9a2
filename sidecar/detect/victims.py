"""Any number of victims in a bounded list: their addresses or, past a limit, networks that hold them all."""

from ipaddress import IPv6Address, summarize_address_range

import msgspec
import numpy as np

from fedids.sidecar.eve.addresses import Addresses

MOST = 256
_STEP = 2  # Bits by which the networks widen.


class Victims(msgspec.Struct):
    host_bits: int = 0
    networks: bytes = b""  # The first address of each, sorted.

    def add(self, addresses: Addresses) -> None:
        found = np.concatenate([np.frombuffer(self.networks, np.uint64).reshape(-1, 2), addresses])
        while True:
            mask = np.frombuffer(((1 << 128) - (1 << self.host_bits)).to_bytes(16), np.uint64)
            found = np.unique((found & mask).view("S16")).view(np.uint64).reshape(-1, 2)
            if len(found) <= MOST:
                break
            self.host_bits += _STEP
        self.networks = found.tobytes()

    def texts(self) -> list[str]:
        """As few addresses and networks as say the same."""
        runs: list[list[int]] = []
        for at in range(0, len(self.networks), 16):
            first = int.from_bytes(self.networks[at : at + 16])
            if not runs or runs[-1][1] != first - 1:
                runs.append([first, first])
            runs[-1][1] = first + (1 << self.host_bits) - 1
        return [text for first, last in runs for text in _spelled(IPv6Address(first), IPv6Address(last))]


def _spelled(first: IPv6Address, last: IPv6Address) -> list[str]:
    if first == last:
        return [str(first.ipv4_mapped or first)]
    if first.ipv4_mapped and last.ipv4_mapped:
        return [
            str(n).removesuffix("/32") for n in summarize_address_range(first.ipv4_mapped, last.ipv4_mapped)
        ]
    return [str(network).removesuffix("/128") for network in summarize_address_range(first, last)]
