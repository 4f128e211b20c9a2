"""Handing back to the kernel memory that the program has finished with."""

import ctypes
from contextlib import suppress

_LIBC = ctypes.CDLL(None)


def release_heap() -> None:
    """glibc keeps what the start and large batches have freed. Other C libraries lack the call."""
    with suppress(AttributeError):
        _LIBC.malloc_trim(0)
