"""Features as CSV. A row holds only numbers and NSL-KDD's own words, never text from a log.

Formatting 41 numbers one by one would cost more than computing them. So each cell is looked up
as a few bytes of fixed width, padded with NULs that are squeezed out at the end.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.features.recent import SHORT_FLOWS
from fedids.sidecar.features.schema import CATEGORIES, COLUMNS, NUMERIC, UNAVAILABLE, VECTOR, Table

Cells = NDArray[np.bytes_]

_LARGE = ("duration", "src_bytes", "dst_bytes", "num_failed_logins")

# The row's place in the log, then its columns, with rates in hundredths.
ROW = np.dtype(
    [("place", "i8")]
    + [(name, "i8" if name in _LARGE else "u2") for name in COLUMNS if name not in UNAVAILABLE]
)


def to_rows(table: Table, places: NDArray[np.int64]) -> NDArray[np.void]:
    rows = np.empty(len(places), ROW)
    rows["place"] = places
    for name, values in table.items():
        rows[name] = np.rint(values * 100) if name.endswith("_rate") else values
    return rows


def header(vector: bool) -> bytes:
    return ",".join(VECTOR if vector else COLUMNS).encode() + b"\n"


def to_csv(rows: NDArray[np.void], vector: bool) -> bytes:
    cells = [
        part
        for name in ((*NUMERIC, *CATEGORIES) if vector else COLUMNS)
        for part in _cells(rows, name, vector)
    ]
    lines = np.empty(
        len(rows), [(str(index), part.dtype) for index, part in enumerate(cells)] + [("end", "S1")]
    )
    for index, part in enumerate(cells):
        lines[str(index)] = part
    lines["end"] = b"\n"
    lines.view(np.uint8)[:: lines.itemsize] = 0  # Each cell begins with a comma, but the first must not.
    return lines.tobytes().translate(None, b"\0")


def _cells(rows: NDArray[np.void], name: str, vector: bool) -> list[Cells]:
    if name in UNAVAILABLE:
        return [np.array(b",0")]
    if name in _LARGE:
        return [np.array(b","), *_digits(rows[name])]
    return [_spellings(name, vector).take(rows[name])]


def _digits(numbers: NDArray[np.int64], leading: int = 2) -> list[Cells]:
    """Four digits to a cell. `leading` picks how the last cell is spelled when none come before it."""
    higher, last = np.divmod(numbers, 10_000)
    cell = _quartets().take(last + 10_000 * leading * (higher == 0))
    return [*_digits(higher, 1), cell] if higher.any() else [cell]


@cache
def _quartets() -> Cells:
    """Each number with its leading zeros; without them and with nothing for 0; and as usual."""
    numbers = range(10_000)
    return _table([f"{n:04}" for n in numbers] + [f"{n or ''}" for n in numbers] + [f"{n}" for n in numbers])


@cache
def _spellings(name: str, vector: bool) -> Cells:
    if name.endswith("_rate"):
        return _table(f",{hundredths / 100:.2f}" for hundredths in range(101))
    if name not in CATEGORIES:
        return _table(f",{count}" for count in range(SHORT_FLOWS + 1))
    words = CATEGORIES[name]
    return _table("".join(f",{int(w == word)}" for w in words) if vector else f",{word}" for word in words)


def _table(texts: Iterable[str]) -> Cells:
    return np.array(list(texts), "S")
