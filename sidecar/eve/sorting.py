"""Sorting any number of records in bounded memory, through a temporary file."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.errors import Failure
from fedids.sidecar.eve.flows import join

Records = NDArray[np.void]

RUN_BYTES = 2 << 20
PAGE = 64  # Records. Merging holds about one page of each run.
BATCH = 4096
_MOST_HELD = 1 << 18  # Reached only if this many records have the same key.


def sort_batches(
    batches: Iterable[Records], key: str, in_order: Callable[[Records], Records]
) -> Iterator[Records]:
    """All records by the field `key`, in batches of about BATCH. `in_order` sorts one array."""
    with SpooledTemporaryFile(RUN_BYTES // 2) as file:
        pages, dtype = _Pages(file), None
        for run in _runs(batches):
            pages.write(run.take(np.argsort(run[key])), key)
            dtype = run.dtype
        if dtype is not None:
            yield from _merge(pages, dtype, key, in_order)


def _runs(batches: Iterable[Records]) -> Iterator[Records]:
    held: list[Records] = []
    size = 0
    for batch in batches:
        held.append(batch)
        size += batch.nbytes
        if size >= RUN_BYTES:
            run, held, size = join(held), [], 0
            yield run
    if size:
        yield join(held)


class _Pages:
    """Sorted runs in a file, with the lowest key and the offset of each page."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._offsets = file, array("q", [0])
        self.keys = array("q")

    def write(self, run: Records, key: str) -> None:
        self.keys.extend(run[key][::PAGE].tolist())
        ends = np.minimum(np.arange(PAGE, len(run) + PAGE, PAGE), len(run))
        self._offsets.extend((self._offsets[-1] + ends * run.itemsize).tolist())
        try:
            self._file.write(run.view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            where = f"{gettempdir()}: {error.strerror}"
            raise Failure(
                f"cannot sort the log in {where}. Set TMPDIR to a folder with more room."
            ) from error

    def read(self, page: int) -> bytes:
        self._file.seek(self._offsets[page])
        return self._file.read(self._offsets[page + 1] - self._offsets[page])


def _merge(
    pages: _Pages, dtype: np.dtype[np.void], key: str, in_order: Callable[[Records], Records]
) -> Iterator[Records]:
    """Read pages by their lowest key. Whatever lies below the next unread page is in its place."""
    order = np.argsort(np.frombuffer(pages.keys, np.int64), kind="stable")
    held, read = np.empty(0, dtype), 0
    while read < len(order):
        step = order[read : read + max(BATCH, len(held) // 4) // PAGE].tolist()
        read += len(step)
        held = join([held, np.frombuffer(b"".join(map(pages.read, step)), dtype)])
        held = in_order(held)
        more_to_come = read < len(order) and len(held) < _MOST_HELD
        settled = int(np.searchsorted(held[key], pages.keys[order[read]])) if more_to_come else len(held)
        # Copies, so that a batch that the caller still holds does not keep all of `held` alive.
        if settled:
            yield from (join([part]) for part in np.array_split(held[:settled], round(settled / BATCH) or 1))
        held = held[settled:]
