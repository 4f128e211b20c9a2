"""From batches of records to incidents. It touches no file or socket."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from fedids.sidecar.base.arrays import Arrays, Layout, layout_of
from fedids.sidecar.detect.detector import Detector, Scores, Settings
from fedids.sidecar.detect.evidence import describe
from fedids.sidecar.detect.flow_model import FlowModelDetector
from fedids.sidecar.detect.grouping import MINUTE, STORM, Case, Grouper, Saved
from fedids.sidecar.detect.incident import Incident
from fedids.sidecar.eve.batch import Batch
from fedids.sidecar.eve.decoder import Decoder
from fedids.sidecar.eve.flows import FLOW
from fedids.sidecar.features.extractor import CLOCK_SLACK, typical_end
from fedids.sidecar.model.classes import ATTACK_FAMILIES, FAMILIES

# A detector's state is saved under its name.
DETECTORS: dict[str, Callable[[], Detector]] = {"flows": FlowModelDetector}

# An incident that goes on is reported again after this long, then after twice as long, and so on.
_FIRST_UPDATE, _FIRST_STORM_UPDATE, _SLOWEST_UPDATE = 60 * MINUTE, MINUTE, 24 * 60 * MINUTE

# What an Outcome counts. Each is also a metric.
COUNTS = {
    "flagged_flows": "Flows that a detector flagged.",
    "allowed_flows": "Flagged flows that the allow-list covers.",
}


class Outcome(NamedTuple):
    reports: list[Incident]  # New incidents, and updates that are due.
    closed: list[Incident]  # Incidents that are over, with their final figures.
    counts: Counter[str]
    seconds: dict[str, float]  # By stage.
    now: int | None  # When the batch's typical flow ended.


class SavedIncidents(msgspec.Struct):
    layout: Layout  # Of the flows in them.
    now: int | None
    groupers: dict[str, Saved]


class Pipeline:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._detectors = {name: make() for name, make in DETECTORS.items()}
        self._groupers = {family: Grouper(family) for family in ATTACK_FAMILIES}
        self._now: int | None = None

    def new_decoder(self) -> Decoder:
        """One that hands on the records that the detectors read."""
        return Decoder(
            {name: kind for d in self._detectors.values() for name, kind in d.record_types.items()}
        )

    def process(self, batch: Batch) -> Outcome:
        counts, seconds = Counter[str](), dict[str, float]()
        for detector in self._detectors.values():
            for scores in detector.score(batch, self.settings):
                counts += self.accumulate(scores)
                seconds |= {stage: seconds.get(stage, 0) + took for stage, took in scores.seconds.items()}
        now = typical_end(batch.flows) if len(batch.flows) else None
        return Outcome(*self.advance(now or self._now or 0), counts, seconds, now)

    def scan(self, batches: Iterable[Batch]) -> tuple[list[Incident], Counter[str]]:
        """Every incident in a whole log, once and with its final figures; and the sum of the counts."""
        incidents, counts = [], Counter[str]()
        for batch in batches:
            outcome = self.process(batch)
            incidents += outcome.closed
            counts += outcome.counts
        incidents = sorted(incidents + self.open_incidents(), key=lambda i: (i.first, i.family, i.flow_id))
        return [msgspec.structs.replace(incident, update=0) for incident in incidents], counts

    def accumulate(self, scores: Scores) -> Counter[str]:
        """Group what the allow-list does not cover. Returns the counts of an Outcome."""
        flagged = scores.flagged
        if not len(flagged):
            return Counter()
        families = np.array([FAMILIES.index(c.family) for c in scores.classes]).take(flagged["verdict"])
        allowed = self.settings.allow.covers(flagged["flow"], families)
        for family, grouper in self._groupers.items():
            own = flagged.compress((families == FAMILIES.index(family)) & ~allowed)
            if len(own):
                grouper.add(scores._replace(flagged=own))
        return Counter(
            flagged_flows=int(np.count_nonzero(~allowed)), allowed_flows=int(np.count_nonzero(allowed))
        )

    def advance(self, now: int) -> tuple[list[Incident], list[Incident]]:
        """Move on to the log's time `now`. Returns the reports that are due, and what has closed."""
        # Two batches must agree on the time, so that one wrong timestamp closes nothing.
        earliest, latest = sorted((now, now if self._now is None else self._now))
        self._now = now
        reports, closed = [], []
        for family, grouper in self._groupers.items():
            over = grouper.close(earliest - CLOCK_SLACK, latest + _SLOWEST_UPDATE)
            closed += [self._describe(family, case) for case in over]
            due = [case for case in over if _is_due(case, now + _SLOWEST_UPDATE)]
            for case in due + [case for case in grouper.cases.values() if _is_due(case, now)]:
                case.reports, case.reported_flows = case.reports + 1, case.tally.flows
                case.reported_at = now if case.party == STORM else case.tally.last
                reports.append(self._describe(family, case))
        return sorted(reports, key=lambda incident: incident.first), closed

    def wait(self, seconds: float) -> list[Incident]:
        """Let this much real time pass. Returns the reports that it makes due."""
        return self.advance(self._now)[0] if self._now else []

    def take_active(self) -> list[Incident]:
        return self.open_incidents()

    def open_counts(self) -> dict[str, int]:
        return {family: len(grouper.cases) for family, grouper in self._groupers.items()}

    def open_incidents(self) -> list[Incident]:
        return [self._describe(family, c) for family, g in self._groupers.items() for c in g.cases.values()]

    def _describe(self, family: str, case: Case) -> Incident:
        update, summary = max(case.reports - 1, 0), case.party == STORM
        return describe(
            case.tally,
            id=case.id,
            update=update,
            family=family,
            summary=summary,
            model=self.settings.model.id,
        )

    def save_incidents(self) -> SavedIncidents:
        groupers = {family: grouper.save() for family, grouper in self._groupers.items()}
        return SavedIncidents(layout_of(FLOW), self._now, groupers)

    def restore_incidents(self, saved: SavedIncidents) -> None:
        self._now, self._groupers = saved.now, {family: Grouper(family) for family in ATTACK_FAMILIES}
        for family in saved.groupers.keys() & self._groupers.keys():
            self._groupers[family].load(saved.groupers[family], saved.layout)

    def save_windows(self) -> Arrays:
        """The detectors' state. The arrays are the live ones: write them out before the next batch."""
        return {f"{name}/{key}": a for name, d in self._detectors.items() for key, a in d.snapshot().items()}

    def restore_windows(self, arrays: Arrays) -> None:
        for name, detector in self._detectors.items():
            if own := {k.removeprefix(f"{name}/"): a for k, a in arrays.items() if k.startswith(f"{name}/")}:
                detector.restore(own)


def _is_due(case: Case, now: int) -> bool:
    if case.tally.flows == case.reported_flows:
        return False
    # A summary must follow its storm promptly, and to the end. An attack is updated only while it lasts.
    storm = case.party == STORM
    wait = min((_FIRST_STORM_UPDATE if storm else _FIRST_UPDATE) << max(case.reports - 1, 0), _SLOWEST_UPDATE)
    return not case.reports or (now if storm else case.tally.last) - case.reported_at >= wait
