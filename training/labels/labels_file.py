"""labels.csv, which `fedids-train label` adds to and an administrator may edit."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from fedids.sidecar.base.csv_reader import read_lines
from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.headings import ADDRESS, PORT, Column, Layout
from fedids.sidecar.base.ownership import replacing_for_owner
from fedids.sidecar.base.sheet import Cells, Sheet
from fedids.sidecar.base.text import printable
from fedids.training.labels.kinds import is_kind
from fedids.training.labels.label import Label
from fedids.training.labels.time_parsing import TIME

LABELS_FILE = "labels.csv"

_SOURCE = Column("source", ("src", "attacker"), ADDRESS)
_LAYOUT = Layout(
    (
        Column("label", ("kind", "class")),
        _SOURCE,
        Column("destination", ("dest", "dst", "victim"), ADDRESS),
        Column("port", ("dest-port",), PORT),
        Column("from", ("start",), TIME),
        Column("until", ("end", "to"), TIME),
        Column("incident", value=r"[\da-f]{12}"),
    ),
    lambda cells: any(is_kind(cell) or _SOURCE.fits(cell) for cell in cells),
    required=("label",),
)
_HEADINGS = ",".join([*(column.name for column in _LAYOUT.columns), "note"])


def read_labels(path: Path) -> list[Label]:
    """The labels in force. A later verdict on an incident replaces an earlier one that it takes in."""
    if not path.exists():
        return []
    in_force: list[Label] = []
    verdicts: set[tuple[object, ...]] = set()
    for _, _, label in reversed(Sheet(path, _LAYOUT, Label.parse).rows):
        about = (label.incident or label.line, label.source)
        if not verdicts & {
            (about, to, port) for to in (label.destination, None) for port in (label.port, None)
        }:
            in_force.append(label)
        verdicts.add((about, label.destination, label.port))
    return in_force[::-1]


def add_labels(path: Path, rows: Sequence[Cells]) -> None:
    """Append rows in the file's own column order and separator, which a spreadsheet may have changed."""
    content = path.read_bytes() if path.exists() else b""
    content, lines = (content, read_lines(path)) if content.strip() else (_HEADINGS.encode(), [_HEADINGS])
    headings = Sheet(path, _LAYOUT, Label.parse, lines=lines).headings
    assert headings
    if missing := [name for row in rows for name in row if row[name] and name not in headings.names]:
        raise InputError(f"{path} has no '{missing[0]}' column; add it to the headings")
    added = io.StringIO()
    table = csv.writer(added, delimiter=headings.separator, lineterminator="\n")
    table.writerows([_inert(row.get(name, "")) for name in headings.names] for row in rows)
    try:
        Sheet(path, _LAYOUT, Label.parse, lines=lines + added.getvalue().split("\n"))
    except InputError as error:
        raise InputError(
            f"no label was added, since {path} could then not be read: {error.__cause__}"
        ) from error
    with replacing_for_owner(path, 0o640) as file:
        file.write(content.rstrip(b"\r\n") + b"\n" + added.getvalue().encode())


def _inert(cell: str) -> str:
    """Text that is neither a formula to a spreadsheet nor a comment to us."""
    return re.sub(r"^(?=[=+@-])", "'", printable(" ".join(cell.split())).replace("#", "no."))
