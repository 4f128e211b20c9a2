"""The thread that keeps Suricata's datasets in step with the incidents.

Detection only ever leaves incidents in a tray here, so a hung or absent Suricata cannot stall it.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from fedids.sidecar.detection.classes import ATTACK_FAMILIES
from fedids.sidecar.link import store
from fedids.sidecar.link.command_socket import CommandSocket
from fedids.sidecar.link.datasets import BLOCK, Entry, Mirror
from fedids.sidecar.link.ledger import Ledger, Policy, attacker_of
from fedids.sidecar.link.protected import Networks, is_protected, protected_networks
from fedids.sidecar.terminal import say

if TYPE_CHECKING:
    from fedids.sidecar.detection.incident import Incident

_TICK_SECONDS = 1
_ROUTES_SECONDS = 10
_STOP_SECONDS = 3


class Status(msgspec.Struct):
    connected: bool = False  # The socket answers, and the rules that the policy needs are loaded.
    listed: int = 0
    blocked: int = 0
    connections: int = 0
    errors: int = 0
    turned_away: int = 0


class Link:
    def __init__(self, socket: Path, state_dir: Path, policy: Policy) -> None:
        self.policy = policy
        self.status = Status()
        self._socket, self._state_dir = socket, state_dir
        self._ledger = _load(state_dir)
        self._saved = msgspec.json.encode(self._ledger)
        self._mirror: Mirror | None = None
        self._protected: Networks | None = None
        self._protected_due = 0.0
        self._last_said: dict[str, str] = {}
        self._tray: dict[str, Incident] = {}
        self._tray_lock = threading.Lock()
        self._wake = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name="suricata-link", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Empty the datasets, since nobody would be left to expire them. The next start refills them."""
        self._stopping = True
        self._wake.set()
        self._thread.join(_STOP_SECONDS)

    def offer(self, incidents: Iterable[Incident]) -> None:
        if latest := {incident.id: incident for incident in incidents}:
            with self._tray_lock:
                self._tray.update(latest)
            self._wake.set()

    def blocks(self, incident: Incident) -> bool:
        """Whether Suricata is known to be dropping this attacker's packets now."""
        mirror, address = self._mirror, attacker_of(incident)
        return bool(mirror and mirror.inline and address and Entry(BLOCK, address) in mirror.held)

    def _work(self) -> None:
        while not self._stopping:
            self._wake.clear()
            self._update_ledger()
            self._update_suricata()
            self._wake.wait(_TICK_SECONDS)
        self._update_ledger()
        if self._mirror:
            with suppress(OSError):
                self._mirror.match(set())
        self._disconnect()

    def _update_ledger(self) -> None:
        with self._tray_lock:
            incidents, self._tray = self._tray, {}
        ledger, policy, now = self._ledger, self.policy, time.time()
        blocked_before = set(ledger.blocks)
        pardons = self._read_pardons()
        ledger.expire(policy, now, self._is_protected)
        for incident in incidents.values():
            listed = ledger.list_attacker(incident, policy, now)
            blocked = ledger.block_attacker(incident, policy, now, self._is_protected)
            self.status.turned_away += not (listed and blocked)
        for address in blocked_before - ledger.blocks.keys():
            say(f"The block on {address} has ended")
        for address in ledger.blocks.keys() - blocked_before:
            say(f"Blocking {address} for {policy.block_seconds:g} s. To undo: fedids unblock {address}")
        self._save(pardons)

    def _read_pardons(self) -> list[Path]:
        pardons = []
        with suppress(OSError):  # The next tick tries again.
            for address, path in store.waiting_pardons(self._state_dir).items():
                self._ledger.pardon(address, path.lstat().st_mtime)
                pardons.append(path)
        return pardons

    def _save(self, pardons: list[Path]) -> None:
        content = msgspec.json.encode(self._ledger)
        try:
            if content != self._saved:
                store.save_ledger(self._state_dir, content)
                self._saved = content
            for path in pardons:
                path.unlink(missing_ok=True)
            self._say_once("disk", "")
        except OSError as error:
            self.status.errors += 1
            self._say_once("disk", f"Cannot save {self._state_dir / store.LEDGER}: {error.strerror}")

    def _is_protected(self, address: str) -> bool:
        if time.monotonic() >= self._protected_due:
            self._protected_due = time.monotonic() + _ROUTES_SECONDS
            try:
                self._protected = protected_networks()
                self._say_once("routes", "")
            except OSError as error:
                self._protected = None
                self._say_once("routes", f"Blocking nobody: cannot learn this host's own addresses: {error}")
        return self._protected is None or is_protected(address, self._protected)

    def _update_suricata(self) -> None:
        try:
            if self._mirror is None:
                self._mirror = Mirror(CommandSocket(self._socket))
                self.status.connections += 1
            self.status.errors += self._mirror.match(self._ledger.entries())
        except OSError as error:
            self.status.errors += 1
            self._disconnect()
            reason = error.strerror or error
            self._say_once("socket", f"Cannot reach Suricata at {self._socket}: {reason}. Will keep trying")
        else:
            self._report(self._mirror)

    def _report(self, mirror: Mirror) -> None:
        self.status.blocked = sum(entry.purpose == BLOCK for entry in mirror.held)
        self.status.listed = len(mirror.held) - self.status.blocked
        needed = {*ATTACK_FAMILIES, BLOCK} if self.policy.block else {*ATTACK_FAMILIES}
        self.status.connected = needed <= mirror.loaded
        if not self.status.connected:
            self._say_once("socket", "Suricata has not loaded fedids' rules; run `fedids doctor`")
        elif self.policy.block and mirror.inline is False:
            self._say_once("socket", "Suricata is not inline, so it cannot drop a blocked host's packets")
        else:
            self._say_once("socket", f"Connected to Suricata at {self._socket}")

    def _disconnect(self) -> None:
        if self._mirror:
            self._mirror.suricata.close()
        self._mirror = None
        self.status.connected, self.status.listed, self.status.blocked = False, 0, 0

    def _say_once(self, topic: str, message: str) -> None:
        if message and message != self._last_said.get(topic):
            say(message)
        self._last_said[topic] = message


def _load(state_dir: Path) -> Ledger:
    try:
        return store.load_ledger(state_dir)
    except ValueError as error:
        say(f"{state_dir / store.LEDGER} is damaged ({error}); starting with nobody listed or blocked")
        return Ledger()
