"""A bounded random sample of any number of flows, taken evenly within each stratum."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.eve.flows import Flows, Mask, join
from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.features.extractor import Extractor
from fedids.sidecar.features.schema import VECTOR, Matrix
from fedids.sidecar.model.classes import CLASSES
from fedids.training.data.rows import Rows

Indices = NDArray[np.int64]


class Examples(NamedTuple):
    """Flows with their features. A flow's `tag` is its stratum."""

    flows: Flows
    vector: Matrix
    context: Matrix

    def take(self, which: Mask) -> "Examples":
        return self.at(np.flatnonzero(which))

    def at(self, rows: Indices) -> "Examples":
        return Examples(self.flows.take(rows), self.vector[rows], self.context[rows])

    @property
    def strata(self) -> Indices:
        strata: Indices = self.flows["label"]
        return strata


def joined(parts: Sequence[Examples]) -> Examples:
    return Examples(
        join([part.flows for part in parts]),
        np.concatenate([np.empty((0, len(VECTOR)), np.float32), *(part.vector for part in parts)]),
        np.concatenate([np.empty((0, len(CONTEXT)), np.float32), *(part.context for part in parts)]),
    )


def with_features(batches: Iterable[Flows]) -> Iterator[Examples]:
    extractor = Extractor()
    for flows in batches:
        for features in extractor.steps(flows):
            yield Examples(features.flows, features.vector, features.context)


def ranks(strata: Indices, keys: NDArray[np.number]) -> Indices:
    """Each row's place within its stratum, counted from the lowest key."""
    order = np.lexsort((keys, strata))
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    return places


class Sample:
    """Every flow draws a lot, and stratum `s` keeps the `sizes[s]` flows with the lowest."""

    def __init__(self, sizes: Sequence[int], seed: int = 0) -> None:
        self.seen = np.zeros(len(sizes), np.int64)
        self._sizes = np.array(sizes)
        self._to_beat = np.where(self._sizes > 0, 1.0, 0.0)
        self._random = np.random.default_rng(seed)
        self._parts: list[Examples] = []
        self._lots = np.empty(0)
        self._after_thinning = 0

    def add(self, offered: Examples, strata: Indices) -> None:
        """Offer a batch. Flows of a negative stratum are passed over."""
        self.seen += np.bincount(strata[strata >= 0], minlength=len(self.seen))
        lots = self._random.random(len(strata))
        chosen = (strata >= 0) & (lots < self._to_beat[strata])
        part = offered.take(chosen)
        part.flows["label"] = strata[chosen]
        self._parts.append(part)
        self._lots = np.concatenate([self._lots, lots[chosen]])
        if len(self._lots) > self._after_thinning + 20_000:
            self.examples()

    def examples(self) -> Examples:
        held = joined(self._parts)
        room = self._sizes[held.strata] - ranks(held.strata, self._lots)
        self._to_beat[held.strata[room == 1]] = self._lots[room == 1]
        self._parts, self._lots = [held.take(room > 0)], self._lots[room > 0]
        self._after_thinning = len(self._lots)
        return self._parts[0]


def sample_rows(batches: Iterable[Flows], per_class: int, seed: int = 0) -> Rows:
    """Rows for flows whose `tag` is their class. A flow tagged -1 only counts in the windows."""
    sample = Sample([per_class] * len(CLASSES), seed)
    for examples in with_features(batches):
        sample.add(examples, examples.strata)
    examples = sample.examples()
    return Rows(examples.vector, examples.context, examples.strata.copy())
