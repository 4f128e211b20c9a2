"""Which addresses are the site's own."""

from collections.abc import Iterable
from ipaddress import ip_network

import numpy as np

from fedids.sidecar.base.addresses import Network, parse_network
from fedids.sidecar.base.errors import InputError
from fedids.sidecar.eve.addresses import Addresses, Ranges, pack
from fedids.sidecar.eve.flows import Mask

MOST_NETWORKS = 10_000

# Private, loopback and link-local ranges.
_ALWAYS = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 127.0.0.0/8 169.254.0.0/16 fc00::/7 fe80::/10 ::1"


class Home:
    def __init__(self, networks: Iterable[Network] = ()) -> None:
        self.networks = (*map(ip_network, _ALWAYS.split()), *networks)
        self._ranges = Ranges(self.networks)

    def holds(self, column: Addresses) -> Mask:
        return self._ranges.hold(column)

    def __contains__(self, address: str) -> bool:
        return bool(self.holds(pack(address)[np.newaxis])[0])


def parse_home(entries: Iterable[str]) -> list[Network]:
    """An entry may be a list, as in Suricata's HOME_NET: "[192.0.2.0/24, 2001:db8::/32]"."""
    words = [word for entry in entries for word in entry.translate(str.maketrans("[],;", "    ")).split()]
    if len(words) > MOST_NETWORKS:
        raise InputError(f"home: the limit is {MOST_NETWORKS:,} networks")
    try:
        networks = [parse_network(word, host_bits=True) for word in words]
    except ValueError as error:
        raise InputError(f"home: {error}") from error
    if everything := [network for network in networks if not network.prefixlen]:
        raise InputError(
            f"home: {everything[0]} would make the whole internet an insider; name your networks"
        )
    return networks
