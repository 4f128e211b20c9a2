"""labels.csv, which `fedids-train label` adds to and an administrator may edit."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from fedids.sidecar.base.atomic import replacing
from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.text import printable
from fedids.training.labels.kinds import is_kind
from fedids.training.labels.label import COLUMNS, Label
from fedids.training.labels.sheet import Cells, read_sheet

LABELS_FILE = "labels.csv"


def read_labels(path: Path) -> list[Label]:
    """The labels in force. A later verdict on an incident replaces an earlier one."""
    if not path.exists():
        return []
    labels = read_sheet(path, COLUMNS, is_kind).parsed(Label.parse)
    latest = {(label.incident or label.line, label.source): label for label in labels}
    return sorted(latest.values())


def add_labels(path: Path, rows: Sequence[Cells]) -> None:
    """Append rows in the file's own column order and separator, which a spreadsheet may have changed."""
    content = path.read_bytes() if path.exists() else b""
    if not content.strip():
        content, headings, separator = ",".join(COLUMNS).encode(), list(COLUMNS), ","
    else:
        read_labels(path)  # A fault is best fixed while the user is at it.
        sheet = read_sheet(path, COLUMNS, is_kind)
        heading_row = content.splitlines()[sheet.heading_line - 1].decode(errors="replace")
        headings, separator = sheet.headings, max(",;\t", key=heading_row.count)
    if missing := [name for row in rows for name in row if row[name] and name not in headings]:
        raise InputError(f"{path} has no '{missing[0]}' column; add it to the headings")
    added = io.StringIO()
    table = csv.writer(added, delimiter=separator, lineterminator="\n")
    table.writerows([_inert(row.get(name, "")) for name in headings] for row in rows)
    with replacing(path, 0o640) as file:
        file.write(content.rstrip(b"\r\n") + b"\n" + added.getvalue().encode())


def _inert(cell: str) -> str:
    """Text that is neither a formula to a spreadsheet nor a comment to us."""
    return re.sub(r"^(?=[=+@-])", "'", printable(" ".join(cell.split())).replace("#", "no."))
