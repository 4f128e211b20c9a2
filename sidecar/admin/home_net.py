"""Suricata's HOME_NET as plain networks, with its variables, ranges and negations worked out."""

import re
from collections.abc import Iterable, Iterator
from ipaddress import collapse_addresses, ip_network, summarize_address_range
from typing import Any, NamedTuple

from fedids.sidecar.admin.suricata_config import Lookup
from fedids.sidecar.base.addresses import Network, parse_address, parse_network
from fedids.sidecar.eve.home import MOST_NETWORKS, Home

_TOKEN = re.compile(r"[\[\]!]|[^\s,\[\]!]+")
_EVERYTHING = [ip_network("0.0.0.0/0"), ip_network("::/0")]
_WIDEST_PREFIX = 7  # That of fc00::/7. A wider network is no site's own.
_MOST_DEPTH = 64  # As in Suricata.


class HomeNet(NamedTuple):
    networks: list[Network]
    too_wide: bool = False  # It is `any`, or has a part that is as good as that. That part is left out.


class _Group(NamedTuple):
    included: list[Network]
    excluded: list[Network]


def read_home_net(setting: Lookup) -> HomeNet:
    """Raises ValueError with the cause."""
    reader = _Reader(setting)
    included, excluded = reader.variable("HOME_NET", 0)
    narrow = [network for network in included if network.prefixlen >= _WIDEST_PREFIX]
    return HomeNet(_without(narrow, excluded), too_wide=not included or len(narrow) < len(included))


def not_in(home: Home, networks: Iterable[Network]) -> list[Network]:
    return [network for network in networks if not (str(network[0]) in home and str(network[-1]) in home)]


class _Reader:
    def __init__(self, setting: Lookup) -> None:
        self._setting = setting
        self._entries = 0

    def variable(self, name: str, depth: int) -> _Group:
        text = self._setting(f"vars.address-groups.{name}")
        if text in (None, "(null)"):
            raise ValueError(f"${name[:60]} is not set")
        return self._list(iter(_TOKEN.findall(str(text))), depth)

    def _list(self, tokens: Iterator[str], depth: int) -> _Group:
        if depth > _MOST_DEPTH:
            raise ValueError("it is nested too deeply, or a variable refers to itself")
        group, negated = _Group([], []), False
        for token in tokens:
            if token == "]":
                break
            if token == "!":
                negated = not negated
                continue
            part = self._entry(token, tokens, depth + 1)
            if negated:
                part = _Group([], _without(*part)) if part.included else _Group(part.excluded, [])
            group.included.extend(part.included)
            group.excluded.extend(part.excluded)
            negated = False
        return group

    def _entry(self, token: str, tokens: Iterator[str], depth: int) -> _Group:
        self._entries += 1
        if self._entries > MOST_NETWORKS:
            raise ValueError(f"the limit is {MOST_NETWORKS:,} entries")
        if token == "[":
            return self._list(tokens, depth)
        if token.startswith("$"):
            return self.variable(token[1:], depth)
        if token.lower() == "any":
            return _Group(_EVERYTHING, [])
        if "-" not in token:
            return _Group([parse_network(token, host_bits=True)], [])
        first, last = map(parse_address, token.split("-", 1))
        if first.version != last.version:
            raise ValueError(f"{token!r} mixes IPv4 and IPv6")
        return _Group(list(summarize_address_range(first, last)), [])


def _without(included: list[Network], excluded: list[Network]) -> list[Network]:
    networks: list[Network] = []
    for version in (4, 6):
        kept: list[Any] = [network for network in included if network.version == version]
        holes: list[Any] = [network for network in excluded if network.version == version]
        for hole in holes:
            kept = [rest for network in kept for rest in _outside(network, hole)]
            if len(kept) > MOST_NETWORKS:
                raise ValueError(f"it comes to more than {MOST_NETWORKS:,} networks")
        networks += collapse_addresses(kept)
    return networks


def _outside(network: Any, hole: Any) -> list[Any]:
    if network.subnet_of(hole):
        return []
    return list(network.address_exclude(hole)) if hole.subnet_of(network) else [network]
