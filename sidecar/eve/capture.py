"""Turning a packet capture into an EVE log, with the installed Suricata."""

import logging
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.programs import SHIPPED, find_program

log = logging.getLogger(__name__)


@contextmanager
def capture_log(path: Path, name: str) -> Iterator[Path]:
    """Suricata's log of the capture, which lasts as long as the block. A running Suricata is untouched."""
    suricata = find_program("suricata")
    if suricata is None:
        raise InputError(
            f"{name} is a packet capture, and reading one needs Suricata, which is not installed. "
            "Install it (on Debian: apt-get install suricata), or give an eve.json"
        )
    with tempfile.TemporaryDirectory(prefix="fedids-") as scratch:
        folder = Path(scratch)
        log.info(f"Running Suricata on {name}")
        complaint = _run(suricata, path.absolute(), folder)
        eve = folder / "eve.json"
        if not eve.exists() or not eve.stat().st_size:
            raise InputError(f"{name}: Suricata found no flows: {_in_plain_words(complaint)}")
        if complaint:
            log.warning(f"{name}: Suricata may have read only a part: {complaint}")
        yield eve


def _in_plain_words(complaint: str) -> str:
    if "first packet" in complaint:
        return "it has no whole packet"
    return complaint or "it has no IP packets"


def _run(suricata: str, packets: Path, folder: Path) -> str:
    """Write eve.json into the folder, and return Suricata's first complaint, if any."""
    command = [
        *(suricata, "-c", str(SHIPPED / "capture.yaml"), "-r", str(packets), "-l", str(folder)),
        *("--runmode", "single", "--disable-detection"),
        *("-k", "none"),  # A capture made on the sender has wrong checksums: the card fills them in.
    ]
    complaint = ""
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace"
    ) as run:
        try:
            for line in run.stderr or ():
                complaint = complaint or line.strip().removeprefix("E: ")
                if "failed to initialize" in line:  # It would now sit idle for a minute.
                    return complaint
            run.wait()
        finally:
            run.kill()
    return complaint or (f"it ended with status {run.returncode}" if run.returncode else "")
