"""Turning a packet capture into an EVE log, with the installed Suricata."""

import gzip
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedids.sidecar.errors import InputError
from fedids.sidecar.link.program import SHIPPED, find_program
from fedids.sidecar.terminal import say

# pcap in microseconds, in nanoseconds and as patched by Red Hat, then pcapng; in either byte order.
_MAGIC_NUMBERS = (0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34, 0x0A0D0D0A)
_MAGIC = {number.to_bytes(4, order) for number in _MAGIC_NUMBERS for order in ("big", "little")}
_GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)


def is_capture(path: Path) -> bool:
    """Whether this is a pcap or pcapng file, gzipped or not. A pipe is left unread, and is not one."""
    if not path.is_file():
        return False
    try:
        with gzip.open(path) if _is_gzip(path) else path.open("rb") as file:
            return file.read(4) in _MAGIC
    except _GZIP_ERRORS:
        return False


@contextmanager
def capture_log(path: Path) -> Iterator[Path]:
    """Suricata's log of the capture, which lasts as long as the block. A running Suricata is untouched."""
    suricata = find_program("suricata")
    if suricata is None:
        raise InputError(
            f"{path} is a packet capture, and reading one needs Suricata, which is not installed. "
            "Install it (on Debian: apt-get install suricata), or give an eve.json"
        )
    with tempfile.TemporaryDirectory(prefix="fedids-") as name:
        folder = Path(name)
        say(f"Running Suricata on {path}")
        packets = _unzip(path, folder / "capture") if _is_gzip(path) else path.resolve()
        complaint = _run(suricata, packets, folder)
        log = folder / "eve.json"
        if not log.exists() or not log.stat().st_size:
            raise InputError(f"{path}: Suricata found no flows: {complaint or 'it has no IP packets'}")
        if complaint:
            say(f"{path}: Suricata may have read only a part: {complaint}")
        yield log


def _is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def _unzip(path: Path, target: Path) -> Path:
    try:
        with gzip.open(path) as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy)
    except _GZIP_ERRORS as error:
        raise InputError(f"{path}: the gzip data is damaged: {error}") from error
    return target


def _run(suricata: str, packets: Path, folder: Path) -> str:
    """Write eve.json into the folder, and return Suricata's first complaint, if any."""
    done = subprocess.run(
        [
            *(suricata, "-c", str(SHIPPED / "capture.yaml"), "-r", str(packets), "-l", str(folder)),
            *("--runmode", "single", "--disable-detection"),
            *("-k", "none"),  # A capture made on the sender has wrong checksums: the card fills them in.
        ],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
    )
    complaint = done.stderr.partition("\n")[0]
    return complaint or (f"it ended with status {done.returncode}" if done.returncode else "")
