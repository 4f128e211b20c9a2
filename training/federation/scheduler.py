"""The coordinator's loop: when a training run begins, from which model, and what to do after a crash."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from fedids.training.federation import lineage, roster
from fedids.training.federation.connections import Connections
from fedids.training.federation.progress import Orders, read_orders
from fedids.training.federation.tracker import ProgressTracker
from fedids.training.learning.coordinator import Coordinator
from fedids.training.learning.fine_tuning import fine_tuning
from fedids.training.learning.history import History
from fedids.training.learning.prediction import Predictor
from fedids.training.learning.reference_set import reference_set_for
from fedids.training.learning.scheduling import Waiting, run_round
from fedids.training.learning.state import State

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.25


class Scheduler:
    def __init__(self, folder: Path, connections: Connections, every: float | None) -> None:
        self._folder, self._connections, self._every = folder, connections, every
        self._history = History(folder)
        self.state = self._history.resume() or self._first_state()
        # The sites train as this version does, whichever one saved the state.
        saved = self.state.settings
        self._defaults = fine_tuning(saved.architecture, saved.seed)
        self.state.settings = replace(self._defaults, rounds=saved.rounds, thresholds=saved.thresholds)
        self._coordinator = Coordinator(self.state, reference_set_for(self._defaults))
        self.tracker = ProgressTracker(folder, self.state)
        self._progress = self.tracker.progress
        if self._progress.active:
            log.info(f"Resuming training {self._progress.training} after round {self._progress.round}.")
            self._start_rounds()
        elif self._progress.round:
            self._send_candidate()

    def run(self, check: Callable[[], None]) -> None:
        while True:
            check()
            if not self.step():
                time.sleep(_IDLE_SECONDS)

    def step(self) -> bool:
        """Do what is due. Tells whether that was a round."""
        self._connections.follow(roster.load(self._folder).admitted)
        self.tracker.note_sites(self._connections.peers)
        self._apply_orders(read_orders(self._folder))
        had_round = self._progress.active and not self._coordinator.finished and self._try_round()
        if self._progress.active and self._coordinator.finished:
            self._progress.active = False
            log.info(f"Training {self._progress.training} is finished. The sites now test its model.")
            self._send_candidate()
        self.tracker.save()
        return had_round

    def _first_state(self) -> State:
        first = lineage.model_after(self._folder, 0)
        settings = fine_tuning(first.architecture, roster.load(self._folder).seed)
        return State.start(replace(settings, thresholds=first.info.thresholds), first.weights)

    def _apply_orders(self, orders: Orders) -> None:
        for name, removal in list(self.state.quarantined.items()):
            if orders.readmit.get(name) == removal.round:
                self._coordinator.readmit(name)
                self.state.save(self._history.state_file)
                log.info(f"{name} is readmitted.")
        progress = self._progress
        # A new training run withdraws the last model, and the verdicts on that decide where it starts from.
        if progress.active or progress.awaits_verdicts():
            return
        if orders.training > progress.training:
            self._begin(orders.rounds or self._defaults.rounds)
        elif self._every and time.time() >= progress.began + self._every:
            self._begin(self._defaults.rounds)

    def _begin(self, rounds: int) -> None:
        progress = self._progress
        progress.base_round = lineage.next_base(progress, self.state)
        progress.training, progress.active, progress.began = progress.training + 1, True, time.time()
        progress.rounds, progress.first_round = rounds, self.state.next_round
        log.info(f"Training {progress.training} begins.")
        if progress.base_round != progress.round:
            log.warning("Most sites refused the last model, so it starts from the one before.")
        self._start_rounds()

    def _start_rounds(self) -> None:
        """Also after a crash: until a training run's first round is saved, the state knows nothing of it."""
        progress, state = self._progress, self.state
        if state.next_round == progress.first_round:
            if progress.base_round != progress.round:
                state.weights = lineage.model_after(self._folder, progress.base_round).weights
                state.predictor = Predictor()
            state.settings = replace(state.settings, rounds=progress.rounds)
            self._coordinator.train_again()
        self.tracker.save()
        self._connections.announce(progress.training)

    def _send_candidate(self) -> None:
        self._connections.send_candidate(lineage.candidate_after(self._folder, self._progress.round))

    def _try_round(self) -> bool:
        began = time.monotonic()
        outcome = run_round(self._coordinator, self._connections, self._history)
        if isinstance(outcome, Waiting):
            self.tracker.note_waiting(outcome)
            return False
        for name, why in outcome.refused.items():
            self._connections.sit_out(name, f"its update was refused, because {why}")
        self.tracker.note_round(outcome, time.monotonic() - began)
        return True
