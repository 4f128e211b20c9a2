"""The addresses that this host cannot do without, and so never blocks."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from fedids.sidecar.base.addresses import Network, parse_network
from fedids.sidecar.base.programs import find_program

Networks = frozenset[Network]

# Where /etc/resolv.conf names only a local cache, one of the others names the servers behind it.
RESOLVER_FILES = (
    Path("/etc/resolv.conf"),
    Path("/run/systemd/resolve/resolv.conf"),
    Path("/run/NetworkManager/no-stub-resolv.conf"),
    Path("/run/dnsmasq/resolv.conf"),
)
_OWN_OR_GATEWAY = re.compile(r"(?:^local|^anycast|\bvia(?: inet6?)?) (\S+)")
_OWN = re.compile(r"^local (\S+)")
_RESOLVER = re.compile(r"^\s*nameserver\s+([0-9A-Fa-f.:]+)")


def protected_networks(resolver_files: Iterable[Path] = RESOLVER_FILES) -> Networks:
    """The host's own addresses, its gateways and its resolvers. Raises OSError if they cannot be known."""
    found = _matches(_OWN_OR_GATEWAY, _routes("table", "all"))
    for path in resolver_files:
        with suppress(FileNotFoundError):
            found |= _matches(_RESOLVER, path.read_text("utf-8-sig", "replace").splitlines())
    return found


def own_networks() -> Networks:
    """The host's own addresses, as far as they can be known."""
    try:
        return frozenset(n for n in _matches(_OWN, _routes("table", "all", "type", "local")) if n.prefixlen)
    except OSError:
        return frozenset()


def is_protected(text: str, networks: Networks) -> bool:
    address = ip_address(text)
    special = address.is_unspecified or address.is_loopback or address.is_multicast
    # Routers and neighbour discovery use link-local addresses, and each is unique only on its own link.
    return special or address.is_link_local or any(address in network for network in networks)


def _routes(*which: str) -> Iterator[str]:
    """A line at a time, because a border router has a million."""
    command = [find_program("ip") or "ip", "route", "show", *which]
    with subprocess.Popen(command, stdout=subprocess.PIPE, errors="replace") as ip:
        yield from ip.stdout or ()
    if ip.returncode:
        raise OSError("`ip route` failed")


def _matches(pattern: re.Pattern[str], lines: Iterable[str]) -> Networks:
    networks = set()
    for text in {text for line in lines for text in pattern.findall(line)}:
        with suppress(ValueError):  # Such as a transparent proxy's "local default".
            networks.add(parse_network(text))
    return frozenset(networks)
