"""Labelled captures, recordings and logs: the lists that name them, and their flows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import fedids.models
from fedids.sidecar.base.addresses import parse_network
from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.headings import ADDRESS, PORT, Column, Layout
from fedids.sidecar.base.sheet import Cells, Sheet
from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.flows import Flows, Mask, join
from fedids.sidecar.eve.logs import read_flows
from fedids.sidecar.model.classes import CLASS_INDEX, CLASSES, NORMAL

BUNDLED_LIST = Path(fedids.models.__file__).with_name("captures.csv")
BUNDLED_NETWORKS = BUNDLED_LIST.with_name("networks.csv")
UNLABELLED = -1

_COLUMNS = (
    Column("name"),
    Column("class"),
    Column("attackers", value=ADDRESS),
    Column("victims", value=ADDRESS),
    Column("repository"),
)
_OPTIONAL = (Column("ports", value=PORT), Column("home", value=ADDRESS), Column("unlabelled", value=ADDRESS))
_LAYOUT = Layout(
    _COLUMNS + _OPTIONAL,
    lambda cells: any(cell.lower() in CLASS_INDEX for cell in cells),
    required=[column.name for column in _COLUMNS],
    remarks=".*",
    most_rows=100_000,
    longest_cell=None,
)
_ENDINGS = (".eve.json", ".eve.json.gz", ".pcap", ".pcap.gz", ".pcapng", ".pcapng.gz")


class Capture(NamedTuple):
    name: str
    label: int
    attackers: tuple[str, ...]  # Empty for anyone.
    victims: tuple[str, ...]
    repository: str  # Or the program of a recording: what is left out whole to test a model.
    ports: tuple[int, ...] = ()  # Of the attack; empty for any.
    home: tuple[str, ...] = ()  # The site's public networks.
    unlabelled: tuple[str, ...] = ()  # Sources that nobody can vouch for.

    @property
    def family(self) -> str:
        return CLASSES[self.label].family


def read_list(path: Path) -> list[Capture]:
    return [capture for _, _, capture in Sheet(path, _LAYOUT, _capture).rows]


def _capture(cells: Cells, _line: int) -> Capture:
    name, label, attackers, victims, repository = (cells.get(column.name, "") for column in _COLUMNS)
    if label.lower() not in CLASS_INDEX:
        raise ValueError(f"the class {label!r} is not one of {', '.join(CLASS_INDEX)}")
    ports, *others = (cells.get(column.name, "") for column in _OPTIONAL)
    sources, targets, home, unlabelled = (
        tuple(word for word in cell.split() if word != "*") for cell in (attackers, victims, *others)
    )
    for network in sources + targets + home + unlabelled:
        parse_network(network)
    if not all(port.isdecimal() and int(port) < 65536 for port in ports.split()):
        raise ValueError(f"{ports!r} is not a list of ports")
    if CLASS_INDEX[label.lower()] != NORMAL and not sources + targets:
        raise ValueError("an attack needs the address of an attacker or of a victim")
    numbers = tuple(map(int, ports.split()))
    return Capture(name, CLASS_INDEX[label.lower()], sources, targets, repository, numbers, home, unlabelled)


def find_file(folder: Path, capture: Capture) -> Path:
    for ending in _ENDINGS:
        if (path := folder / f"{capture.name}{ending}").is_file():
            return path
    raise InputError(f"{folder} has no {capture.name}.eve.json or .pcap, which the list of captures names")


def labelled_flows(folder: Path, capture: Capture) -> Flows:
    """Each with its `label`. Beside an attack, the other flows and the victim's replies are unlabelled."""
    flows = join(list(read_flows([find_file(folder, capture)])))
    flows["label"] = np.where(is_meant(flows, capture), capture.label, UNLABELLED)
    flows["flow_id"] = np.arange(len(flows))  # The whole capture is one actor.
    return flows


def is_meant(flows: Flows, capture: Capture) -> Mask:
    meant = np.isin(flows["dest_port"], capture.ports) if capture.ports else np.ones(len(flows), bool)
    for side, networks in ("src", capture.attackers), ("dest", capture.victims):
        if networks:
            meant &= is_among(flows[side], networks)
    return meant


def is_among(column: addresses.Addresses, networks: tuple[str, ...]) -> Mask:
    return addresses.Ranges(map(parse_network, networks)).hold(column)
