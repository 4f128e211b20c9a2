"""Sums per key in which each flow's weight decays with its age, in a fixed amount of memory.

A flow that started `span` seconds before the key's newest one weighs 1/e. Only start times
count, so the sums do not depend on the order in which records arrive, nor on their batching.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.base.arrays import Arrays
from fedids.sidecar.eve.flows import Mask
from fedids.sidecar.features.groups import Groups, Keys, Rows
from fedids.sidecar.features.schema import Matrix
from fedids.sidecar.features.slots import Slots

Seconds = NDArray[np.float64]
Sums = dict[str, NDArray[np.float32]]
Values = Mapping[str, NDArray[np.generic]]

# Within a batch, weights grow with time instead of decaying, so that one running sum does the work.
# They start again after _ERA spans, before that sum can overflow. It is kept in fixed point,
# which numpy adds five times as fast as floats, so values must lie between 0 and 1,000.
_ERA = 12.0
_FIXED_POINT = np.float32(1 << 22)
_LOWEST_EXPONENT = np.float32(-40)  # The lowest exponent. Denormal numbers are slow.
_SAFE_SPANS = 3  # For which an idle key of an inside source keeps its protection.


class Window(NamedTuple):
    span: float  # Seconds.
    columns: tuple[str, ...] = ()  # The values that it sums, beside `flows`, their count.


class _Runs(NamedTuple):
    """Stretches of places that belong together."""

    firsts: Rows
    lasts: Rows
    of_place: Rows

    @classmethod
    def beginning_at(cls, is_first: NDArray[np.bool_]) -> "_Runs":
        firsts = np.flatnonzero(is_first)
        return cls(firsts, np.append(firsts[1:], len(is_first)) - 1, is_first.cumsum() - 1)


class DecayingSums:
    """Windows over one kind of key. When slots run out, keys with few and old flows go first."""

    def __init__(self, size: int, windows: Mapping[str, Window]) -> None:
        self._windows, self._longest = windows, [*windows.values()][-1].span
        self._slots = Slots(size)
        self._newest = np.zeros(self._slots.size)
        self._sums = [np.zeros((self._slots.size, 1 + len(w.columns)), np.float32) for w in windows.values()]

    def add(
        self, keys: Keys, starts: Seconds, inside: Mask, values: Values
    ) -> tuple[dict[str, Sums], NDArray[np.float32]]:
        """Add flows in start order. `inside` marks those whose keys must outlast a flood from outside.

        Returns each window's sums as each flow sees them, its own values included; and by how many
        seconds each flow started before its key's newest one.
        """
        groups = Groups(keys)
        is_first = groups.is_first()
        runs = _Runs.beginning_at(is_first)
        slots, known = self._slots.claim(
            groups.keys.take(runs.firsts),
            inside.take(groups.row_at.take(runs.lasts)),
            starts[0] - _SAFE_SPANS * self._longest,
        )
        times = starts.take(groups.row_at)
        stored_at = np.where(known, self._newest.take(slots), -np.inf).take(runs.of_place)
        now = np.maximum(times, stored_at)
        lateness, idle = (times - now).astype(np.float32), (stored_at - now).astype(np.float32)
        results = {}
        for (name, window), stored in zip(self._windows.items(), self._sums, strict=True):
            columns = [values[column] for column in window.columns]
            rows = np.stack([np.ones(len(keys), np.float32), *columns], dtype=np.float32)
            sums = _running_sums(
                rows.take(groups.row_at, 1), (times - starts[0]) / window.span, is_first, runs
            )
            sums *= decay(lateness, window.span)
            earlier = np.multiply(stored.take(slots, 0).T, known, order="C").take(runs.of_place, 1)
            earlier *= decay(idle, window.span)
            sums += earlier
            _as_records(stored).put(slots, _as_records(sums.T.take(runs.lasts, 0)))
            results[name] = dict(zip(("flows", *window.columns), sums.take(groups.place_of, 1), strict=True))
        newest = self._newest[slots] = now.take(runs.lasts)
        # The last window's count is the measure of a key: this is when it will have decayed to 1.
        self._slots.set_priority(slots, newest + self._longest * np.log(sums[0].take(runs.lasts)))
        return results, -lateness.take(groups.place_of)

    def set_clock_back(self, now: float) -> None:
        """Treat whatever was stored after `now` as stored at `now`."""
        ahead = np.flatnonzero(self._newest > now)
        self._newest[ahead] = now
        count = np.maximum(self._sums[-1][ahead, 0], 1)
        self._slots.set_priority(ahead, now + self._longest * np.log(count, dtype=np.float64))

    def arrays(self) -> Arrays:
        """The whole state by name, as views that can be written to, each with one value per slot."""
        arrays: Arrays = {**self._slots.arrays(), "newest": self._newest}
        for (name, window), sums in zip(self._windows.items(), self._sums, strict=True):
            arrays |= {f"{name}.{column}": sums[:, n] for n, column in enumerate(("flows", *window.columns))}
        return arrays


def _as_records(matrix: Matrix) -> NDArray[np.void]:
    """Each row as one item, which numpy moves much faster."""
    return matrix.view((np.void, matrix.strides[0])).reshape(-1)


def decay(seconds_ago: NDArray[np.float32], span: float) -> NDArray[np.float32]:
    weights: NDArray[np.float32] = np.exp(np.maximum(seconds_ago * np.float32(1 / span), _LOWEST_EXPONENT))
    return weights


def _running_sums(values: Matrix, spans: Seconds, is_first: NDArray[np.bool_], groups: _Runs) -> Matrix:
    """For each place, the decayed sum of its group's values up to it. `spans` is time, in spans."""
    era = np.floor(spans / _ERA)
    growth = np.exp((spans - era * _ERA).astype(np.float32)) * _FIXED_POINT
    totals = np.empty((len(values), len(spans) + 1), np.int64)
    totals[:, 0], totals[:, 1:] = 0, values * growth
    totals.cumsum(1, out=totals)
    runs = _Runs.beginning_at(is_first | (np.diff(era, prepend=0) != 0)) if era.any() else groups
    before = totals.take(runs.firsts, 1)
    if runs is not groups:  # A group's sum from one era is carried into its next.
        later = np.flatnonzero(~is_first.take(runs.firsts))
        decaying = np.exp(-_ERA * (era[runs.firsts[later]] - era[runs.firsts[later - 1]]))
        before[:, later] -= ((before[:, later] - before[:, later - 1]) * decaying).astype(np.int64)
    sums = before.take(runs.of_place, 1)
    np.subtract(totals[:, 1:], sums, out=sums)
    return np.divide(sums.astype(np.float32), growth)
