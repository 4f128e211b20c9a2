"""Sums per key in which each flow's weight fades with its age, in a fixed amount of memory.

A flow that started `span` seconds before the key's newest one weighs 1/e. Only start times
count, so the sums do not depend on the order in which records arrive, nor on their batching.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.features.groups import Groups, Keys, Rows
from fedids.sidecar.features.schema import Matrix
from fedids.sidecar.features.slots import Slots

Seconds = NDArray[np.float64]

# Within a batch, weights grow with time instead of fading, so that one running sum does the work.
# They start again after _ERA spans, before that sum can overflow. It is kept in fixed point,
# which numpy adds five times as fast as floats, so values must lie between 0 and 1,000.
_ERA = 12.0
_FIXED_POINT = np.float32(1 << 22)
_FADED = np.float32(-40)  # The lowest exponent. Denormal numbers are slow.


class Window(NamedTuple):
    span: float  # Seconds.
    columns: int  # Summed values, beside the count of flows.


class _Runs(NamedTuple):
    """Stretches of places that belong together."""

    firsts: Rows
    lasts: Rows
    of_place: Rows

    @classmethod
    def beginning_at(cls, is_first: NDArray[np.bool_]) -> "_Runs":
        firsts = np.flatnonzero(is_first)
        return cls(firsts, np.append(firsts[1:], len(is_first)) - 1, is_first.cumsum() - 1)


class FadingSums:
    """Windows over one kind of key. When slots run out, keys with few and old flows go first."""

    def __init__(self, size: int, *windows: Window) -> None:
        self._windows = windows
        self._slots = Slots(size)
        self._newest = np.zeros(self._slots.size)
        self._sums = [np.zeros((self._slots.size, 1 + window.columns), np.float32) for window in windows]

    def add(self, keys: Keys, starts: Seconds, *values: Sequence[NDArray[np.generic]]) -> list[Matrix]:
        """Add flows in start order, with one list of value columns for each window.

        For each window, returns the sums as each flow sees them, its own values included: the
        count in row 0, then a row for each value column.
        """
        groups = Groups(keys)
        is_first = groups.is_first()
        runs = _Runs.beginning_at(is_first)
        slots, known = self._slots.claim(groups.keys.take(runs.firsts))
        times = starts.take(groups.row_at)
        stored_at = np.where(known, self._newest.take(slots), -np.inf).take(runs.of_place)
        now = np.maximum(times, stored_at)
        lateness, idle = (times - now).astype(np.float32), (stored_at - now).astype(np.float32)
        results = []
        for window, stored, columns in zip(self._windows, self._sums, values, strict=True):
            rows = np.stack([np.ones(len(keys), np.float32), *columns], dtype=np.float32)
            sums = _running_sums(
                rows.take(groups.row_at, 1), (times - starts[0]) / window.span, is_first, runs
            )
            sums *= _fade(lateness, window.span)
            earlier = np.multiply(stored.take(slots, 0).T, known, order="C").take(runs.of_place, 1)
            earlier *= _fade(idle, window.span)
            sums += earlier
            _as_records(stored).put(slots, _as_records(sums.T.take(runs.lasts, 0)))
            results.append(sums.take(groups.place_of, 1))
        newest = self._newest[slots] = now.take(runs.lasts)
        # The last window's count is the measure of a key: this is when it will have faded to 1.
        self._slots.appraise(slots, newest + window.span * np.log(sums[0].take(runs.lasts)))
        return results

    def set_clock_back(self, now: float) -> None:
        """Treat whatever was stored after `now` as stored at `now`."""
        ahead = np.flatnonzero(self._newest > now)
        self._newest[ahead] = now
        count = np.maximum(self._sums[-1][ahead, 0], 1)
        self._slots.appraise(ahead, now + self._windows[-1].span * np.log(count, dtype=np.float64))

    def arrays(self) -> list[NDArray[np.generic]]:
        """The whole state, as the arrays themselves, each with one row per slot."""
        return [self._slots.tags, self._slots.worth, self._newest, *self._sums]


def _as_records(matrix: Matrix) -> NDArray[np.void]:
    """Each row as one item, which numpy moves much faster."""
    return matrix.view((np.void, matrix.strides[0])).reshape(-1)


def _fade(seconds_ago: NDArray[np.float32], span: float) -> NDArray[np.float32]:
    weights: NDArray[np.float32] = np.exp(np.maximum(seconds_ago * np.float32(1 / span), _FADED))
    return weights


def _running_sums(values: Matrix, spans: Seconds, is_first: NDArray[np.bool_], groups: _Runs) -> Matrix:
    """For each place, the faded sum of its group's values up to it. `spans` is time, in spans."""
    era = np.floor(spans / _ERA)
    growth = np.exp((spans - era * _ERA).astype(np.float32)) * _FIXED_POINT
    totals = np.empty((len(values), len(spans) + 1), np.int64)
    totals[:, 0], totals[:, 1:] = 0, values * growth
    totals.cumsum(1, out=totals)
    runs = _Runs.beginning_at(is_first | (np.diff(era, prepend=0) != 0)) if era.any() else groups
    before = totals.take(runs.firsts, 1)
    if runs is not groups:  # A group's sum from one era is carried into its next.
        later = np.flatnonzero(~is_first.take(runs.firsts))
        fading = np.exp(-_ERA * (era[runs.firsts[later]] - era[runs.firsts[later - 1]]))
        before[:, later] -= ((before[:, later] - before[:, later - 1]) * fading).astype(np.int64)
    sums = before.take(runs.of_place, 1)
    np.subtract(totals[:, 1:], sums, out=sums)
    return np.divide(sums.astype(np.float32), growth)
