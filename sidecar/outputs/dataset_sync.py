"""The thread that keeps Suricata's datasets in step with the incidents.

Detection only ever leaves incidents in a tray here, so a hung or absent Suricata cannot stall it.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge

from fedids.sidecar.base.stored import Damaged
from fedids.sidecar.model.classes import ATTACK_FAMILIES
from fedids.sidecar.outputs import ban_files
from fedids.sidecar.outputs.ban_list import BanList, Policy, attacker_of
from fedids.sidecar.outputs.command_socket import CommandSocket
from fedids.sidecar.outputs.datasets import BLOCK, Entry, Mirror
from fedids.sidecar.outputs.output import Output
from fedids.sidecar.outputs.protected import Networks, is_protected, protected_networks

if TYPE_CHECKING:
    from fedids.sidecar.detect.incident import Incident

log = logging.getLogger(__name__)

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


class DatasetSync(Output):
    def __init__(self, socket: Path, state_dir: Path, policy: Policy) -> None:
        self.policy = policy
        self.status = Status()
        self._socket, self._state_dir = socket, state_dir
        self._ban_list = _load(state_dir)
        self._saved = msgspec.json.encode(self._ban_list)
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

    def reload(self, policy: Policy) -> None:
        self.policy = policy

    def report(self, incidents: Sequence[Incident]) -> None:
        self.refresh(incidents)

    def refresh(self, incidents: Sequence[Incident]) -> None:
        if latest := {incident.id: incident for incident in incidents}:
            with self._tray_lock:
                self._tray.update(latest)
            self._wake.set()

    def blocks(self, incident: Incident) -> bool:
        """Whether Suricata is known to be dropping this attacker's packets now."""
        mirror, address = self._mirror, attacker_of(incident)
        return bool(mirror and mirror.inline and address and Entry(BLOCK, address) in mirror.held)

    def metrics(self) -> Iterable[Metric]:
        status = self.status
        for family, name, about, value in (
            (Gauge, "connected", "1 while Suricata's socket answers and has our rules.", status.connected),
            (Gauge, "listed_hosts", "Attackers that Suricata is alerting on.", status.listed),
            (Gauge, "blocked_hosts", "Attackers that Suricata is told to drop.", status.blocked),
            (Counter, "connections", "Connections made to Suricata's socket.", status.connections),
            (Counter, "errors", "Failed connections and commands.", status.errors),
            (Counter, "turned_away", "Attackers not listed because a dataset was full.", status.turned_away),
        ):
            yield family(f"fedids_suricata_{name}", about, value)

    def _work(self) -> None:
        while not self._stopping:
            self._wake.clear()
            self._update_ban_list()
            self._update_suricata()
            self._wake.wait(_TICK_SECONDS)
        self._update_ban_list()
        if self._mirror:
            with suppress(OSError):
                self._mirror.match(set())
        self._disconnect()

    def _update_ban_list(self) -> None:
        with self._tray_lock:
            incidents, self._tray = self._tray, {}
        ban_list, policy, now = self._ban_list, self.policy, time.time()
        blocked_before = set(ban_list.blocks)
        requests = self._read_requests()
        ban_list.expire(policy, now, self._is_protected)
        for incident in incidents.values():
            listed = ban_list.list_attacker(incident, policy, now)
            blocked = ban_list.block_attacker(incident, policy, now, self._is_protected)
            self.status.turned_away += not (listed and blocked)
        for address in blocked_before - ban_list.blocks.keys():
            log.info(f"The block on {address} has ended")
        for address in ban_list.blocks.keys() - blocked_before:
            log.warning(
                f"Blocking {address} for {policy.block_seconds:g} s. To undo: fedids unblock {address}"
            )
        self._save(requests)

    def _read_requests(self) -> list[Path]:
        requests = []
        with suppress(OSError):  # The next tick tries again.
            for address, path in ban_files.unblock_requests(self._state_dir).items():
                self._ban_list.unblock(address, path.lstat().st_mtime)
                requests.append(path)
        return requests

    def _save(self, requests: list[Path]) -> None:
        content = msgspec.json.encode(self._ban_list)
        try:
            if content != self._saved:
                ban_files.save_ban_list(self._state_dir, self._ban_list)
                self._saved = content
            for path in requests:
                path.unlink(missing_ok=True)
            self._log_once("disk", "")
        except OSError as error:
            self.status.errors += 1
            self._log_once(
                "disk", f"Cannot save {self._state_dir / ban_files.BAN_LIST_FILE}: {error.strerror}"
            )

    def _is_protected(self, address: str) -> bool:
        if time.monotonic() >= self._protected_due:
            self._protected_due = time.monotonic() + _ROUTES_SECONDS
            try:
                self._protected = protected_networks()
                self._log_once("routes", "")
            except OSError as error:
                self._protected = None
                self._log_once("routes", f"Blocking nobody: cannot learn this host's own addresses: {error}")
        return self._protected is None or is_protected(address, self._protected)

    def _update_suricata(self) -> None:
        try:
            if self._mirror is None:
                self._mirror = Mirror(CommandSocket(self._socket))
                self.status.connections += 1
            self.status.errors += self._mirror.match(self._ban_list.entries())
        except OSError as error:
            self.status.errors += 1
            self._disconnect()
            reason = error.strerror or error
            self._log_once("socket", f"Cannot reach Suricata at {self._socket}: {reason}. Will keep trying")
        else:
            self._update_status(self._mirror)

    def _update_status(self, mirror: Mirror) -> None:
        self.status.blocked = sum(entry.purpose == BLOCK for entry in mirror.held)
        self.status.listed = len(mirror.held) - self.status.blocked
        needed = {*ATTACK_FAMILIES, BLOCK} if self.policy.block else {*ATTACK_FAMILIES}
        self.status.connected = needed <= mirror.loaded
        if not self.status.connected:
            self._log_once("socket", "Suricata has not loaded fedids' rules; run `fedids doctor`")
        elif self.policy.block and mirror.inline is False:
            self._log_once("socket", "Suricata is not inline, so it cannot drop a blocked host's packets")
        else:
            self._log_once("socket", f"Connected to Suricata at {self._socket}", logging.INFO)

    def _disconnect(self) -> None:
        if self._mirror:
            self._mirror.suricata.close()
        self._mirror = None
        self.status.connected, self.status.listed, self.status.blocked = False, 0, 0

    def _log_once(self, topic: str, message: str, level: int = logging.ERROR) -> None:
        if message and message != self._last_said.get(topic):
            log.log(level, message)
        self._last_said[topic] = message


def _load(state_dir: Path) -> BanList:
    try:
        return ban_files.load_ban_list(state_dir)
    except Damaged as error:
        log.warning(f"{error.problem}; starting with nobody listed or blocked")
        return BanList()
