"""Labelled public captures: the list that names them, and their flows."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fedids.models
from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.headings import ADDRESS, Column, Layout
from fedids.sidecar.base.sheet import Cells, Sheet
from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.flows import Flows, Mask, join
from fedids.sidecar.eve.logs import read_flows
from fedids.sidecar.model.classes import CLASS_INDEX, CLASSES, NORMAL

BUNDLED_LIST = Path(fedids.models.__file__).with_name("captures.csv")
UNLABELLED = -1

_FOLDS = 5
_COLUMNS = (
    Column("name"),
    Column("class"),
    Column("attackers", value=ADDRESS),
    Column("victims", value=ADDRESS),
    Column("repository"),
)
_LAYOUT = Layout(
    _COLUMNS,
    lambda cells: any(cell.lower() in CLASS_INDEX for cell in cells),
    required=[column.name for column in _COLUMNS],
    most_rows=100_000,
    longest_cell=None,
)
_ENDINGS = (".eve.json", ".eve.json.gz", ".pcap", ".pcap.gz", ".pcapng", ".pcapng.gz")


class Capture(NamedTuple):
    name: str
    label: int
    attackers: tuple[str, ...]  # Empty for anyone.
    victims: tuple[str, ...]
    repository: str

    @property
    def family(self) -> str:
        return CLASSES[self.label].family


def read_list(path: Path) -> list[Capture]:
    return [capture for _, _, capture in Sheet(path, _LAYOUT, _capture).rows]


def _capture(cells: Cells, _line: int) -> Capture:
    name, label, attackers, victims, repository = (cells.get(column.name, "") for column in _COLUMNS)
    if label.lower() not in CLASS_INDEX:
        raise ValueError(f"the class {label!r} is not one of {', '.join(CLASS_INDEX)}")
    sources, targets = (tuple(a for a in side.split() if a != "*") for side in (attackers, victims))
    for address in sources + targets:
        addresses.packed(address)
    if CLASS_INDEX[label.lower()] != NORMAL and not sources + targets:
        raise ValueError("an attack needs the address of an attacker or of a victim")
    return Capture(name, CLASS_INDEX[label.lower()], sources, targets, repository)


def folds(captures: list[Capture]) -> list[list[str]]:
    """Repositories in five groups, largest first. One repository's captures often share a network."""
    sizes = Counter(capture.repository for capture in captures)
    ranked = sorted(sizes, key=lambda repository: (-sizes[repository], repository))
    return [ranked[fold::_FOLDS] for fold in range(min(_FOLDS, len(ranked)))]


def find_file(folder: Path, capture: Capture) -> Path:
    for ending in _ENDINGS:
        if (path := folder / f"{capture.name}{ending}").is_file():
            return path
    raise InputError(f"{folder} has no {capture.name}.eve.json or .pcap, which the list of captures names")


def labelled_flows(folder: Path, capture: Capture) -> Flows:
    """Each with its `label`. Beside an attack, the other flows and the victim's replies are unlabelled."""
    flows = join(list(read_flows([find_file(folder, capture)])))
    meant = _is_among(flows["src"], capture.attackers) & _is_among(flows["dest"], capture.victims)
    flows["label"] = np.where(meant, capture.label, UNLABELLED)
    flows["flow_id"] = np.arange(len(flows))  # The whole capture is one actor.
    return flows


def _is_among(column: addresses.Addresses, hosts: tuple[str, ...]) -> Mask:
    found = np.full(len(column), not hosts)
    for host in hosts:
        found |= (column == addresses.pack(host)).all(axis=1)
    return found
