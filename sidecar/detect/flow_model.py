"""The detector that builds each flow's features and asks the model."""

import math
from collections.abc import Iterator, Mapping
from time import perf_counter

import numpy as np

from fedids.sidecar.base.arrays import Arrays
from fedids.sidecar.detect.detector import DEFAULT_SENSITIVITY, FLAGGED, Scores, Settings
from fedids.sidecar.eve.batch import Batch, RecordTypes
from fedids.sidecar.eve.flows import Flows, raw
from fedids.sidecar.features.extractor import Extractor
from fedids.sidecar.features.schema import Matrix
from fedids.sidecar.model.metadata import Thresholds


class FlowModelDetector:
    def __init__(self) -> None:
        self.record_types: RecordTypes = {}
        self._extractor = Extractor()

    def score(self, batch: Batch, settings: Settings) -> Iterator[Scores]:
        began = perf_counter()
        for features in self._extractor.steps(batch.flows, batch.in_order):
            built = perf_counter()
            probabilities = settings.model.score(features.vector, features.context)
            seconds = {"feature": built - began, "inference": perf_counter() - built}
            yield scores_of(features.flows, probabilities, settings, seconds)
            began = perf_counter()

    def snapshot(self) -> Arrays:
        return self._extractor.snapshot()

    def restore(self, arrays: Arrays) -> None:
        self._extractor.restore(arrays)


def adjusted(thresholds: Thresholds, sensitivity: float) -> Thresholds:
    """At 1, a flow needs 1/20 of the model's odds and an incident half its flows. 0 is the reverse."""
    caution = (DEFAULT_SENSITIVITY - sensitivity) * 2
    odds = thresholds.flow / (1 - thresholds.flow) * math.pow(20, caution)
    return Thresholds(odds / (1 + odds), thresholds.incident * math.pow(2, caution))


def scores_of(
    flows: Flows, probabilities: Matrix, settings: Settings, seconds: Mapping[str, float] | None = None
) -> Scores:
    """The flows that the model's probabilities flag."""
    info = settings.model.info
    thresholds, normal = adjusted(info.thresholds, settings.sensitivity), info.normal
    attack = 1 - probabilities[:, normal]
    rows = np.flatnonzero(attack >= thresholds.flow)
    candidates = probabilities.take(rows, 0)
    candidates[:, normal] = 0
    flagged = np.empty(len(rows), FLAGGED)
    raw(flagged["flow"])[:] = raw(flows).take(rows)
    flagged["verdict"], flagged["score"] = candidates.argmax(1), attack.take(rows)
    return Scores(flagged, info.classes, thresholds.incident, settings.model.id, seconds or {})
