"""Traffic that the administrator expects, such as the site's own vulnerability scanner.

An entry is a line of words: `10.0.0.5 to 10.1.0.0/16 port 22,8000-8100 probe`. It covers a flow
that matches every kind of word in it.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.base.addresses import Network, NotAnAddress, parse_network
from fedids.sidecar.base.csv_reader import read_rows
from fedids.sidecar.base.errors import InputError
from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.addresses import Ranges
from fedids.sidecar.eve.flows import Flows, Mask
from fedids.sidecar.model.classes import ATTACK_FAMILIES, FAMILIES

MOST_ENTRIES = 10_000

# The words that may stand before a value, in an entry or as a column's heading.
_NOUNS = ("address", "ip", "host", "network")
_KEYWORDS = {
    **dict.fromkeys(("from", "source", "src", "src_ip", *_NOUNS), "from"),
    **dict.fromkeys(("to", "destination", "dest", "dst", "dest_ip"), "to"),
    **dict.fromkeys(("port", "ports", "dest_port"), "port"),
    **dict.fromkeys(("family", "families"), "family"),
}
# Any other heading might be a misspelt condition, without which an entry would allow too much.
_REMARKS = re.compile(r"(comment|contact|date|description|name|note|owner|reason|remark|ticket)s?|")
_MOST_TITLE_ROWS = 6
_ADDRESS = re.compile(r"(\d+\.){3}\d|::|(\w+:){7}")
_PORTS = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?")


@dataclass
class _Entry:
    sources: list[Network] = field(default_factory=list)
    destinations: list[Network] = field(default_factory=list)
    ports: list[tuple[int, int]] = field(default_factory=list)
    families: list[int] = field(default_factory=list)


class AllowList:
    def __init__(self, entries: Iterable[_Entry] = ()) -> None:
        # Entries that differ only in their sources become one, so that a long list stays cheap.
        merged: dict[str, _Entry] = {}
        for entry in entries:
            rest = _Entry([], entry.destinations, entry.ports, entry.families)
            merged.setdefault(f"{bool(entry.sources)} {rest}", rest).sources += entry.sources
        self._entries = list(merged.values())
        self._hosts = [(Ranges(e.sources), Ranges(e.destinations)) for e in self._entries]

    @classmethod
    def parse(cls, entries: Iterable[str]) -> "AllowList":
        return cls(_parse(entry.partition("#")[0], "allow-list") for entry in entries)

    @classmethod
    def read(cls, path: Path) -> "AllowList":
        """One entry a line, or a table whose headings are source, destination, port and family."""
        entries: list[_Entry] = []
        headings: list[str] = []
        for number, cells in _below_title(list(read_rows(path))):
            where = f"{path}, line {number}"
            if found := _headings(cells, where):
                headings = found
            elif len(entries) == MOST_ENTRIES:
                raise InputError(f"{where}: the limit is {MOST_ENTRIES:,} entries; list networks instead")
            elif text := _under(headings, cells, where):
                entries.append(_parse(text, where))
        return cls(entries)

    def __add__(self, other: "AllowList") -> "AllowList":
        return AllowList(self._entries + other._entries)

    def covers(self, flows: Flows, families: NDArray[np.integer]) -> Mask:
        """Which flows are allowed, given the index in FAMILIES of what each is taken for."""
        covered = np.zeros(len(flows), bool)
        for entry, (sources, destinations) in zip(self._entries, self._hosts, strict=True):
            matches = np.isin(families, entry.families) if entry.families else np.ones(len(flows), bool)
            if entry.sources:
                matches &= sources.hold(flows["src"])
            if entry.destinations:
                matches &= destinations.hold(flows["dest"])
            if entry.ports:
                port = flows["dest_port"]
                matches &= np.any([(low <= port) & (port <= high) for low, high in entry.ports], 0)
            covered |= matches
        return covered

    def names(self, address: str) -> bool:
        """Whether any entry names this address as a source, with whatever further conditions."""
        return any(sources.hold(addresses.pack(address)[None])[0] for sources, _ in self._hosts)


def _below_title(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """A spreadsheet may have a title above its header. Rows that name an address are no title."""
    for index, (_, cells) in enumerate(rows[:_MOST_TITLE_ROWS]):
        if sum(_heading(cell) in _KEYWORDS for cell in cells) > 1:
            return rows[index:]
        if _ADDRESS.search(" ".join(cells)):
            break
    return rows


def _heading(cell: str) -> str:
    return re.sub(r"[\s_-]+(ip|address|network)$", "", cell.lower()).replace(" ", "_")


def _headings(cells: list[str], where: str) -> list[str]:
    """The keyword of each column if this row is a header, with '' for remarks."""
    names = list(map(_heading, cells))
    if not any(name in _KEYWORDS for name in names) or re.search(r"[0-9]", "".join(cells)):
        return []
    for name, cell in zip(names, cells, strict=True):
        if name not in _KEYWORDS and not _REMARKS.fullmatch(name):
            raise InputError(
                f"{where}: unknown heading {cell!r}; use source, destination, port, family or note"
            )
    return [_KEYWORDS.get(name, "") for name in names]


def _under(headings: list[str], cells: list[str], where: str) -> str:
    if not headings:
        return " ".join(cells)
    if any(cells[len(headings) :]):
        raise InputError(f"{where}: more cells than headings; put quotes round a cell that holds commas")
    return " ".join(f"{word} {cell}" for word, cell in zip(headings, cells, strict=False) if word and cell)


def _parse(text: str, where: str) -> _Entry:
    entry, keyword, previous_is_to = _Entry(), "from", False
    words = re.findall(r"[^\s,;]+", re.sub(r"\s*[-\u2013]\s*", "-", text.lower()))
    for word, following in pairwise([*words, ""]):
        try:
            if word in _KEYWORDS:
                _check_keyword(word, following)
                # In "to host 10.0.0.5", "host" does not take back "to".
                keyword = "to" if previous_is_to and word in _NOUNS else _KEYWORDS[word]
            elif word not in ("any", "all", "*"):
                _add_word(entry, word, keyword)
        except ValueError as error:
            raise InputError(f"{where}: {error}") from error
        previous_is_to = keyword == "to" and word in _KEYWORDS
    if entry == _Entry():
        raise InputError(f"{where}: {text!r} names no address, port or family, so it would allow everything")
    return entry


def _check_keyword(word: str, following: str) -> None:
    """Passing over half a condition would allow more, or other, traffic than was meant."""
    if not following:
        raise ValueError(f"nothing follows {word!r}")
    if word in ("from", "source", "src") and following in ("port", "ports"):
        raise ValueError("a source port cannot be allowed; `port` is the destination's")
    if _KEYWORDS[word] in ("from", "to") and _PORTS.fullmatch(following):
        raise ValueError(f"{following!r} stands where an address belongs; for a port, write port {following}")


def _add_word(entry: _Entry, word: str, keyword: str) -> None:
    if word in ATTACK_FAMILIES:
        entry.families.append(FAMILIES.index(word))
    elif ports := _PORTS.fullmatch(word.removesuffix(".0") if keyword == "port" else word):
        low, high = int(ports[1]), int(ports[2] or ports[1])
        if not low <= high <= 65535:
            raise ValueError(f"{word!r} is not a port or a range of ports")
        entry.ports.append((low, high))
    else:
        (entry.destinations if keyword == "to" else entry.sources).append(_network(word))


def _network(word: str) -> Network:
    try:
        network = parse_network(word)
    except NotAnAddress:
        families = ", ".join(ATTACK_FAMILIES)
        raise ValueError(
            f"{word!r} is no address, network, port or family ({families}); begin a remark with #"
        ) from None
    if _is_mask(network):
        raise ValueError(f"{word!r} is a mask; write the network with a slash, such as 10.0.8.0/24")
    return network


def _is_mask(network: Network) -> bool:
    """A netmask or a router's wildcard mask. No host has such an address, but for the broadcast one."""
    bits = f"{network[0]:b}" if network.prefixlen == 32 and network.version == 4 else ""
    return bool(re.fullmatch("1{8,}0+|0{8,}1+", bits))
