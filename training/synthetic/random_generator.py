"""Seeded draws. Sizes and rates on real networks span orders of magnitude, so most draws are log-uniform."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.eve.flows import Mask

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
T = TypeVar("T")


class RandomGenerator:
    def __init__(self, *seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def share(self, low: float, high: float) -> float:
        return self.rng.uniform(low, high)

    def sometimes(self, probability: float, high: float) -> float:
        """A share up to `high` with that probability, and otherwise 0."""
        return self.share(0, high) if self.chance(probability) else 0.0

    def between(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.rng.random())

    def count(self, low: float, high: float) -> int:
        return int(self.between(low, high + 1))

    def pick(self, *options: T) -> T:
        return options[self.rng.integers(len(options))]

    def weighted(self, weights: Mapping[T, float]) -> T:
        edges = np.cumsum(list(weights.values()))
        return list(weights)[int(np.searchsorted(edges, self.rng.random() * edges[-1]))]

    def mask(self, share: float, size: int) -> Mask:
        return self.rng.random(size) < share

    def integers(self, low: int, high: int, size: int) -> Ints:
        return self.rng.integers(low, high + 1, size)

    def around(self, median: float | Floats, spread: float, size: int) -> Floats:
        return median * np.exp(spread * self.rng.standard_normal(size))

    def among(self, options: Sequence[int] | Ints, size: int) -> Ints:
        return np.asarray(options, np.int64)[self.rng.integers(len(options), size=size)]

    def favourites(self, options: int, size: int) -> Ints:
        """Indices below `options`, of which the first few are by far the most popular."""
        draws = self.rng.random(size) ** self.share(0.5, 1.2)
        return np.minimum(((options + 1.0) ** draws).astype(np.int64) - 1, options - 1)

    def nearly(self, size_in_bytes: float, size: int) -> Floats:
        """One message sent again and again: the same size, or a few bytes apart."""
        sizes: Floats = np.floor(size_in_bytes + self.integers(0, self.pick(0, 0, 2, 6, 12), size))
        return sizes

    def kinds(self, median: float, size: int) -> Floats:
        """Messages of a handful of fixed sizes."""
        sizes = self.around(median, self.share(0.2, 1), self.count(3, 30))
        return self.rng.choice(sizes, size)
