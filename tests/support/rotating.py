"""A log written as Suricata writes it, and rotated as logrotate rotates it."""

import bz2
import gzip
import lzma
import os
import shutil
import sys
import time

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSORS = {
    ".gz": lambda data: gzip.compress(data, 1),
    ".xz": lambda data: lzma.compress(data, preset=0),
    ".zst": zstd.compress,
    ".bz2": lambda data: bz2.compress(data, 1),
}


def _touch(file):
    """Tests rotate faster than the kernel's file clock ticks."""
    os.utime(file, ns=(time.time_ns(),) * 2)


class RotatingLog:
    def __init__(self, path, olddir=None):
        self.path, self.olddir = path, olddir or path.parent
        self._descriptor = None
        self._append = True

    def write(self, data):
        if self._descriptor is None:
            self._descriptor = os.open(
                self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND * self._append, 0o644
            )
        os.write(self._descriptor, data)
        _touch(self._descriptor)

    def hang_up(self):
        """The file is opened again, by name, at the next write."""
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor, self._append = None, True

    def without_append(self):
        """As with `append: no`: after a truncation, writing goes on at the old offset."""
        self._append = False
        return self

    def rotated(self, number, suffix=""):
        return self.olddir / f"{self.path.name}.{number}{suffix}"

    def rename(self):
        if self.path.exists():
            self._shift()
            self.path.rename(self.rotated(1))

    def copy(self):
        if self.path.exists():
            self._shift()
            _touch(shutil.copyfile(self.path, self.rotated(1)))

    def truncate(self):
        if self.path.exists():
            os.truncate(self.path, 0)

    def copytruncate(self):
        self.copy()
        self.truncate()

    def compress(self, suffix=".gz"):
        plain = self.rotated(1)
        if plain.exists():
            self.rotated(1, suffix).write_bytes(COMPRESSORS[suffix](plain.read_bytes()))
            shutil.copystat(plain, self.rotated(1, suffix))
            plain.unlink()

    def _shift(self):
        self.olddir.mkdir(exist_ok=True)
        for number in range(len(list(self.olddir.glob(f"{self.path.name}.*"))), 0, -1):
            for suffix in ("", *COMPRESSORS):
                if self.rotated(number, suffix).exists():
                    self.rotated(number, suffix).rename(self.rotated(number + 1, suffix))
