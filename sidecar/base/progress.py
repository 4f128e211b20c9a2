"""A progress bar for long work, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fedids.sidecar.base.text import printable


@contextmanager
def progress_bar(title: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that takes the number of further units done."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from tqdm import tqdm  # Slow to import, and most runs have no terminal.

    with tqdm(desc=printable(title), total=total, unit=unit, unit_scale=True, leave=False, delay=0.5) as bar:
        yield bar.update
