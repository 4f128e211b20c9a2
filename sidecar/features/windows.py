"""Windows in which a late record counts as it would have counted on time.

Suricata logs a flow when it times out, so each kind of flow is late by its own amount, of anything up to
hours. By the time a flood's SYNs are logged, a server's other flows have moved its sums on, and in those
the SYNs weigh next to nothing. So flows that are late alike also have sums of their own, on their own
clock, and a late flow sees both.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.base.arrays import Arrays
from fedids.sidecar.eve.flows import FIN, RST, SECOND, Flows, Mask
from fedids.sidecar.features.decay import DecayingSums, Seconds, Sums, Values, Window, decay
from fedids.sidecar.features.groups import Keys, combine

# Seconds. Suricata writes a record up to 11 s after its timeout, so this much disorder is within one kind.
_JITTER = 12
_LATE_SHARE = 4  # One key in this many can have late flows at once.


class Arrivals(NamedTuple):
    """What the windows need to know of a batch in start order."""

    starts: Seconds
    inside: Mask
    timeout: NDArray[np.uint16]  # The same for flows that Suricata gives the same timeout.

    @classmethod
    def of(cls, flows: Flows) -> "Arrivals":
        closed = (flows["flags_ts"] | flows["flags_tc"]) & (FIN | RST) > 0
        state = np.where(closed, np.uint16(2), flows["pkts_tc"] > 0)
        return cls(flows["start"] / SECOND, flows["inside"].copy(), state << 8 | flows["proto"])


class Windows:
    def __init__(self, size: int, windows: Mapping[str, Window]) -> None:
        self._windows = windows
        self._all, self._late = DecayingSums(size, windows), DecayingSums(size // _LATE_SHARE, windows)
        # A flow that is less late than this keeps over a third of its weight.
        self._late_from = max(_JITTER, min(window.span for window in windows.values()))

    def add(self, keys: Keys, arrivals: Arrivals, values: Values) -> dict[str, Sums]:
        """Each window's sums as each flow sees them, its own values included."""
        sums, lateness = self._all.add(keys, arrivals.starts, arrivals.inside, values)
        late = np.flatnonzero(lateness > self._late_from)
        if not len(late):
            return sums
        lateness = lateness.take(late)
        alike = np.log2(lateness).astype(np.uint64) << np.uint64(16) | arrivals.timeout.take(late)
        summed = {name: values[name].take(late) for w in self._windows.values() for name in w.columns}
        own, _ = self._late.add(
            combine(keys.take(late), alike), arrivals.starts.take(late), arrivals.inside.take(late), summed
        )
        for name, window in self._windows.items():
            lost = 1 - decay(-lateness, window.span)  # The rest is in the other sums already.
            for column, seen in sums[name].items():
                seen[late] += own[name][column] * lost
        return sums

    def set_clock_back(self, now: float) -> None:
        self._all.set_clock_back(now)
        self._late.set_clock_back(now)

    def arrays(self) -> Arrays:
        return self._all.arrays() | {f"late.{name}": array for name, array in self._late.arrays().items()}
