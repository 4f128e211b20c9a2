"""Grouping one family's flagged flows into incidents. Whether a flow is an attack is the model's call."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from fedids.sidecar.base.arrays import Layout, by_name
from fedids.sidecar.detect.detector import FLAGGED, Flagged, Scores
from fedids.sidecar.detect.tally import Tally
from fedids.sidecar.eve.flows import FLOW, SECOND, ends, join
from fedids.sidecar.features.groups import Groups, address_keys, combine
from fedids.sidecar.model.classes import FAMILIES

MINUTE = 60 * SECOND


class Scope(NamedTuple):
    party: str  # Flows with the same address in this field belong together,
    span: int  # unless this long passes without one. Scores add up over the same time.


# A flood is about its victim, because its sources may be many, or forged.
SCOPES = {
    "dos": Scope("dest", 5 * MINUTE),
    "probe": Scope("src", 30 * MINUTE),
    "r2l": Scope("src", 720 * MINUTE),
    "u2r": Scope("src", 30 * MINUTE),
}

MOST_PENDING = 4096
# Past either limit, a family's further incidents go into one summary.
MOST_OPEN = 200
MOST_OPENINGS, OPENINGS_SPAN = 30, 10 * MINUTE
STORM = -1  # The party of that summary.


class Case(msgspec.Struct):
    """An open incident."""

    id: str
    party: int
    tally: Tally
    reports: int = 0
    reported_flows: int = 0
    reported_at: int = 0
    heard_flows: int = 0
    heard_at: int = 0  # How far the log had come when its newest flows arrived.


class Saved(msgspec.Struct):
    cases: list[Case]
    pending: bytes
    openings: list[int]


class _Opening(NamedTuple):
    time: int
    party: int
    flagged: Flagged


class Grouper:
    def __init__(self, family: str) -> None:
        self.family, self.scope = family, SCOPES[family]
        self.cases: dict[int, Case] = {}
        self.ended: list[Case] = []  # Cases that a later one of the same party has replaced.
        self._pending: Flagged = np.empty(0, FLAGGED)  # Flagged, but too few for an incident; as they came.
        self._openings: list[int] = []

    def add(self, scores: Scores) -> None:
        flagged, threshold, labels = scores.flagged, scores.threshold, [c.label for c in scores.classes]
        rest = self._continue_cases(flagged, labels) if self.cases else flagged
        if not len(rest):
            return
        summarised = []
        for opening in sorted(self._find_openings(rest, threshold), key=lambda opening: opening.time):
            self._openings = [t for t in self._openings if abs(opening.time - t) < OPENINGS_SPAN]
            if len(self._openings) < MOST_OPENINGS and len(self.cases) < MOST_OPEN:
                self._openings.append(opening.time)
                self._open(opening.party, opening.flagged).tally.add(opening.flagged, labels)
            else:
                summarised.append(opening.flagged)
        if summarised:
            storm = self.cases.get(STORM) or self._open(STORM, summarised[0])
            storm.tally.add(join(summarised), labels)

    def _continue_cases(self, flagged: Flagged, labels: list[str]) -> Flagged:
        """Add to the open incidents what belongs to them, and return the rest."""
        groups = self._by_party(flagged)
        parties = np.array([party for party in self.cases if party != STORM], np.uint64)
        firsts, lasts = groups.keys.searchsorted(parties), groups.keys.searchsorted(parties, "right")
        unclaimed = np.ones(len(flagged), bool)
        for index in np.flatnonzero(firsts < lasts):
            tally, rows = self.cases[int(parties[index])].tally, groups.row_at[firsts[index] : lasts[index]]
            own = flagged.take(rows)
            if count := self._before_pause(own, tally.last):
                tally.add(own[:count], labels)
                unclaimed[rows[:count]] = False
        return flagged.compress(unclaimed)

    def _find_openings(self, flagged: Flagged, threshold: float) -> Iterator[_Opening]:
        """The new incidents among these and the pending flows. What is left over stays pending."""
        arrived = join([self._pending, flagged])
        order = np.argsort(arrived["flow"]["start"], kind="stable")
        pool = arrived.take(order)
        start, groups = pool["flow"]["start"].copy(), self._by_party(pool)
        begins = groups.window_begins(start.searchsorted(start - self.scope.span))
        totals = np.concatenate([[0], pool["score"].take(groups.row_at).cumsum(dtype=float)])
        enough = np.flatnonzero(totals[1:] - totals.take(begins) >= threshold)
        unclaimed = np.ones(len(pool), bool)
        while len(enough):
            place, party = enough[0], groups.keys[enough[0]]
            rows = groups.row_at[begins[place] : groups.keys.searchsorted(party, "right")]
            own = pool.take(rows)
            count = self._before_pause(own, int(start[rows[0]]))
            unclaimed[order[rows[:count]]] = False
            yield _Opening(int(start[groups.row_at[place]]), int(party), own[:count])
            enough = enough[enough.searchsorted(begins[place] + count) :]
        self._pending = self._within_limit(arrived.compress(unclaimed))

    def _within_limit(self, pending: Flagged) -> Flagged:
        """When there are too many: the last to arrive, and older flows of the parties that have most."""
        if len(pending) <= MOST_PENDING:
            return pending
        groups, start = self._by_party(pending), pending["flow"]["start"]
        group = groups.is_first().cumsum().take(groups.place_of)
        recent = np.abs(start - start[-1]) <= self.scope.span
        priority = np.bincount(group, recent).take(group) * recent
        priority[-MOST_PENDING // 4 :] = np.inf
        return pending.take(np.sort(np.argsort(priority, kind="stable")[-MOST_PENDING * 3 // 4 :]))

    def _by_party(self, flagged: Flagged) -> Groups:
        return Groups(address_keys(flagged["flow"][self.scope.party]))

    def _before_pause(self, flagged: Flagged, last: int) -> int:
        """How many of one party's flows come before its first long pause, if it was active at `last`."""
        flows = flagged["flow"]
        active_until = np.maximum.accumulate(np.concatenate([[last], ends(flows)[:-1]]))
        pauses = np.flatnonzero(flows["start"] - active_until > self.scope.span)
        return int(pauses[0]) if len(pauses) else len(flows)

    def _open(self, party: int, flagged: Flagged) -> Case:
        first, other_end = flagged["flow"][:1], "dest" if self.scope.party == "src" else "src"
        # The id depends only on how the incident began, so reading a log again gives the same one.
        key = combine(address_keys(first[self.scope.party]), first["start"].astype(np.uint64))
        key = combine(key, np.array(2 * FAMILIES.index(self.family) + (party == STORM), np.uint64))
        if party in self.cases:
            self.ended.append(self.cases[party])
        tally = Tally(self.scope.party if party == STORM else other_end)
        case = self.cases[party] = Case(f"{int(key[0]):016x}"[:12], party, tally)
        return case

    def close(self, earliest: int, latest: int) -> list[Case]:
        """Remove and return the incidents whose last activity lies outside these times."""
        over = []
        for case in list(self.cases.values()):
            # With a long timeout in Suricata, records are old when they come. Closing the incident
            # while they still do would raise it anew for every batch.
            if case.tally.flows != case.heard_flows:
                case.heard_flows, case.heard_at = case.tally.flows, earliest
            if not earliest - self.scope.span <= max(case.tally.last, case.heard_at) <= latest:
                over.append(self.cases.pop(case.party))
        closed, self.ended = self.ended + over, []
        return closed

    def save(self) -> Saved:
        return Saved(list(self.cases.values()), self._pending.tobytes(), self._openings)

    def load(self, saved: Saved, layout: Layout) -> None:
        """`layout` is that of the flows whose bytes were saved."""
        flow = np.dtype(layout)
        for case in saved.cases:
            case.tally.samples = by_name(np.frombuffer(case.tally.samples, flow), FLOW).tobytes()
        flagged = np.dtype([("flow", flow), ("verdict", "i4"), ("score", "f4")])
        self.cases = {case.party: case for case in saved.cases}
        self._pending, self._openings = (
            by_name(np.frombuffer(saved.pending, flagged), FLAGGED),
            saved.openings,
        )
