"""A typed table whose columns are found by their headings, in any order."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from fedids.sidecar.base.csv_reader import read_rows
from fedids.sidecar.base.errors import InputError
from fedids.training.labels.kinds import plain

MAX_ROWS = 5000
MAX_CELL = 1000

Parsed = TypeVar("Parsed")
Cells = Mapping[str, str]

_OTHER_HEADINGS = {
    "label": ("kind", "class"),
    "source": ("src", "src-ip", "attacker"),
    "destination": ("dest", "dst", "dest-ip", "victim"),
    "port": ("dest-port",),
    "from": ("start",),
    "until": ("end", "to"),
    "note": ("notes", "comment", "comments"),
    "signature": ("sid", "signature-id"),
}
_HEADING = {other: name for name, others in _OTHER_HEADINGS.items() for other in others}


class Sheet(NamedTuple):
    path: Path
    columns: Sequence[str]
    heading_line: int
    headings: list[str]
    rows: list[tuple[int, list[str]]]

    def parsed(self, parse: Callable[[Cells, int], Parsed]) -> Iterator[Parsed]:
        """Each row through `parse`, whose ValueError becomes a message that names the line."""
        for line, row in self.rows:
            try:
                if _headings(row) != self.headings:  # Joined files repeat them.
                    yield parse(self._cells(row), line)
            except ValueError as error:
                raise InputError(f"{self.path}, line {line}: {error}") from error

    def _cells(self, row: list[str]) -> Cells:
        if any(row[len(self.headings) :]):
            raise ValueError("it has more cells than there are headings; put text with a comma in quotes")
        if max(map(len, row)) > MAX_CELL:
            raise ValueError(f"a cell is longer than the limit of {MAX_CELL:,} characters")
        conditions = set(self.columns) - {"note"}
        ends_in_remark = len(row) < len(self.headings) and self.headings[len(row) - 1] not in conditions
        if ends_in_remark and conditions & set(self.headings[len(row) :]):
            raise ValueError("it ends at a remark; a # there begins a comment, which hides the later cells")
        return dict(zip(self.headings, row, strict=False))


def read_sheet(path: Path, columns: Sequence[str], is_label: Callable[[str], bool]) -> Sheet:
    """The rows below the headings. A title above them is skipped, unless it could be a label."""
    rows = list(islice(read_rows(path), MAX_ROWS + 2))
    if len(rows) > MAX_ROWS + 1:
        raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows; join some, or drop old ones")
    for place, (line, row) in enumerate(rows):
        headings = _headings(row)
        if "label" in headings and len(set(headings) & set(columns)) > 1:
            _check(headings, columns, f"{path}, line {line}")
            return Sheet(path, columns, line, headings, rows[place + 1 :])
        if any(map(is_label, row)):
            break
    if not rows:  # As a failed save leaves it. Training on would drop the labelled flows of old logs.
        raise InputError(f"{path} is empty; restore it, or delete it to start afresh")
    raise InputError(f"{path} needs these headings above its first row: {','.join(columns)}")


def _headings(row: list[str]) -> list[str]:
    return [_HEADING.get(plain(cell), plain(cell)) for cell in row]


def _check(headings: list[str], columns: Sequence[str], where: str) -> None:
    if twice := [name for name in columns if headings.count(name) > 1]:
        raise InputError(f"{where}: there are two '{twice[0]}' columns")
    # A misspelt heading would drop a condition, and so widen every row.
    missing = [name for name in columns if name not in headings and name != "note"]
    unknown = [name for name in headings if name and name not in columns]
    if unknown and missing:
        raise InputError(
            f"{where}: the heading '{unknown[0][:60]}' is unknown; "
            f"correct it, or add the missing columns ({', '.join(missing)})"
        )
