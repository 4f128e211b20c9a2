"""The pipeline from flows to incidents. It touches no file, socket or clock but to time itself."""

import math
from collections.abc import Mapping
from time import perf_counter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.detection.allowlist import AllowList
from fedids.sidecar.detection.classes import ATTACK_FAMILIES, FAMILIES, NORMAL
from fedids.sidecar.detection.evidence import describe
from fedids.sidecar.detection.grouping import MINUTE, STORM, Case, Grouper, Saved
from fedids.sidecar.detection.incident import Incident
from fedids.sidecar.detection.model import Model
from fedids.sidecar.detection.model_format import Thresholds
from fedids.sidecar.detection.tally import FLAGGED, Flagged
from fedids.sidecar.eve.flows import Flows, raw
from fedids.sidecar.features.extractor import CLOCK_SLACK, Arrays, Extractor, typical_end
from fedids.sidecar.features.schema import Matrix

SNAPSHOT_FORMAT = 1
DEFAULT_SENSITIVITY = 0.5

# An incident that goes on is reported again after this long, then after twice as long, and so on.
_FIRST_UPDATE, _FIRST_STORM_UPDATE, _SLOWEST_UPDATE = 60 * MINUTE, MINUTE, 24 * 60 * MINUTE


class Outcome(NamedTuple):
    reports: list[Incident]  # New incidents, and updates that are due.
    closed: list[Incident]  # Incidents that are over, with their final figures.
    flagged: int
    suppressed: int  # Flagged flows that the allow-list covers; they are not in `flagged`.
    feature_seconds: float
    inference_seconds: float


class _Snapshot(msgspec.Struct):
    now: int | None
    groupers: dict[str, Saved]


def adjusted(thresholds: Thresholds, sensitivity: float) -> Thresholds:
    """At 1, a flow needs 1/20 of the model's odds and an incident half its flows. 0 is the reverse."""
    caution = (DEFAULT_SENSITIVITY - sensitivity) * 2
    odds = thresholds.flow / (1 - thresholds.flow) * math.pow(20, caution)
    return Thresholds(odds / (1 + odds), thresholds.incident * math.pow(2, caution))


class Detector:
    """`model`, `sensitivity` and `allow` may be replaced between batches."""

    def __init__(
        self, model: Model, sensitivity: float = DEFAULT_SENSITIVITY, allow: AllowList | None = None
    ) -> None:
        self.model, self.sensitivity, self.allow = model, sensitivity, allow or AllowList()
        self._extractor = Extractor()
        self._groupers = {family: Grouper(family) for family in ATTACK_FAMILIES}
        self._now: int | None = None

    def process(self, flows: Flows) -> Outcome:
        if not len(flows):
            return Outcome([], [], 0, 0, 0, 0)
        flagged = suppressed = 0
        feature_seconds = inference_seconds = 0.0
        began = perf_counter()
        for features in self._extractor.steps(flows):
            built = perf_counter()
            probabilities = self.model.score(features.vector, features.context)
            feature_seconds += built - began
            inference_seconds += perf_counter() - built
            kept, allowed = self.accumulate(features.flows, probabilities)
            flagged, suppressed, began = flagged + kept, suppressed + allowed, perf_counter()
        reports, closed = self.advance(typical_end(flows))
        return Outcome(reports, closed, flagged, suppressed, feature_seconds, inference_seconds)

    def accumulate(self, flows: Flows, probabilities: Matrix) -> tuple[int, int]:
        """Group scored flows, in start order. Returns how many were flagged, and how many allowed."""
        thresholds, classes = adjusted(self.model.info.thresholds, self.sensitivity), self.model.info.classes
        flagged = _flag(flows, probabilities, thresholds.flow)
        if not len(flagged):
            return 0, 0
        families = np.array([FAMILIES.index(c.family) for c in classes]).take(flagged["verdict"])
        allowed = self.allow.covers(flagged["flow"], families)
        for family, grouper in self._groupers.items():
            own = flagged.compress((families == FAMILIES.index(family)) & ~allowed)
            if len(own):
                grouper.add(own, thresholds.incident, [c.label for c in classes])
        suppressed = int(np.count_nonzero(allowed))
        return len(flagged) - suppressed, suppressed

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

    def open_incidents(self) -> list[Incident]:
        return [self._describe(family, c) for family, g in self._groupers.items() for c in g.cases.values()]

    def _describe(self, family: str, case: Case) -> Incident:
        update, summary = max(case.reports - 1, 0), case.party == STORM
        return describe(
            case.tally, id=case.id, update=update, family=family, summary=summary, model=self.model.id
        )

    def snapshot(self) -> Arrays:
        """The whole state. The arrays are the live ones: write them out before the next batch."""
        saved = _Snapshot(self._now, {family: grouper.save() for family, grouper in self._groupers.items()})
        incidents = np.frombuffer(msgspec.msgpack.encode(saved), np.uint8)
        return {"format": np.array(SNAPSHOT_FORMAT), "incidents": incidents, **self._extractor.snapshot()}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Take up a snapshot. Raises ValueError if it is damaged or from a newer fedids."""
        try:
            if (version := int(arrays["format"])) > SNAPSHOT_FORMAT:
                raise ValueError(f"its format {version} is newer than this fedids reads; upgrade fedids")
            saved = msgspec.msgpack.decode(arrays["incidents"].tobytes(), type=_Snapshot)
            self._extractor.restore(arrays)
        except (KeyError, TypeError, msgspec.DecodeError) as error:
            raise ValueError(f"the detector's state is damaged: {error}") from error
        self._now = saved.now
        for family, grouper in self._groupers.items():
            grouper.load(saved.groupers[family])


def _flag(flows: Flows, probabilities: Matrix, threshold: float) -> Flagged:
    scores = 1 - probabilities[:, NORMAL]
    rows = np.flatnonzero(scores >= threshold)
    candidates = probabilities.take(rows, 0)
    candidates[:, NORMAL] = 0
    flagged = np.empty(len(rows), FLAGGED)
    raw(flagged["flow"])[:] = raw(flows).take(rows)
    flagged["verdict"], flagged["score"] = candidates.argmax(1), scores.take(rows)
    return flagged


def _is_due(case: Case, now: int) -> bool:
    if case.tally.flows == case.reported_flows:
        return False
    # A summary must follow its storm promptly, and to the end. An attack is updated only while it lasts.
    storm = case.party == STORM
    wait = min((_FIRST_STORM_UPDATE if storm else _FIRST_UPDATE) << max(case.reports - 1, 0), _SLOWEST_UPDATE)
    return not case.reports or (now if storm else case.tally.last) - case.reported_at >= wait
