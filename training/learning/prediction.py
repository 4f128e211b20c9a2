"""FLDetector's prediction of each site's update (Zhang, Cao, Jia and Gong, KDD 2022).

An honest update changes with the weights as the Hessian says: u(t) = u(t') + B (w(t) - w(t')),
where t' is the site's previous round and B is estimated by L-BFGS.
"""

from collections.abc import Mapping

import msgspec
import numpy as np

from fedids.sidecar.features.schema import Matrix
from fedids.training.learning.growth import grown_update, grown_weights
from fedids.training.learning.network import Architecture, Weights

WINDOW = 10


def hessian_products(steps: Matrix, changes: Matrix, vectors: Matrix) -> Matrix:
    """B v for each row v, in the compact form of Byrd, Nocedal and Schnabel. Pairs are rows, oldest first."""
    s, y = steps.astype(np.float64), changes.astype(np.float64)
    sy = s @ y.T
    sigma = sy[-1, -1] / (s[-1] @ s[-1])
    lower = np.tril(sy, -1)
    middle = np.block([[sigma * (s @ s.T), lower], [lower.T, -np.diag(np.diag(sy))]])
    basis = np.vstack([sigma * s, y])
    solved = np.linalg.lstsq(middle, basis @ vectors.T)[0]
    products: Matrix = (sigma * vectors - solved.T @ basis).astype(np.float32)
    return products


class PastUpdate(msgspec.Struct, frozen=True):
    """An update, the weights that it was made from, and the coordinator's own update of that round."""

    weights: Weights
    delta: Weights
    reference: Weights

    def grown(self, old: Architecture) -> "PastUpdate":
        return PastUpdate(
            grown_weights(old, self.weights), grown_update(old, self.delta), grown_update(old, self.reference)
        )


class Predictor(msgspec.Struct):
    last: dict[str, PastUpdate] = {}
    aggregate: PastUpdate | None = None
    steps: list[Weights] = []  # Differences of the global weights.
    changes: list[Weights] = []  # Differences of the aggregate, with the sign of a gradient.

    def grown(self, old: Architecture) -> "Predictor":
        """The same past, for today's columns and classes."""
        return Predictor(
            {name: update.grown(old) for name, update in self.last.items()},
            self.aggregate.grown(old) if self.aggregate else None,
            [grown_update(old, step) for step in self.steps],
            [grown_update(old, change) for change in self.changes],
        )

    def residuals(self, weights: Weights, deltas: Mapping[str, Weights], hessian: bool) -> dict[str, Weights]:
        """Each update less its prediction, for the sites that have sent one before."""
        result = {}
        corrections: dict[bytes, Weights] = {}  # Sites that were last seen in the same round share one.
        for name, delta in deltas.items():
            if (last := self.last.get(name)) is None:
                continue
            result[name] = delta - last.delta
            if hessian and self.steps:
                if (key := last.weights.tobytes()) not in corrections:
                    moved = (weights - last.weights)[None]
                    (corrections[key],) = hessian_products(
                        np.array(self.steps), np.array(self.changes), moved
                    )
                result[name] += corrections[key]
        return result

    def record(
        self, weights: Weights, deltas: Mapping[str, Weights], aggregate: Weights, reference: Weights
    ) -> None:
        self.last |= {name: PastUpdate(weights, delta, reference) for name, delta in deltas.items()}
        if self.aggregate:
            step, change = weights - self.aggregate.weights, self.aggregate.delta - aggregate
            if step @ change > 0:  # BFGS is defined only for positive curvature.
                self.steps = [*self.steps, step][-WINDOW:]
                self.changes = [*self.changes, change][-WINDOW:]
        self.aggregate = PastUpdate(weights, aggregate, reference)
