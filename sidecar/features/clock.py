"""Telling a clock that was set back from records that are merely late.

The windows serve late records well, so there is no hurry: the clock has gone back only if time goes on
for a good while without one record from where it was.
"""

import numpy as np

from fedids.sidecar.eve.flows import SECOND, Flows, ends

_SLACK = 15 * 60 * SECOND
BEYOND_ANY_TIMEOUT = 30 * 86400 * SECOND
_BATCHES = 20  # After so many, records with the shortest timeout have come too.


class Clock:
    def __init__(self) -> None:
        self.newest = np.zeros(1, np.int64)
        self.behind = np.zeros(3, np.int64)  # Batches in a row that were, and from when to when they went.

    def step_back(self, flows: Flows) -> int | None:
        """Take a batch in start order. Returns the time that the clock has gone back to, if it has."""
        newest, start = int(self.newest[0]), int(flows["start"][-1])
        if start >= newest - _SLACK or (end := int(ends(flows).max())) >= newest - _SLACK:
            self.newest[0], self.behind[:] = max(newest, start), 0
            return None
        batches, first, last = self.behind.tolist()
        last = max(last, end) if batches else end
        first = last if batches <= _BATCHES else first
        if last - first > _SLACK or last < newest - BEYOND_ANY_TIMEOUT:
            self.newest[0], self.behind[:] = last, 0
            return int(last)
        self.behind[:] = batches + 1, first, last
        return None
