"""Finding a table's columns by their headings, in any order and spelling."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from fedids.sidecar.base.csv_reader import SEPARATORS, Record, before_comment, record_at

MOST_COLUMNS = 100
ANY = ("", "*", "any", "all")  # A cell that sets no condition.

# What values look like, to tell one that has slipped out of its cell.
ADDRESS = r"((\d{1,3}\.){3}\d{1,3}|([\da-f]{1,4}:){7}[\da-f]{1,4}|[\da-f:]{0,37}::[\da-f:.]{0,45})(/[\d.]+)?"
PORT = r"\d{1,5}(\.0)?"


def plain(words: str) -> str:
    """'Port scan' and 'port_scan' both as 'port-scan'."""
    return re.sub(r"[\s_-]+", "-", words.strip().casefold())


class Column(NamedTuple):
    name: str
    other_names: Sequence[str] = ()
    value: str = ""  # A pattern for one value; none for free text.

    def fits(self, text: str) -> bool:
        """Whether the text is nothing but values of this column."""
        if not self.value or not text:
            return bool(text)
        words = re.findall(r"[^\s,;\u2013-]+", text) or [text]
        value = re.compile(self.value, re.IGNORECASE)
        return bool(value.fullmatch(text)) or all(map(value.fullmatch, words))

    def occurs_in(self, text: str) -> bool:
        return bool(text and re.search(self.value, text, re.IGNORECASE))


NOTE = Column("note", ("notes", "comment", "comments"))


class Layout(NamedTuple):
    """One kind of table. Any may have a note beside its `columns`."""

    columns: Sequence[Column]
    is_data: Callable[[list[str]], bool]  # Such a row is never passed over as a title.
    required: Sequence[str] = ()
    remarks: str | None = None  # A pattern for further headings. None takes any, once no column is missing.
    lists: bool = False  # A cell may hold several values, so two headings may mean one column.
    most_rows: int = 5000
    longest_cell: int | None = 1000

    def column(self, heading: str) -> Column | None:
        word = re.sub(r"(-(ip|address|network)){1,2}$", "", plain(heading))
        return next((c for c in (*self.columns, NOTE) if word == c.name or word in c.other_names), None)


class Headings(NamedTuple):
    layout: Layout
    typed: list[str]
    columns: list[Column | None]
    separator: str
    height: int  # In lines.

    @property
    def names(self) -> list[str]:
        return [column.name if column else "" for column in self.columns]

    @property
    def missing(self) -> list[Column]:
        return [column for column in self.layout.columns if column not in self.columns]

    @property
    def unknown(self) -> list[str]:
        others = [text for text, column in zip(self.typed, self.columns, strict=True) if text and not column]
        return [text for text in others if not re.fullmatch(self.layout.remarks or "", plain(text))]

    @property
    def known(self) -> int:
        return len(set(self.names) - {""})

    @property
    def suffice(self) -> bool:
        return bool(self.conditions()) and set(self.layout.required) <= set(self.names)

    def conditions(self, start: int = 0, stop: int | None = None) -> list[Column]:
        """The columns at these places that are no remarks."""
        return [column for column in self.columns[start:stop] if column and column is not NOTE]

    def condition(self, place: int) -> Column | None:
        return next(iter(self.conditions(place, place + 1)), None)

    def check(self) -> None:
        """Raises ValueError. A misspelt heading would drop a condition, and so widen every row."""
        if len(self.typed) > MOST_COLUMNS:
            raise ValueError(f"it has more than the limit of {MOST_COLUMNS} columns")
        for column in self.conditions():
            spelt = [plain(t) for t, c in zip(self.typed, self.columns, strict=True) if c is column]
            if len(spelt) > (len(set(spelt)) if self.layout.lists else 1):
                raise ValueError(f"there are two '{column.name}' columns")
        has_cells = any("\n" in text and self.separator in text for text in self.unknown)
        if has_cells or (self.height > 1 and self.layout.is_data("\n".join(self.unknown).split("\n"))):
            raise ValueError('a quote (") in the headings runs on into the rows below')
        if self.unknown and self.layout.remarks is not None:
            names = ", ".join(column.name for column in self.layout.columns)
            raise ValueError(f"unknown heading {self.unknown[0][:60]!r}; use {names} or note")
        if self.unknown and self.missing:
            raise ValueError(
                f"the heading {self.unknown[0][:60]!r} is unknown; correct it, "
                f"or add the missing columns ({', '.join(column.name for column in self.missing)})"
            )


def as_headings(layout: Layout, lines: Sequence[str], start: int) -> Headings:
    """A line taken for headings, with the separator that gives most known ones."""
    readings = [_reading(layout, Record([], [""]), ",")]
    for separator in [mark for mark in SEPARATORS if mark in lines[start]] or ",":
        with suppress(ValueError):
            readings.append(_reading(layout, record_at(lines, start, separator), separator))
    return max(readings, key=lambda reading: (reading.known, len(reading.typed)))


def _reading(layout: Layout, record: Record, separator: str) -> Headings:
    typed = before_comment(record.cells)
    shown, hidden = (
        list(map(layout.column, typed[:MOST_COLUMNS])),
        record.cells[len(typed) - 1 : MOST_COLUMNS],
    )
    hides_column = any(layout.column(cell.strip("# ")) not in (None, NOTE, *shown) for cell in hidden)
    if hides_column or len(record.lines) > 1:  # That is no comment, so leave it for `check` to refuse.
        typed = record.cells
    # A spreadsheet may save thousands of empty columns. One more than the limit is enough to refuse.
    typed = typed[: MOST_COLUMNS + any(typed[MOST_COLUMNS:])]
    return Headings(layout, typed, list(map(layout.column, typed)), separator, len(record.lines))
