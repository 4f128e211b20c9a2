"""Keeping two commands from using one folder or file at once."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedids.sidecar.base.errors import Failure


@contextmanager
def locked(path: Path, if_busy: Failure | None = None) -> Iterator[None]:
    """Hold the lock of a folder or file that exists. Waits for it, unless there is an error to raise."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (fcntl.LOCK_NB if if_busy else 0))
        except BlockingIOError as error:
            raise if_busy or error from None
        yield
    finally:
        os.close(descriptor)
