"""FLDetector: which sites to remove, and why."""

from collections.abc import Mapping

import msgspec
import numpy as np

from fedids.training.learning.aggregation import cosines, lower_median
from fedids.training.learning.gap import upper_cluster
from fedids.training.learning.network import Weights
from fedids.training.learning.prediction import WINDOW
from fedids.training.learning.scores import Scores

REFERENCE = ""  # The name under which the coordinator's own update is predicted.


class Signals(msgspec.Struct, frozen=True):
    """What one update looked like."""

    score: float  # FLDetector's: its share of the round's prediction error.
    error: float  # Its prediction error, against that of the median other site.
    mark: float  # Cosine of its unpredicted part with that of the coordinator's own update.
    harm: float  # Accuracy on the trusted rows that the model loses by it.


class Suspicion(msgspec.Struct, frozen=True):
    level: float  # 1 is the limit.
    reason: str = ""


def signals(
    residuals: Mapping[str, Weights], before: Scores, after: Mapping[str, Scores]
) -> dict[str, Signals]:
    names = [name for name in residuals if name != REFERENCE]
    if not names:
        return {}
    matrix = np.array([residuals[name] for name in names])
    errors = np.linalg.norm(matrix, axis=1) + 1e-12
    marks = cosines(matrix, residuals[REFERENCE])
    return {
        name: Signals(
            float(errors[i] / errors.sum()),
            float(errors[i] / lower_median(errors)),
            float(marks[i]),
            before.binary_accuracy - after[name].binary_accuracy,
        )
        for i, name in enumerate(names)
    }


def suspicion(recent: list[Signals]) -> Suspicion:
    if len(recent) < WINDOW:
        return Suspicion(0.0)
    error = float(np.mean([s.error for s in recent]))
    return Suspicion(
        error / 2.5,
        f"its updates were {error:.1f} times as far from their prediction as others'" if error > 2.5 else "",
    )


def published(
    recent: Mapping[str, list[Signals]], random: np.random.Generator | None
) -> dict[str, Suspicion]:
    """The published scores. With `random`, the decision is made too, and the upper cluster gets a reason."""
    scores = np.array([np.mean([s.score for s in history]) for history in recent.values()])
    upper = upper_cluster(scores, random).tolist() if random else []
    reason = "the gap statistic found two clusters of prediction errors, and it is in the upper one"
    return {name: Suspicion(float(scores[i]), reason if i in upper else "") for i, name in enumerate(recent)}
