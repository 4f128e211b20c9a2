"""A progress bar for long work, shown only on a terminal."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol

from fedids.sidecar.base.text import printable


class Advance(Protocol):
    def __call__(self, units: int, /, note: str = "") -> None:
        """Count further units as done, or with a negative number as undone. The note follows the bar."""


@contextmanager
def progress_bar(title: str, total: int | None, unit: str, done: int = 0) -> Iterator[Advance]:
    """`done` is for work that resumes. A message that is logged meanwhile gets a line of its own."""
    if not sys.stderr.isatty():
        yield lambda units, note="": None
        return
    from tqdm import tqdm  # Slow to import, and most runs have no terminal.

    def advance(units: int, note: str = "") -> None:
        bar.set_postfix_str(note, refresh=False)
        bar.update(units)

    def make_room(record: logging.LogRecord) -> bool:
        bar.clear()
        return True

    bar = tqdm(
        desc=printable(title),
        total=total,
        initial=done,
        unit=unit,
        unit_scale=not total or total >= 1000,
        leave=False,
        delay=0.5,
        miniters=0,
    )
    with bar, ExitStack() as filters:
        for handler in logging.getLogger("fedids").handlers:
            handler.addFilter(make_room)
            filters.callback(handler.removeFilter, make_room)
        yield advance
