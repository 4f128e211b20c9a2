"""Typing slips that leave a row readable, but without one of its conditions. Each raises ValueError.

An empty cell means any, and a row may stop early. So a value that a `#`, a quote or a separator has
moved out of its cell would widen the row, if it were not looked for where it lands.
"""

import re

from fedids.sidecar.base.csv_reader import COMMENT, Record, before_comment
from fedids.sidecar.base.headings import ADDRESS, ANY, MOST_COLUMNS, NOTE, Column, Headings

_QUOTES = '"\u201c\u201d\u201e\u00ab\u00bb'
_SPREADSHEET_ERROR = re.compile(r"N/?[AV]|[A-Z/0]+[!?]|#{2,}")  # After its #.
_ANY_ADDRESS = Column("address", value=ADDRESS)


def uncommented(record: Record, headings: Headings) -> list[str]:
    """The cells before a comment. In a remark a `#` is text, so the conditions after it count."""
    cells = record.cells
    for place, cell in enumerate(cells):
        if not (mark := COMMENT.search(cell)):
            continue
        if column := headings.condition(place):
            kept = cell[: mark.start()].strip()
            _check_comment(column, kept, cell[mark.end() :].strip())
            _check_hidden(record, place, headings.conditions(place + bool(kept)), headings.separator)
        elif headings.conditions(place) or "" in headings.typed[place + 1 :]:
            continue
        return [*cells[:place], *before_comment([cell])]
    return cells


def _check_comment(column: Column, kept: str, comment: str) -> None:
    if not kept and _SPREADSHEET_ERROR.fullmatch(comment):
        raise ValueError(f"the {column.name} is a spreadsheet's error, #{comment[:60]}; give its value")
    if column.value and not kept and (column.fits(comment) or comment.startswith('"')):
        raise ValueError(f"a # hides the {column.name} {comment[:60]!r}; delete one of the two")
    if not column.value and not kept.isdigit() and re.match(r"\d" if kept else r"\S", comment):
        raise ValueError(f"a # may be part of the {column.name}, or begin a comment; move it to a note")


def _check_hidden(record: Record, place: int, columns: list[Column], separator: str) -> None:
    for cell in record.cells[place + 1 :]:
        is_prose = cell[:1].islower() and f"{separator} {cell}" in record.lines[-1]
        for column in columns:
            if column.fits(before_comment([cell])[0].strip('"')) and (column.value or not is_prose):
                raise ValueError(f"a # begins a comment, which hides the later cell {cell[:60]!r}")


def check_row(record: Record, cells: list[str], headings: Headings) -> None:
    lacking = len(headings.columns) - len(cells)
    for place, cell in enumerate(cells):
        if not cell:
            continue
        if column := headings.condition(place):
            _check_quotes(column, cell, record)
        else:
            _check_remark(cells, place, headings)
        if lacking > 0:
            _check_merged(cells, place, lacking, headings)
    last = headings.condition(len(cells) - 1)
    if lacking > 0 and last and not headings.condition(len(cells)):
        is_any = cells[-1].casefold() in ANY
        if not is_any and not last.occurs_in(cells[-1]):
            raise ValueError(f"{cells[-1][:60]!r} stands under '{last.name}'; a separator is missing")


def may_have_shifted(cells: list[str], headings: Headings) -> bool:
    """Whether a short row reads as well with an empty cell after a remark: its source as its destination."""
    if len(cells) >= len(headings.columns):
        return False
    pairs = {place: headings.conditions(place, place + 2) for place, cell in enumerate(cells) if cell}
    twins = [place for place, pair in pairs.items() if pair[1:] and pair[0].value == pair[1].value]
    return any(
        _fit_moved(cells, place + 1, 1, headings)
        for place, cell in enumerate(cells[: max(twins, default=0)])
        if not headings.condition(place) and (cell or not headings.typed[place])
    )


def _fit_moved(cells: list[str], start: int, by: int, headings: Headings) -> bool:
    """Whether the cells from `start` on would also suit the columns `by` places to their right."""
    moved = ((cell, headings.condition(place + by)) for place, cell in enumerate(cells[start:], start))
    return all(not column or cell.casefold() in ANY or column.fits(cell) for cell, column in moved)


def _check_quotes(column: Column, cell: str, record: Record) -> None:
    is_partly_quoted = '"' not in cell and not any(cell.partition("\n")[0] in line for line in record.lines)
    if is_partly_quoted or cell[0] in _QUOTES or sum(map(cell.count, _QUOTES)) % 2:
        raise ValueError(f"the {column.name} {cell[:60]!r} has a stray or curly quote")


def _check_remark(cells: list[str], place: int, headings: Headings) -> None:
    remark, is_long = cells[place], len(cells) > len(headings.columns)
    if not headings.typed[place]:
        for column in headings.missing:
            if column.fits(remark):
                raise ValueError(f"{remark[:60]!r} could be a {column.name}, but its column has no heading")
    if is_long and _ANY_ADDRESS.occurs_in(remark.rpartition(" ")[2]):
        raise ValueError(f"it has more cells than headings, and an address in the remark {remark[:60]!r}")
    has_gap = is_long and not cells[place + 1] and headings.condition(place + 1) and any(cells[place + 1 :])
    if has_gap and _fit_moved(cells, place + 2, -1, headings):
        raise ValueError(
            f"it has more cells than headings; is there a separator too many at {remark[:60]!r}?"
        )
    # A column such as `ticket` is expected to hold numbers.
    if is_long or headings.columns[place] is NOTE or _ANY_ADDRESS.fits(remark):
        for beside in (place - 1, place + 1):
            if not 0 <= beside < len(cells) or cells[beside] or not (empty := headings.condition(beside)):
                continue
            if empty.fits(remark) and (empty.value or is_long):
                raise ValueError(
                    f"the remark {remark[:60]!r} could be the {empty.name}, which is empty; "
                    "move it there, or add a word to it"
                )


def _check_merged(cells: list[str], place: int, lacking: int, headings: Headings) -> None:
    """In a short row, a cell may have taken in the ones after it."""
    cell = cells[place]
    column, following = headings.condition(place), headings.conditions(place + 1, place + 1 + lacking)
    # In a sentence, a space follows a comma.
    has_cells = bool(re.search(f"{headings.separator}(?! )", cell))
    if not column:
        suspect = any(
            (has_cells or other.occurs_in(cell)) and _fit_moved(cells, place + 1, by, headings)
            for by in range(1, min(lacking, MOST_COLUMNS) + 1)
            for other in headings.conditions(place + 1, place + 1 + by)
        )
    elif not column.value:
        suspect = has_cells
    else:
        words = re.split(r"[\s,;]+" if column.fits(cell) else headings.separator, cell)[1:]
        suspect = any(other.value and other.fits(word.strip()) for other in following for word in words)
        suspect |= cell != cell.strip(headings.separator)
    if suspect:
        raise ValueError(
            f"it has fewer cells than headings, and {cell[:60]!r} may hold the next one; "
            "check its separators and quotes, and give it every cell"
        )
