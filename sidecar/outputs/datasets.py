"""fedids' datasets inside a running Suricata, as the shipped rules declare them."""

from collections.abc import Iterable, Set
from typing import NamedTuple

from fedids.sidecar.model.classes import ATTACK_FAMILIES
from fedids.sidecar.outputs.command_socket import CommandSocket, Reply

BLOCK = "block"
PURPOSES = (*ATTACK_FAMILIES, BLOCK)

_NO_SUCH_SET = "set not found or wrong type"
_BUSY = "data is busy, try again"


class Entry(NamedTuple):
    purpose: str  # A family, for a host that is only listed, or BLOCK.
    address: str


def command(suricata: CommandSocket, verb: str, entry: Entry) -> Reply:
    # Two sets for each purpose, because a set of type `ip` confuses 10.77.0.12 with a4d:c::.
    version, kind = (6, "ip") if ":" in entry.address else (4, "ipv4")
    name = f"fedids-{entry.purpose}-v{version}"
    return suricata.ask(f"dataset-{verb}", setname=name, settype=kind, datavalue=entry.address)


def exists(suricata: CommandSocket, purpose: str) -> bool:
    """Whether the datasets are there, which shows that the rules that declare them are loaded."""
    return all(command(suricata, "lookup", entry).message != _NO_SUCH_SET for entry in _each_set(purpose))


def clear(suricata: CommandSocket, purpose: str) -> None:
    for entry in _each_set(purpose):
        command(suricata, "clear", entry)


def remove(suricata: CommandSocket, entry: Entry) -> bool:
    """False if it must be tried again. Any other refusal means that the entry was not there."""
    return bool(command(suricata, "remove", entry).message != _BUSY)


def _each_set(purpose: str) -> Iterable[Entry]:
    return Entry(purpose, "0.0.0.0"), Entry(purpose, "::")


class Mirror:
    """What the datasets hold, as far as one connection has seen."""

    def __init__(self, suricata: CommandSocket) -> None:
        self.suricata = suricata
        self.loaded: set[str] = set()
        self.held: frozenset[Entry] = frozenset()
        self.inline: bool | None = None

    def match(self, wanted: Set[Entry]) -> int:
        """Make the datasets hold these entries and no others. Returns how many were refused."""
        for purpose in PURPOSES:
            if purpose not in self.loaded and exists(self.suricata, purpose):
                clear(self.suricata, purpose)  # Whatever a crash left behind.
                self.loaded.add(purpose)
        if self.inline is None and BLOCK in self.loaded:
            self.inline = self.suricata.is_inline()
        self.suricata.ask("uptime")  # So that a restart is noticed when there is nothing to change.
        missing = [entry for entry in wanted - self.held if entry.purpose in self.loaded]
        removed = {entry for entry in self.held - wanted if remove(self.suricata, entry)}
        added = {entry for entry in missing if command(self.suricata, "add", entry).ok}
        self.held = (self.held - removed) | added
        return len(missing) - len(added)
