"""The installed `suricata` program, and the files that fedids ships for it."""

import shutil
from importlib.resources import files
from pathlib import Path

SHIPPED = Path(str(files("fedids.suricata")))


def find_program(name: str) -> str | None:
    """An ordinary user's PATH often lacks the sbin folders, where Suricata and `ip` may be."""
    return shutil.which(name) or shutil.which(name, path="/usr/local/sbin:/usr/sbin:/sbin")
