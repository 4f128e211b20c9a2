"""Handing back to the kernel memory that the program has finished with."""

import ctypes
import mmap
from contextlib import suppress
from pathlib import Path

_LIBC = ctypes.CDLL(None)


def release_heap() -> None:
    """glibc keeps what the start and large batches have freed. Other C libraries lack the call."""
    with suppress(AttributeError):
        _LIBC.malloc_trim(0)


def release_startup_code() -> None:
    """Unmap the libraries' code, most of which ran only to import them or to load a model.

    The pages stay in the kernel's file cache, and those still needed are mapped again on first use.
    """
    with suppress(OSError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, permissions, *_, name = line.split()
            if permissions == b"r-xp" and b".so" in name:
                start, end = (int(address, 16) for address in span.split(b"-"))
                _LIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
