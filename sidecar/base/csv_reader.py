"""Reading the small tables that people type, or save from a spreadsheet."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from fedids.sidecar.base.errors import InputError

MAX_BYTES = 16 << 20
_COMMENT = re.compile(r"(^|\s)#.*")


def read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and trimmed cells, without `#` comments and empty rows."""
    lines = _read_lines(path)
    content = [_COMMENT.sub("", re.sub(r'"[^"]*"', "", line)).strip(" ") for line in lines]
    # Commas also turn up inside cells, so a tie goes to the rarer separator.
    separator = max(";\t,", key=lambda mark: sum(mark in line.lstrip() for line in content))
    uncommented = ("\n" if line.lstrip().startswith(("#", "sep=")) else line for line in lines)
    rows = csv.reader(uncommented, delimiter=separator, skipinitialspace=True, strict=False)
    try:
        for row in rows:
            if any(cells := list(_before_comment(row))):
                yield rows.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {rows.line_num}: {error}") from error


def _read_lines(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text (UTF-16 or a workbook?); save it as 'CSV UTF-8'")
    return [f"{line}\n" for line in text.split("\n")]


def _before_comment(row: list[str]) -> Iterator[str]:
    for cell in row:
        yield _COMMENT.sub("", cell).strip()
        if _COMMENT.search(cell):
            return
