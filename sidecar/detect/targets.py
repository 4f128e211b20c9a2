"""Noticing that an attacker has turned to something else, which is more than a sweep going on."""

import msgspec
import numpy as np

from fedids.sidecar.detect.tally import services_of
from fedids.sidecar.eve.flows import SECOND, Flows, Mask
from fedids.sidecar.features.groups import combine, host_keys

MOST = 512  # Targets that are remembered. Past that, one that comes again counts as new.
FEW = 3
_PAUSE, _PAUSE_GAPS, _ALWAYS_A_PAUSE = 30 * SECOND, 8, 300 * SECOND


class Targets(msgspec.Struct):
    """A target is a service on a victim."""

    keys: bytes = b""
    count: int = 0
    first: int = 0  # When the first and the latest new ones were attacked.
    last: int = 0
    victims: list[int] = []  # The first of each, up to one more than a few.
    services: list[int] = []

    def hold(self, flows: Flows) -> Mask:
        """Which flows go to one of the targets or, if those are too many to remember, to their services."""
        if self.count > MOST:
            return np.isin(services_of(flows), self.services)
        return np.isin(_keys(flows), np.frombuffer(self.keys, np.uint32))

    def add(self, flows: Flows) -> np.void | None:
        """Take flows in start order. Returns the last one that turns to something else, if any does.

        That is a new victim or service beside only a few, or any new target after a pause in new ones.
        """
        victims, services = host_keys(flows, "dest") >> np.uint64(32), services_of(flows)
        keys = _keys(flows)
        known = np.frombuffer(self.keys, np.uint32)
        firsts = np.unique(np.concatenate([known, keys]), return_index=True)[1] - len(known)
        if not len(rows := np.sort(firsts[firsts >= 0])):
            return None
        self.keys += keys.take(rows[: MOST - len(known)]).tobytes()
        turns = self._after_pause(flows["start"].take(rows))
        for few, values in ((self.victims, victims.take(rows)), (self.services, services.take(rows))):
            for at in (
                np.sort(np.unique(values, return_index=True)[1])[: 2 * FEW + 1] if len(few) <= FEW else ()
            ):
                if len(few) <= FEW and (value := int(values[at])) not in few:
                    few.append(value)
                    turns[at] = True
        return flows[rows[turns][-1]] if turns.any() else None

    def _after_pause(self, starts: np.ndarray) -> np.ndarray:
        """A pause is five minutes, or half a minute that is long beside the gaps between earlier targets."""
        if not self.count:
            self.first = self.last = int(starts[0])
        before = np.maximum(np.concatenate([[self.last], starts[:-1]]), self.last)
        usual_gap = (before - self.first) / np.maximum(self.count + np.arange(len(starts)) - 1, 1)
        self.count, self.last = self.count + len(starts), max(self.last, int(starts[-1]))
        paused: np.ndarray = starts - before > np.clip(_PAUSE_GAPS * usual_gap, _PAUSE, _ALWAYS_A_PAUSE)
        return paused


def _keys(flows: Flows) -> np.ndarray:
    keys = combine(host_keys(flows, "dest") >> np.uint64(32), services_of(flows).view(np.uint64))
    return (keys >> np.uint64(32)).astype(np.uint32)
