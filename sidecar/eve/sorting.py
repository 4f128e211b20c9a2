"""Sorting any number of records in bounded memory, through a temporary file."""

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
        pages, dtype = [], None
        for run in _runs(batches):
            pages.append(_write_run(file, run.take(np.argsort(run[key])), key))
            dtype = run.dtype
        if dtype is not None:
            yield from _merge(file, np.concatenate(pages), dtype, key, in_order)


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


def _write_run(file: IO[bytes], run: Records, key: str) -> NDArray[np.int64]:
    """Store a sorted run, and return the lowest key, the offset and the size of each of its pages."""
    firsts = np.arange(0, len(run), PAGE)
    sizes = np.minimum(len(run) - firsts, PAGE) * run.itemsize
    pages = np.column_stack([run[key][firsts], file.tell() + firsts * run.itemsize, sizes])
    try:
        file.write(run.view(np.uint8).data)
        file.flush()
    except OSError as error:
        where = f"{gettempdir()}: {error.strerror}"
        raise Failure(f"cannot sort the log in {where}. Set TMPDIR to a folder with more room.") from error
    return pages


def _merge(
    file: IO[bytes],
    pages: NDArray[np.int64],
    dtype: np.dtype[np.void],
    key: str,
    in_order: Callable[[Records], Records],
) -> Iterator[Records]:
    """Read pages by their lowest key. Whatever lies below the next unread page is in its place."""
    pages = pages[np.argsort(pages[:, 0], kind="stable")]
    held, read = np.empty(0, dtype), 0
    while read < len(pages):
        step = pages[read : read + max(BATCH, len(held)) // PAGE]
        read += len(step)
        held = in_order(join([held, np.frombuffer(b"".join(_read_pages(file, step)), dtype)]))
        more_to_come = read < len(pages) and len(held) < _MOST_HELD
        settled = int(np.searchsorted(held[key], pages[read, 0])) if more_to_come else len(held)
        if settled:
            yield from np.array_split(held[:settled], max(round(settled / BATCH), 1))
        held = held[settled:]


def _read_pages(file: IO[bytes], pages: NDArray[np.int64]) -> Iterator[bytes]:
    for _, offset, size in pages.tolist():
        file.seek(offset)
        yield file.read(size)
