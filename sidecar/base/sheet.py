"""Reading a table under its headings. What a typing slip could have changed is refused, with its line."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Generic, TypeVar

from fedids.sidecar.base import slips
from fedids.sidecar.base.csv_reader import SEPARATORS, Record, read_lines, record_at
from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.headings import Headings, Layout, as_headings

Parsed = TypeVar("Parsed")
Cells = Mapping[str, str]

_SHIFTED = "it has fewer cells than headings, so a value may be in the wrong column; give it every cell"
_MOST_QUOTES = 20
_BLANK = re.compile(r'([\s,;]|"")*')
_COMMENT_LINE = re.compile(r'\s*(#|sep=)|\s*"\s*#[^"]*(""[^"]*)*"(?!")')


class Sheet(Generic[Parsed]):
    """`rows` has each row's line number, its cells by column, and what `parse` made of the two.

    `parse` raises ValueError, and is also tried on text that may be no row. With `parse_line`, the
    headings are optional, and it reads the lines that have none. `lines` stand in for the file's.
    """

    def __init__(
        self,
        path: Path,
        layout: Layout,
        parse: Callable[[Cells, int], Parsed],
        parse_line: Callable[[str], Parsed] | None = None,
        lines: list[str] | None = None,
    ) -> None:
        self._layout, self._parse, self._parse_line = layout, parse, parse_line
        self._lines = read_lines(path) if lines is None else lines
        self._commented_headings: Headings | None = None
        self._short_rows: dict[int, bool] = {}  # By line: whether its values may have shifted.
        self.headings: Headings | None = None  # The last ones, if files were joined.
        self.rows: list[tuple[int, Cells, Parsed]] = []
        place = self._below_title(path)
        try:
            while place < len(self._lines):
                place += self._read(place)
        except ValueError as error:
            raise InputError(f"{path}, line {place + 1}: {error}") from error
        # Where other rows stop early too, that is the writer's habit.
        if list(self._short_rows.values()) == [True] and len(self.rows) > 1:
            raise InputError(f"{path}, line {min(self._short_rows)}: {_SHIFTED}")

    def _below_title(self, path: Path) -> int:
        seen: list[tuple[int, Headings]] = []
        for place, line in enumerate(self._lines):
            if _BLANK.fullmatch(line) or _COMMENT_LINE.match(line):
                continue
            found = as_headings(self._layout, self._lines, place)
            if found.suffice and found.known > 1:
                return place
            seen.append((place, found))
            cells = [cell.strip() for cell in re.split(f"[{SEPARATORS}]", line.replace('"', ""))]
            if self._layout.is_data(cells) or len(seen) > self._layout.most_rows:
                break
        if self._parse_line:
            return 0
        if not seen:  # As a failed save leaves it.
            raise InputError(f"{path} is empty; restore it, or delete it to start afresh")
        place, best = max(reversed(seen), key=lambda pair: pair[1].known)
        names = ",".join(column.name for column in self._layout.columns)
        lacking = ", ".join(name for name in self._layout.required if name not in best.names)
        cause = f" (this line lacks {lacking})" if best.known and lacking else ""
        raise InputError(
            f"{path}, line {place + 1}: the table needs these headings above its first row: {names}{cause}"
        )

    def _read(self, place: int) -> int:
        """Take in what begins on this line, and return how many lines that is."""
        line = self._lines[place]
        if _BLANK.fullmatch(line):
            return 1
        if _COMMENT_LINE.match(line) and self._is_comment(line):
            return 1
        if found := self._new_headings(place):
            found.check()
            self.headings = found
            return found.height
        if not self.headings:
            self._add(place, {}, self._without_headings(line))
            return 1
        record = record_at(self._lines, place, _separator(self.headings, line))
        self._check_swallowed(record, self.headings)
        cells = slips.uncommented(record, self.headings)
        if self.headings.typed[0] == "" and cells[0] in (str(len(self.rows)), str(len(self.rows) + 1)):
            cells[0] = ""  # The row numbers that pandas and R put under an empty heading.
        if any(cells):
            named = _named(cells, self.headings)
            parsed = self._parse(named, place + 1)
            slips.check_row(record, cells, self.headings)
            self._add(place, named, parsed)
            if len(record.cells) < len(self.headings.columns):
                self._short_rows[place + 1] = slips.may_have_shifted(cells, self.headings)
                if self._short_rows[place + 1] and "" in self.headings.typed[1 : len(cells)]:
                    raise ValueError(_SHIFTED)
        return len(record.lines)

    def _add(self, place: int, cells: Cells, parsed: Parsed) -> None:
        if len(self.rows) == self._layout.most_rows:
            raise ValueError(f"it is past the limit of {len(self.rows):,} rows; join some, or drop old ones")
        self.rows.append((place + 1, cells, parsed))

    def _is_comment(self, line: str) -> bool:
        if not self.headings:
            found = as_headings(self._layout, [line.replace("#", "", 1)], 0)
            if found.known > 1:
                self._commented_headings = found
        elif self.headings.separator == "\t" and line.startswith("\t"):
            return False  # Its first cell is empty.
        elif not self.headings.condition(0) and self._as_row(line, self.headings):
            if line.lstrip().startswith('"'):
                return False
            if not re.match(r"\s*#(#|\s+[^\s\d])", line):
                raise ValueError(
                    "its # may begin a remark, or a comment; put the remark in quotes, or begin with ##"
                )
        return True

    def _new_headings(self, place: int) -> Headings | None:
        found = as_headings(self._layout, self._lines, place)
        if not found.suffice:
            return None
        if self.headings:
            return found if not found.unknown or found.names == self.headings.names else None
        if self._parse_line:
            with suppress(ValueError):
                if self._parse_line(self._lines[place].replace("#", " ")):
                    return None
            if re.search("[0-9]", "".join(found.typed)):
                return None
        return found

    def _without_headings(self, line: str) -> Parsed:
        assert self._parse_line
        parsed = self._parse_line(line)
        as_row = self._commented_headings and self._as_row(line, self._commented_headings)
        if as_row and as_row != [parsed] and any(mark in line for mark in SEPARATORS):
            raise ValueError(
                "it means something else under the headings in the comment above; take the # off"
            )
        return parsed

    def _check_swallowed(self, record: Record, headings: Headings) -> None:
        """Two stray quotes look like a cell of several lines, but some of those lines are rows."""
        broken = [(place, cell) for place, cell in enumerate(record.cells) if "\n" in cell]
        is_list = broken and all(headings.condition(n) and headings.separator not in c for n, c in broken)
        if len(record.lines) == 1 or (is_list and len(record.cells) <= len(headings.columns)):
            return
        # The record's own cells line up with the headings on one of its lines.
        others = record.lines[:-1] if broken and broken[0][0] == 0 else record.lines[1:]
        if any(self._as_row(text, headings) for line in others for text in _less_one_quote(line)):
            raise ValueError('a quote (") is closed only in a later row, and would swallow the rows between')

    def _as_row(self, line: str, headings: Headings) -> list[Parsed]:
        """What the line would be as a row, if it could be one."""
        with suppress(ValueError):
            record = record_at([line], 0, _separator(headings, line))
            if any((named := _named(slips.uncommented(record, headings), headings)).values()):
                return [self._parse(named, 0)]
        return []


def _less_one_quote(line: str) -> list[str]:
    quotes = islice(re.finditer('"', line), _MOST_QUOTES)
    return [line[: quote.start()] + line[quote.end() :] for quote in quotes] or [line]


def _separator(headings: Headings, line: str) -> str:
    """A single heading shows none."""
    return headings.separator if len(headings.typed) > 1 else max(SEPARATORS, key=line.count)


def _named(cells: list[str], headings: Headings) -> Cells:
    if any(cells[len(headings.columns) :]):
        raise ValueError("it has more cells than there are headings; put text with a separator in quotes")
    if (limit := headings.layout.longest_cell) and max(map(len, cells)) > limit:
        raise ValueError(f"a cell is longer than the limit of {limit:,} characters")
    named: dict[str, str] = {}
    for place, cell in enumerate(cells):
        if column := headings.condition(place):
            named[column.name] = f"{named.get(column.name, '')} {cell}".strip()
    return named
