"""The link's files in the state directory: its ledger, and the pardons that `fedids unblock` leaves.

Only the service writes the ledger. A pardon is an empty file named for the address, so it needs no
lock, whoever owns it, and waits there if the service is down.
"""

import os
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from fedids.sidecar.atomic import replacing
from fedids.sidecar.link.ledger import FORMAT, Ledger
from fedids.sidecar.service import stored

LEDGER = "link.json"
_PARDON = "unblock-"


def load_ledger(state_dir: Path) -> Ledger:
    """Raises InputError if the file is of a newer format, and ValueError if it is damaged."""
    path = state_dir / LEDGER
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return Ledger()
    ledger = stored.decode(content, Ledger, FORMAT, path)
    for entry in ledger.entries():
        ip_address(entry.address)
    return ledger


def save_ledger(state_dir: Path, content: bytes) -> None:
    with replacing(state_dir / LEDGER, 0o640) as file:
        file.write(content)


def leave_pardon(state_dir: Path, address: str) -> None:
    path = state_dir / f"{_PARDON}{address}"
    path.unlink(missing_ok=True)
    os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o644))  # Exclusive, so that root follows no symlink.


def waiting_pardons(state_dir: Path) -> dict[str, Path]:
    pardons = {}
    for path in state_dir.glob(f"{_PARDON}*"):
        with suppress(ValueError):
            pardons[str(ip_address(path.name.removeprefix(_PARDON)))] = path
    return pardons
