"""From the service's saved state in released formats to the next format. Nothing here ever changes."""

from pathlib import Path

import msgspec

from fedids.sidecar.base.arrays import as_array
from fedids.sidecar.base.stored import Document
from fedids.sidecar.detect.released import incidents_to_2

# Format 1 numbered the arrays of each table. These are its windows, and the sums in each after the count.
_WINDOWS_1 = {
    "target": {"1s": "", "1m": "", "1h": "failed login_refused"},
    "alike": {"4h": "odd_bytes odd_bytes_squared"},
    "pair": {"10m": "new_target new_failed new_high"},
    "sweep": {"1m": "new_target", "4h": "new_target new_failed size size_squared"},
    "source": {"10m": "new_target new_pair failed"},
    "dest": {"10s": "new_pair failed", "10m": "new_pair new_target failed reply size size_squared"},
}


def checkpoint_to_2(old: Document) -> Document:
    incidents = msgspec.msgpack.decode(old["arrays"]["incidents"].tobytes())
    return position_to_2(old) | {"arrays": {"incidents": as_array(incidents_to_2(incidents))}}


def windows_to_2(old: Document) -> Document:
    numbered = old["arrays"]
    named = {name: numbered[name] for name in ("recent", "newest")}
    for table, windows in _WINDOWS_1.items():
        for number, name in enumerate(("tags", "priority", "newest")):
            named[f"{table}.{name}"] = numbered[f"{table}_{number}"]
        for number, (window, columns) in enumerate(windows.items(), 3):
            for column, sums in zip(
                ("flows", *columns.split()), numbered[f"{table}_{number}"].T, strict=True
            ):
                named[f"{table}.{window}.{column}"] = sums
    return position_to_2(old) | {"arrays": {f"flows/{name}": array for name, array in named.items()}}


def position_to_2(old: Document) -> Document:
    # The last file to be found was the one being written.
    positions = [*old["places"][:-1], *(last | {"pending": True} for last in old["places"][-1:])]
    folders = {str(Path(old["pattern"]).parent): positions}
    logs = {"patterns": [old["pattern"]], "folders": folders, "looked_at": 0}
    return {
        "position": {"serial": old["serial"], "logs": logs, "transactions": old["refused_logins"]},
        "arrays": {},
    }
