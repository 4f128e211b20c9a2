"""Sorting any number of records in bounded memory, through a temporary file."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.base.errors import Failure
from fedids.sidecar.eve.flows import join

Records = NDArray[np.void]

RUN_BYTES = 2 << 20
PAGE = 64  # Records. Merging holds about one page of each run.
BATCH = 4096
_MOST_HELD = 1 << 18  # Reached only if this many records have the same key.


class Sorter:
    """Sorts by the field `key`. `in_order` sorts one array. Close it to remove its file."""

    def __init__(self, key: str, in_order: Callable[[Records], Records]) -> None:
        self._key, self._in_order = key, in_order
        self._file = SpooledTemporaryFile(RUN_BYTES // 2)  # noqa: SIM115
        self._pages = _Pages(self._file)
        self._dtype: np.dtype[np.void] | None = None
        self._held: list[Records] = []
        self._held_bytes = 0

    def add(self, records: Records) -> None:
        self._held.append(records)
        self._held_bytes += records.nbytes
        if self._held_bytes >= RUN_BYTES:
            self._write_run()

    def batches(self) -> Iterator[Records]:
        """All that was added, in order, in batches of about BATCH."""
        if self._held_bytes:
            self._write_run()
        if self._dtype is not None:
            yield from _merge(self._pages, self._dtype, self._key, self._in_order)

    def close(self) -> None:
        self._file.close()

    def _write_run(self) -> None:
        run, self._held, self._held_bytes = join(self._held), [], 0
        self._pages.write(run.take(np.argsort(run[self._key])), self._key)
        self._dtype = run.dtype


def sort_batches(
    batches: Iterable[Records], key: str, in_order: Callable[[Records], Records]
) -> Iterator[Records]:
    with closing(Sorter(key, in_order)) as sorter:
        for records in batches:
            sorter.add(records)
        yield from sorter.batches()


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
