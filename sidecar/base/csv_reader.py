"""The lines and cells of the small tables that people type, or save from a spreadsheet."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fedids.sidecar.base.errors import InputError

MAX_BYTES = 16 << 20
SEPARATORS = ",;\t"
COMMENT = re.compile(r"(?:^|\s)#")


class Record(NamedTuple):
    cells: list[str]
    lines: Sequence[str]  # Several, if a quoted cell holds a line break.


def read_lines(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text (UTF-16 or a workbook?); save it as 'CSV UTF-8'")
    return text.split("\n")


def record_at(lines: Sequence[str], start: int, separator: str) -> Record:
    """The record that begins on this line, with its cells trimmed. Raises ValueError."""
    # Only an open quote reads on to the empty line past the end.
    following = (f"{lines[n]}\n" if n < len(lines) else "" for n in range(start, len(lines) + 1))
    reader = csv.reader(following, delimiter=separator, skipinitialspace=True)
    try:
        cells = next(reader)
        if start + reader.line_num > len(lines):
            raise csv.Error
        taken = lines[start : start + reader.line_num]
        if len(taken) > 1:  # Text after the closing quote shows that it was meant to open another cell.
            next(csv.reader(map(str.rstrip, taken), delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        if reader.line_num == 1:
            raise ValueError(f"a cell is longer than {csv.field_size_limit():,} characters") from None
        raise ValueError('a quote (") is not closed, and would swallow the rows below') from None
    # A tab between quotes may be a separator that they swallowed, and must stay in sight.
    return Record([cell if separator == "\t" and "\t" in cell else cell.strip() for cell in cells], taken)


def before_comment(cells: Sequence[str]) -> list[str]:
    for place, cell in enumerate(cells):
        if mark := COMMENT.search(cell):
            return [*cells[:place], cell[: mark.start()].strip()]
    return list(cells)
