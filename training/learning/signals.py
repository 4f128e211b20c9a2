"""What the coordinator can see in an update, without seeing the site's rows."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from fedids.sidecar.features.schema import Matrix
from fedids.sidecar.model.classes import NORMAL
from fedids.training.learning.aggregation import cosines, lower_median
from fedids.training.learning.local import Site
from fedids.training.learning.network import Architecture, Weights, stacked_logits
from fedids.training.learning.prediction import Predictor
from fedids.training.learning.scores import Scores, score

_PROBES = 256
_UNSURE = np.log(0.1)  # An attack is plain if the chance that it is ordinary is below this.
_FEWEST_PLAIN = 5  # Added to the count of plain attacks, so that one of two is not "half".
_MOST_LOSS = 20.0  # Of one row.


class Effect(msgspec.Struct, frozen=True):
    """What an update alone does to the model's verdicts on reference rows."""

    attack_loss: float  # The rise in cross-entropy on attacks.
    normal_loss: float  # And on ordinary traffic.
    hidden: float  # The share that now pass, of the attacks found with the coordinator's own update.
    plain_hidden: float  # The same, of those found with confidence.


class Signals(msgspec.Struct, frozen=True):
    score: float  # FLDetector's: its share of the round's prediction error.
    error: float  # Its prediction error, over that of the median site.
    agreement: float  # Its cosine with the coordinator's own update.
    # The same for the change in both since the site's last round. That takes out the site's
    # steady pull, and leaves the trace of the rows that everyone replayed.
    mark: float
    effect: Effect
    step: int


class Trial(NamedTuple):
    f1: float
    effect: Effect


class Probes:
    """A fixed sample of the reference set, half of it attacks, on which models are tried."""

    def __init__(self, architecture: Architecture, reference_set: Site) -> None:
        chosen = reference_set.cumulative.searchsorted((np.arange(_PROBES) + 0.5) / _PROBES)
        self._architecture = architecture
        self._inputs, self._labels = reference_set.inputs[chosen], reference_set.labels[chosen]
        self._label_of, self._output_of = architecture.labels, architecture.outputs

    def scores(self, weights: Weights) -> Scores:
        return score(self._labels, self._label_of[self._log_probabilities(weights[None])[0].argmax(axis=1)])

    def trials(self, weights: Weights, deltas: Matrix, reference: Weights) -> list[Trial]:
        """The model with each update by itself."""
        logs = self._log_probabilities(np.vstack([weights, weights + reference, weights + deltas]))
        verdicts, attacks = self._label_of[logs.argmax(axis=2)], self._labels != NORMAL
        losses = np.minimum(-logs[:, np.arange(_PROBES), self._output_of[self._labels]], _MOST_LOSS)
        found = attacks & (verdicts[1] != NORMAL)
        plain = attacks & (logs[1, :, self._output_of[NORMAL]] < _UNSURE)
        trials = []
        for own, rise in zip(verdicts[2:], losses[2:] - losses[0], strict=True):
            effect = Effect(
                float(rise @ attacks / max(attacks.sum(), 1)),
                float(rise @ ~attacks / max((~attacks).sum(), 1)),
                float((own[found] == NORMAL).sum() / max(found.sum(), 1)),
                float((own[plain] == NORMAL).sum() / (plain.sum() + _FEWEST_PLAIN)),
            )
            trials.append(Trial(score(self._labels, own).family_macro_f1, effect))
        return trials

    def _log_probabilities(self, stack: Matrix) -> Matrix:
        return stacked_logits(self._architecture, stack, self._inputs).log_softmax(2).numpy()


def measure(
    predictor: Predictor,
    residuals: Mapping[str, Weights],
    deltas: Mapping[str, Weights],
    reference: Weights,
    trials: Mapping[str, Trial],
    step: int,
) -> dict[str, Signals]:
    """For the sites that have a prediction. Call it before the predictor records the round."""
    errors = np.array([np.linalg.norm(residual) + 1e-12 for residual in residuals.values()])
    signals = {}
    for name, error in zip(residuals, errors, strict=True):
        delta, last = deltas[name], predictor.last[name]
        signals[name] = Signals(
            score=float(error / errors.sum()),
            error=float(error / lower_median(errors)),
            agreement=float(cosines(delta[None], reference)[0]),
            mark=float(cosines((delta - last.delta)[None], reference - last.reference)[0]),
            effect=trials[name].effect,
            step=step,
        )
    return signals
