"""Getting each alert into the alert file exactly once, across crashes and full disks.

The order is: outbox, checkpoint, alert file, receipt, remove the outbox. A crash before the checkpoint leaves
an outbox with the wrong serial, which is dropped, because reading again finds those alerts again. After the
checkpoint they can never be found again, and the outbox holds them until they are seen in the alert file.
The checkpoint has a copy of them, for when the outbox is damaged, or is gone without a receipt.
"""

import logging
import os
import stat
import zlib
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from fedids.sidecar.base.stored import Damaged, Format, TooNew
from fedids.sidecar.eve import rotation
from fedids.sidecar.eve.log_file import LogFile

log = logging.getLogger(__name__)

FILE = "outbox.json"
_RECEIPT = "delivered"  # The serial of the last outbox that reached the alert file.
_SLACK = 1 << 16  # Room for lines that something else appended to the alert file.


class _Saved(msgspec.Struct):
    serial: str
    lines: list[str]
    checksum: int | None = None

    def __post_init__(self) -> None:
        actual = zlib.crc32("".join([self.serial, *self.lines]).encode())
        if self.checksum not in (None, actual):
            raise ValueError("its checksum has changed")
        self.checksum = actual


_FORMAT = Format(_Saved)


class Outbox:
    def __init__(self, state_dir: Path, serial: str | None, copy: list[str] | None = None) -> None:
        """`serial` and `copy` are the checkpoint's, if it has them."""
        self._path, self._receipt = state_dir / FILE, state_dir / _RECEIPT
        self._serial = serial or ""
        self.loss = ""  # Why alerts may be lost.
        self.lines = [line.encode() for line in self._owed(serial, copy)]
        self._maybe_written = bool(self.lines)

    def _owed(self, serial: str | None, copy: list[str] | None) -> list[str]:
        try:
            saved = _FORMAT.load(self._path)
        except (Damaged, TooNew) as error:
            # Beside a checkpoint that we can read, a newer format is damage.
            if isinstance(error, TooNew) and not serial:
                raise
            if copy is None:
                self.loss = f"{self._path} is damaged; the alerts in it may be lost"
            else:
                log.warning(f"{self._path} is damaged; using the checkpoint's copy of its alerts")
            return copy or []
        if not saved and copy and not self._has_receipt():
            log.warning(f"{self._path} is missing; using the checkpoint's copy of its alerts")
            return copy
        # Without a checkpoint, nothing is read again.
        return saved.lines if saved and serial in (saved.serial, None) else []

    def _has_receipt(self) -> bool:
        with suppress(OSError):
            return self._receipt.read_bytes() == self._serial.encode()
        return False

    def prepare(self, serial: str, lines: list[bytes]) -> None:
        """Store lines that are owed once the checkpoint with this serial is saved."""
        _FORMAT.save(self._path, _Saved(serial, [line.decode() for line in lines]))
        self._serial = serial

    def deliver(self, alerts: Path) -> None:
        """Append what is owed. After an OSError, call it again."""
        owed = bool(self.lines)
        if self._maybe_written and owed:
            written = _newest_lines(alerts, sum(map(len, self.lines)) + _SLACK)
            self.lines = [line for line in self.lines if line not in written]
        self._maybe_written = True
        _append(alerts, b"".join(self.lines))
        self.lines, self._maybe_written = [], False
        with suppress(OSError):  # One that stays is checked against the alert file at the next start.
            if owed:
                self._receipt.unlink(missing_ok=True)  # A run by hand may have left it as root's.
                with self._receipt.open("x") as receipt:
                    receipt.write(self._serial)
            self._path.unlink()


def _append(alerts: Path, lines: bytes) -> None:
    """Opened afresh each time, so the file can be rotated without a signal."""
    alerts.parent.mkdir(parents=True, exist_ok=True)
    with alerts.open("ab") as file:
        if not lines or not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            file.write(lines)
            return
        with closing(LogFile(alerts)) as written:
            _, cut_off = written.unfinished_line()
        file.write(lines[len(cut_off) :] if lines.startswith(cut_off) else b"\n" + lines)
        file.flush()
        os.fsync(file.fileno())


def _newest_lines(alerts: Path, size: int) -> set[bytes]:
    """The last lines of the alert file and of the one before it."""
    lines = set()
    for path in [*rotation.files(alerts, rotation.FileKind.ROTATED)[-1:], *rotation.matching(alerts)]:
        with suppress(OSError), closing(LogFile(path)) as file:
            lines.update(file.tail(size)[1].splitlines(keepends=True))
    return lines
