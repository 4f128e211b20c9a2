"""The coordinator's loop: when to train, with whom, and what to do after a crash."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from fedids.sidecar.base.text import counted
from fedids.training.federation import lineage, roster, wire
from fedids.training.federation.connections import Connections
from fedids.training.federation.journal import Journal
from fedids.training.federation.progress import Orders, read_orders
from fedids.training.learning.coordinator import Coordinator
from fedids.training.learning.fine_tuning import fine_tuning
from fedids.training.learning.history import History
from fedids.training.learning.prediction import Predictor
from fedids.training.learning.reference_set import reference_set_for
from fedids.training.learning.state import State

log = logging.getLogger(__name__)

READING_PATIENCE = 30 * 60  # Seconds that a training waits at its start for a site that reads its logs.
_IDLE_SECONDS = 0.25


class Scheduler:
    def __init__(self, folder: Path, connections: Connections, patience: float, every: float | None) -> None:
        self._folder, self._connections, self._patience, self._every = folder, connections, patience, every
        self._history = History(folder)
        self.state = self._history.resume() or self._first_state()
        # The sites train as this version does, whichever one saved the state.
        saved = self.state.settings
        self._usual = fine_tuning(saved.architecture, saved.seed)
        self.state.settings = replace(self._usual, rounds=saved.rounds, thresholds=saved.thresholds)
        self._coordinator = Coordinator(self.state, reference_set_for(self._usual))
        self.journal = Journal(folder, self.state)
        self._progress = self.journal.progress
        self._gathering_since: float | None = None
        if self._progress.active:
            log.info(f"Resuming training {self._progress.training} after round {self._progress.round}.")
            self._open()
        elif self._progress.round:
            self._offer()

    def run(self, check: Callable[[], None]) -> None:
        while True:
            check()
            if not self.step():
                time.sleep(_IDLE_SECONDS)

    def step(self) -> bool:
        """Do what is due. Tells whether that was a round."""
        self._connections.follow(roster.load(self._folder).admitted)
        self.journal.note_sites(self._connections.peers)
        self._obey(read_orders(self._folder))
        played = self._progress.active and not self._coordinator.finished and self._play()
        if self._progress.active and self._coordinator.finished:
            self._progress.active = False
            log.info(f"Training {self._progress.training} is finished. The sites now test its model.")
            self._offer()
        self.journal.save()
        return played

    def _first_state(self) -> State:
        first = lineage.model_after(self._folder, 0)
        settings = fine_tuning(first.architecture, roster.load(self._folder).seed)
        return State.start(replace(settings, thresholds=first.info.thresholds), first.weights)

    def _obey(self, orders: Orders) -> None:
        for name, removal in list(self.state.quarantined.items()):
            if orders.readmit.get(name) == removal.round:
                self._coordinator.readmit(name)
                self.state.save(self._history.state_file)
                log.info(f"{name} is readmitted.")
        progress = self._progress
        # A new training withdraws the last model, and the verdicts on that decide where it starts from.
        if progress.active or progress.awaits_verdicts():
            return
        if orders.training > progress.training:
            self._begin(orders.rounds or self._usual.rounds)
        elif self._every and time.time() >= progress.began + self._every:
            self._begin(self._usual.rounds)

    def _begin(self, rounds: int) -> None:
        progress = self._progress
        progress.base_round = lineage.next_base(progress, self.state)
        progress.training, progress.active, progress.began = progress.training + 1, True, time.time()
        progress.rounds, progress.first_round = rounds, self.state.next_round
        again = " Most sites refused the last model, so it starts from the one before."
        log.info(
            f"Training {progress.training} begins.{again if progress.base_round != progress.round else ''}"
        )
        self._open()

    def _open(self) -> None:
        """Also after a crash: until a training's first round is saved, the state knows nothing of it."""
        progress, state = self._progress, self.state
        if state.next_round == progress.first_round:
            if progress.base_round != progress.round:
                state.weights = lineage.model_after(self._folder, progress.base_round).weights
                state.predictor = Predictor()
            state.settings = replace(state.settings, rounds=progress.rounds)
            self._coordinator.train_again()
        self.journal.save()
        self._gathering_since = time.monotonic()
        self._connections.announce(progress.training)

    def _offer(self) -> None:
        model = lineage.model_after(self._folder, self._progress.round)
        self._connections.offer(wire.CandidateModel(model.architecture, model.weights, self._progress.round))

    def _play(self) -> bool:
        eligible = self._connections.peers.keys() - self.state.quarantined.keys()
        plan = self._coordinator.plan(self._connections.ready())
        quorum, missing = max((len(eligible) + 1) // 2, 1), eligible - set(plan.sites)
        if len(plan.sites) < quorum or self._is_gathering(missing):
            names = ", ".join(sorted(missing)) or "a first site to be approved"
            needed = f" (a round needs {counted(quorum, 'site')})" if len(plan.sites) < quorum else ""
            self.journal.note_waiting(names + needed)
            return False
        self._gathering_since = None
        self.journal.note_waiting("")
        began = time.monotonic()
        updates = self._connections.collect(plan)
        if len(updates) < quorum:
            return False
        finished = self._coordinator.finish(updates)
        self._history.record(self.state)
        for name, why in finished.refused.items():
            self._connections.rest(name, f"its update was refused, because {why}")
        self.journal.note_round(finished, time.monotonic() - began)
        return True

    def _is_gathering(self, missing: set[str]) -> bool:
        """Rounds are so quick that without this wait, the first sites would train without the others."""
        if self._gathering_since is None:
            return False
        waited = time.monotonic() - self._gathering_since
        limits = {"reading its logs": READING_PATIENCE, "without data": 0, "on another version": 0}
        return any(waited < limits.get(self._condition(name), self._patience) for name in missing)

    def _condition(self, name: str) -> str:
        status = self._connections.peers[name].status
        if not status:
            return "absent"
        is_current = status.training == self._progress.training or status.condition == "on another version"
        return status.condition if is_current else "idle"
