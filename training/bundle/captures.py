"""Labelled public captures: the list that names them, and their flows."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fedids.models
from fedids.sidecar.base.csv_reader import read_rows
from fedids.sidecar.base.errors import InputError
from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.flows import Flows, Mask, join
from fedids.sidecar.eve.logs import read_flows
from fedids.sidecar.model.classes import CLASS_INDEX, CLASSES, NORMAL

BUNDLED_LIST = Path(fedids.models.__file__).with_name("captures.csv")
UNLABELLED = -1

_FOLDS = 5
_COLUMNS = ("name", "class", "attackers", "victims", "repository")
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
    rows = read_rows(path)
    header = [cell.lower() for cell in next(rows, (0, []))[1]]
    if missing := [column for column in _COLUMNS if column not in header]:
        raise InputError(f"{path}: its first row must name the columns, and lacks {', '.join(missing)}")
    captures = []
    for line, cells in rows:
        row = dict(zip(header, cells, strict=False))
        try:
            captures.append(_capture(*(row.get(column, "") for column in _COLUMNS)))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    return captures


def _capture(name: str, label: str, attackers: str, victims: str, repository: str) -> Capture:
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
