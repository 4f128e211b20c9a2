"""The thread that keeps Suricata's datasets in step with the incidents.

Detection only ever leaves incidents in a queue here, so a hung or absent Suricata cannot stall it.
"""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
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
from fedids.sidecar.outputs.datasets import BLOCK, NO_BLOCK_RULES, NOT_INLINE, Datasets, Entry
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
        self.reload(policy)
        self.status = Status()
        self._socket, self._state_dir = socket, state_dir
        self._ban_list = self._load()
        self._saved = b""  # So the first turn replaces a damaged file.
        self._datasets: Datasets | None = None
        self._announced: dict[str, bool] = {}  # By address: whether the block was said to be in force.
        self._protected: Networks | None = None
        self._protected_due = 0.0
        self._last_logged: dict[str, str] = {}
        self._queue: dict[str, Incident] = {}
        self._queue_lock = threading.Lock()
        self._wake = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name="dataset-sync", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Empty the datasets, since nobody would be left to expire them. The next start refills them."""
        self._stopping = True
        self._wake.set()
        self._thread.join(_STOP_SECONDS)

    def reload(self, policy: Policy) -> None:
        self._policy_time = time.time()  # First, so that the thread never pairs a policy with an older time.
        self._policy = policy

    def report(self, incidents: Sequence[Incident]) -> None:
        self.refresh(incidents)

    def refresh(self, incidents: Sequence[Incident]) -> None:
        if latest := {incident.id: incident for incident in incidents}:
            with self._queue_lock:
                self._queue.update(latest)
            self._wake.set()

    def blocks(self, incident: Incident) -> bool:
        """Whether Suricata is known to be dropping this attacker's packets now."""
        datasets, address = self._datasets, attacker_of(incident)
        return bool(datasets and address and datasets.acts_on(Entry(BLOCK, address)))

    def metrics(self) -> Iterable[Metric]:
        status = self.status
        for family, name, about, value in (
            (Gauge, "connected", "1 while Suricata's socket answers and has our rules.", status.connected),
            (Gauge, "listed_hosts", "Attackers that Suricata is alerting on.", status.listed),
            (Gauge, "blocked_hosts", "Attackers whose packets Suricata is dropping.", status.blocked),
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
            self._announce_blocks()
            self._wake.wait(_TICK_SECONDS)
        self._update_ban_list()
        if self._datasets:
            with suppress(OSError):
                self._datasets.match(set())
        self._disconnect()

    def _update_ban_list(self) -> None:
        with self._queue_lock:
            incidents, self._queue = self._queue, {}
        ban_list, now = self._ban_list, time.time()
        policy = self._policy
        ban_list.note_policy(policy, min(self._policy_time, now))
        requests = self._read_requests()
        ban_list.expire(policy, now, self._is_protected)
        for incident in incidents.values():
            listed = ban_list.list_attacker(incident, policy, now)
            blocked = ban_list.block_attacker(incident, policy, now, self._is_protected)
            self.status.turned_away += not (listed and blocked)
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
            if self._datasets is None:
                self._datasets = self._connect()
            self.status.errors += self._datasets.match(self._ban_list.entries())
        except OSError as error:
            self.status.errors += 1
            self._disconnect()
            reason = error.strerror or error
            self._log_once("socket", f"Cannot reach Suricata at {self._socket}: {reason}. Will keep trying")
        else:
            self._update_status(self._datasets)

    def _connect(self) -> Datasets:
        with ExitStack() as on_error:
            datasets = Datasets(on_error.enter_context(closing(CommandSocket(self._socket))))
            on_error.pop_all()
        self.status.connections += 1
        return datasets

    def _update_status(self, datasets: Datasets) -> None:
        purposes = [entry.purpose for entry in datasets.held if datasets.acts_on(entry)]
        self.status.blocked = purposes.count(BLOCK)
        self.status.listed = len(purposes) - self.status.blocked
        needed = {*ATTACK_FAMILIES, BLOCK} if self._policy.block else {*ATTACK_FAMILIES}
        self.status.connected = needed <= datasets.loaded
        if not self.status.connected:
            self._log_once(
                "socket",
                "Suricata has not loaded fedids's rules. Unless it is reloading, run `fedids doctor`",
            )
        elif self._policy.block and not datasets.inline:
            self._log_once("socket", f"{NOT_INLINE}, so it cannot drop an attacker's packets")
        else:
            self._log_once("socket", f"Connected to Suricata at {self._socket}", logging.INFO)

    def _announce_blocks(self) -> None:
        """A host is called blocked only once Suricata drops its packets."""
        blocks, datasets = self._ban_list.blocks, self._datasets
        for address in self._announced.keys() - blocks.keys():
            if self._announced.pop(address):
                log.info(f"The block on {address} has ended")
        for address, block in blocks.items():
            if datasets and datasets.acts_on(Entry(BLOCK, address)):
                if not self._announced.get(address):
                    seconds = math.ceil(block.until - time.time())
                    log.warning(f"Blocking {address} for {seconds} s. To undo: fedids unblock {address}")
                self._announced[address] = True
            elif address not in self._announced:
                log.warning(f"Cannot block {address}: {self._why_not_blocked()}")
                self._announced[address] = False

    def _why_not_blocked(self) -> str:
        if self._datasets is None:
            return "Suricata does not answer"
        if not self._datasets.inline:
            return NOT_INLINE
        return "Suricata refused the entry" if BLOCK in self._datasets.loaded else NO_BLOCK_RULES

    def _disconnect(self) -> None:
        if self._datasets:
            self._datasets.suricata.close()
        self._datasets = None
        self.status.connected, self.status.listed, self.status.blocked = False, 0, 0

    def _load(self) -> BanList:
        try:
            return ban_files.load_ban_list(self._state_dir)
        except Damaged as error:
            self.status.errors += 1
            log.error(f"{error.problem}; starting with nobody listed or blocked")
            return BanList()

    def _log_once(self, topic: str, message: str, level: int = logging.ERROR) -> None:
        if message and message != self._last_logged.get(topic):
            log.log(level, message)
        self._last_logged[topic] = message
