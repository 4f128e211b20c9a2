"""The coordinator's part of a round. It knows nothing of networks, files or clocks."""

from collections.abc import Iterable, Mapping

import numpy as np

from fedids.sidecar.features.schema import Matrix
from fedids.training.learning import detector
from fedids.training.learning.aggregation import Shares, aggregate, clip, too_few
from fedids.training.learning.detector import REFERENCE, Suspicion
from fedids.training.learning.local import Plan, Site, Update, reference_update
from fedids.training.learning.network import Weights, random_stream
from fedids.training.learning.prediction import WINDOW, Predictor
from fedids.training.learning.scheduler import Member, capped
from fedids.training.learning.scores import Scores, score, stacked_verdicts
from fedids.training.learning.state import Part, Removal, Round, State
from fedids.training.rows import Rows

KEPT_ROUNDS = 1000
MAX_CHANGE = 1e4  # Of one weight in one round; far beyond any training.
_PROBES = 256  # Trusted rows on which each update is tried.
_PAPER_START = 50


class Coordinator:
    """Call `plan`, have the sites `train`, and hand their updates to `finish`, until `finished`."""

    def __init__(self, state: State, trusted: Rows) -> None:
        self.state = state
        self.trusted = Site.trusted(trusted, state.settings.architecture)
        probes = self.trusted.cumulative.searchsorted((np.arange(_PROBES) + 0.5) / _PROBES)
        self._probe_inputs, self._probe_labels = self.trusted.inputs[probes], self.trusted.labels[probes]

    @property
    def finished(self) -> bool:
        return self.state.step >= self.state.goal

    def train_again(self) -> None:
        """Begin another training, from the model that the last one ended with."""
        self.state.goal = self.state.step + self.state.settings.rounds

    def readmit(self, site: str) -> None:
        """Let a quarantined site back in, as a newcomer with a clean record."""
        del self.state.quarantined[site]
        self.state.signals[site] = []

    def plan(self, available: Iterable[str]) -> Plan:
        """The next round. This changes nothing, so a round that fails can be planned again."""
        state, settings = self.state, self.state.settings
        sites = tuple(sorted(set(available) - set(state.quarantined)))
        return Plan(settings.architecture, settings.recipe, settings.seed, state.step, state.weights, sites)

    def finish(self, updates: Mapping[str, Update]) -> Round:
        """End the round with whatever updates came. Without a usable one, the model and step stay."""
        state, number = self.state, self.state.next_round
        refused = {name: why for name in sorted(updates) if (why := self._fault(name, updates[name]))}
        usable = {name: updates[name] for name in sorted(updates) if name not in refused}
        parts, accused = self._advance(usable) if usable else ({}, {})
        removals = self._remove(accused, number)
        shortage = too_few(state.settings.aggregator, len(usable), state.settings.trim)
        notes = [f"{shortage}, so this round used fedavg"] if shortage and usable else []
        notes += [
            f"{name} stays, because only a minority is ever removed, although {suspicion.reason}"
            for name, suspicion in accused.items()
            if name not in state.quarantined
        ]
        scores = self._try(state.weights[None])[0]
        finished = Round(number, state.step, parts, scores, removals, refused, tuple(notes))
        state.rounds = [*state.rounds, finished][-KEPT_ROUNDS:]
        return finished

    def _fault(self, name: str, update: Update) -> str | None:
        if name in self.state.quarantined:
            return "the site is quarantined"
        if update.delta.shape != self.state.weights.shape:
            return f"it has {update.delta.size} weights, not {self.state.weights.size}"
        if not np.abs(update.delta).max() <= MAX_CHANGE:
            return "it has weights that are huge or not numbers"
        return None if 0 < update.rows < 2**53 else "its row count is impossible"

    def _try(self, stack: Matrix) -> list[Scores]:
        by_model = stacked_verdicts(self.state.settings.architecture, stack, self._probe_inputs)
        return [score(self._probe_labels, verdicts) for verdicts in by_model]

    def _advance(self, updates: dict[str, Update]) -> tuple[dict[str, Part], dict[str, Suspicion]]:
        """Apply the updates. Gives each site's part, and the sites that the detector accuses."""
        state, settings = self.state, self.state.settings
        reference = reference_update(self.plan(updates), self.trusted)
        matrix = np.array([update.delta for update in updates.values()], np.float32)
        before, *tried = self._try(np.vstack([state.weights, state.weights + matrix]))
        after = dict(zip(updates, tried, strict=True))
        shares = self._shares(updates, after)
        method = (
            "fedavg" if too_few(settings.aggregator, len(updates), settings.trim) else settings.aggregator
        )
        change = aggregate(
            method, clip(matrix) if settings.clip else matrix, shares, reference, settings.trim
        )
        deltas = dict(zip(updates, matrix, strict=True)) | {REFERENCE: reference}
        suspicions = self._inspect(deltas, change, before, after)
        state.weights, state.step = state.weights + change, state.step + 1
        parts = {
            name: Part(update.rows, float(share), after[name].family_macro_f1, suspicions[name].level)
            for (name, update), share in zip(updates.items(), shares, strict=True)
        }
        return parts, {name: suspicion for name, suspicion in suspicions.items() if suspicion.reason}

    def _shares(self, updates: dict[str, Update], after: dict[str, Scores]) -> Shares:
        state = self.state
        for name in updates:
            state.members.setdefault(name, Member(state.step, state.weights)).note(
                after[name].family_macro_f1
            )
        shares = capped([update.rows for update in updates.values()], state.settings.count_cap)
        if state.settings.scheduler:
            shares *= [state.members[name].participation for name in updates]
        shares /= shares.sum()
        return shares

    def _inspect(
        self, deltas: dict[str, Weights], change: Weights, before: Scores, after: dict[str, Scores]
    ) -> dict[str, Suspicion]:
        state, settings = self.state, self.state.settings
        unsuspected = dict.fromkeys(after, Suspicion(0.0))
        for name in after:
            state.signals.setdefault(name, [])
        if settings.detector == "none":
            return unsuspected
        residuals = state.predictor.residuals(state.weights, deltas, settings.hessian)
        state.predictor.record(state.weights, deltas, change)
        for name, signals in detector.signals(residuals, before, after).items():
            state.signals[name] = [*state.signals[name], signals][-WINDOW:]
        recent = {name: state.signals[name] for name in after if state.signals[name]}
        if settings.detector == "fldetector":
            return unsuspected | {name: detector.suspicion(history) for name, history in recent.items()}
        deciding = not state.quarantined and state.step >= max(
            WINDOW, min(_PAPER_START, settings.rounds // 2)
        )
        random = random_stream("gap", settings.seed, state.step) if deciding else None
        return unsuspected | detector.published(recent, random)

    def _remove(self, accused: dict[str, Suspicion], number: int) -> tuple[Removal, ...]:
        """Quarantine the accused, and go back to the model from before the first of them joined."""
        state = self.state
        names = sorted(accused, key=lambda name: -accused[name].level)
        if state.settings.detector == "fldetector":
            names = names[: max((len(state.signals) - 1) // 2 - len(state.quarantined), 0)]
        if not names:
            return ()
        first = min((state.members[name] for name in names), key=lambda member: member.joined)
        removals = tuple(Removal(name, number, accused[name].reason, first.joined) for name in sorted(names))
        state.quarantined |= {removal.site: removal for removal in removals}
        state.weights, state.step, state.predictor = first.before, first.joined, Predictor()
        state.goal = min(state.goal, state.step + state.settings.rounds)
        state.members = {
            name: Member(member.joined, member.before, member.turns)
            for name, member in state.members.items()
            if member.joined < state.step
        }
        return removals
