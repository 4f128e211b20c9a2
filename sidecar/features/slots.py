"""A fixed number of slots for keys that come and go: a set-associative cache in numpy."""

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.base.arrays import Arrays
from fedids.sidecar.eve.flows import Mask
from fedids.sidecar.features.groups import Keys, Rows

WAYS = 8
_MOST_NEW = 6  # In one set and batch, so that a burst of new keys leaves the set's best ones alone.
_IN_USE = np.iinfo(np.uint32).max


class Slots:
    """A new key takes the slot, among the WAYS that it may use, whose `priority` is lowest.

    Keys that get no slot share the very last one, which no key ever finds again. Up to half
    of a set is safe for keys of inside sources, so that no flood from outside makes us forget those.
    """

    def __init__(self, size: int) -> None:
        self.size = size + WAYS
        self.tags = np.zeros(self.size, np.uint32)
        self.priority = np.zeros(self.size, np.uint32)
        self.inside = np.zeros(self.size, bool)
        self._shift = np.uint64(65 - (size // WAYS).bit_length())

    def claim(self, keys: Keys, inside: Mask, stale: float) -> tuple[Rows, NDArray[np.bool_]]:
        """The slot of each distinct key, and whether the key had it already. Call `set_priority` next.

        A key whose priority is below `stale` is not safe, even if it is an `inside` one.
        """
        sets = (keys >> self._shift).view(np.intp)
        tags = (keys >> np.uint64(18)).astype(np.uint32) | np.uint32(1 << 31)
        # A set's eight comparisons, read as one word, have a bit in the byte of the way that matched.
        matches = (self.tags.reshape(-1, WAYS).take(sets, 0).reshape(-1) == tags.repeat(WAYS)).view("<u8")
        known = matches > 0
        slots = np.where(known, sets * WAYS + (np.bitwise_count(matches - np.uint64(1) & ~matches) >> 3), -1)
        self.priority[slots] = _IN_USE
        waiting = np.flatnonzero(~known)
        for _ in range(_MOST_NEW):
            if not len(waiting):
                break
            wanted = sets.take(waiting)
            priority = self.priority.reshape(-1, WAYS).take(wanted, 0)
            safe = self.inside.reshape(-1, WAYS).take(wanted, 0) & (priority >= stale)
            safe &= ((np.bitwise_count(safe.view("<u8")[:, 0]) <= WAYS // 2) & ~inside.take(waiting))[:, None]
            priority[safe] = _IN_USE
            chosen = wanted * WAYS + priority.argmin(1)
            free = priority[np.arange(len(wanted)), chosen - wanted * WAYS] != _IN_USE
            granted = free.copy()  # Keys come sorted, so rivals for a slot are neighbours.
            granted[1:] &= chosen[1:] != chosen[:-1]
            slots[waiting[granted]] = chosen[granted]
            self.priority[chosen[free]] = _IN_USE
            self.inside[chosen[free]] = False
            waiting = waiting[free & ~granted]
        self.tags[slots] = tags
        self.inside[slots[inside]] = True
        return slots, known

    def set_priority(self, slots: Rows, keep_until: NDArray[np.float64]) -> None:
        self.priority[slots] = np.minimum(np.maximum(keep_until, 1), _IN_USE - 1)

    def arrays(self) -> Arrays:
        return {"tags": self.tags, "priority": self.priority, "inside": self.inside}
