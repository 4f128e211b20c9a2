"""The ban list's file, and the unblock requests that `fedids unblock` leaves beside it.

Only the service writes the ban list. A request is an empty file named for the address, so it needs no
lock, whoever owns it, and waits there if the service is down.
"""

import os
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from fedids.sidecar.base.stored import Format
from fedids.sidecar.outputs.ban_list import BanList

BAN_LIST_FILE = "link.json"
_REQUEST = "unblock-"
_FORMAT = Format(BanList, "remove it, and the blocks in it end")


def load_ban_list(state_dir: Path) -> BanList:
    """Raises Damaged or TooNew."""
    return _FORMAT.load(state_dir / BAN_LIST_FILE) or BanList()


def save_ban_list(state_dir: Path, ban_list: BanList) -> None:
    _FORMAT.save(state_dir / BAN_LIST_FILE, ban_list)


def request_unblock(state_dir: Path, address: str) -> None:
    path = state_dir / f"{_REQUEST}{address}"
    path.unlink(missing_ok=True)
    os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o644))  # Exclusive, so that root follows no symlink.


def unblock_requests(state_dir: Path) -> dict[str, Path]:
    requests = {}
    for path in state_dir.glob(f"{_REQUEST}*"):
        with suppress(ValueError):
            requests[str(ip_address(path.name.removeprefix(_REQUEST)))] = path
    return requests
