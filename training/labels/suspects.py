"""Who attacked or was flagged, and when.

A signature fires on one flow in many, and the model needs some flows before it is sure. The rest
of such an attack must not be learned as ordinary traffic.
"""

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.eve.flows import SECOND, Flows, Mask
from fedids.sidecar.features.groups import Keys, address_keys, combine
from fedids.sidecar.model.classes import FAMILIES

_HOUR = 3600 * SECOND
_ENOUGH = 5  # Flagged flows in one hour. A stray one says nothing about its neighbours.
_MOST_KEYS = 1_000_000


class Suspects:
    def __init__(self) -> None:
        self._keys, self._counts = np.empty(0, np.uint64), np.empty(0)
        self._pending: list[tuple[Keys, int]] = []
        self._waiting = 0

    def add(self, flows: Flows, families: NDArray[np.int64], *, certain: bool) -> None:
        if not len(flows):
            return
        pair, sweep, victim = _activities(flows, 0)
        flood = families == FAMILIES.index("dos")
        keys = np.concatenate([pair[~flood], sweep[~flood], victim[flood]])
        self._pending.append((keys, _ENOUGH if certain else 1))
        self._waiting += len(keys)
        if self._waiting > _MOST_KEYS:
            self._count()

    def involve(self, flows: Flows) -> Mask:
        """Which flows belong to a suspect activity of their own hour, or of one beside it."""
        self._count()
        activities = np.array([key for hours in (-1, 0, 1) for key in _activities(flows, hours)])
        return np.asarray(np.isin(activities, self._keys[self._counts >= _ENOUGH]).any(axis=0))

    def _count(self) -> None:
        keys = np.concatenate([self._keys, *(keys for keys, _ in self._pending)])
        counts = np.concatenate([self._counts, *(np.full(len(k), weight) for k, weight in self._pending)])
        keys, places = np.unique(keys, return_inverse=True)
        counts = np.bincount(places, counts).astype(np.float64)
        busiest = np.argsort(-counts)[:_MOST_KEYS]
        self._keys, self._counts, self._pending, self._waiting = keys[busiest], counts[busiest], [], 0


def _activities(flows: Flows, hours_later: int) -> tuple[Keys, Keys, Keys]:
    """Keys for a source with its destination, a source with its port, and a destination alone."""
    hour = (flows["start"] // _HOUR + hours_later).astype(np.uint64)
    source, destination = combine(address_keys(flows["src"]), hour), address_keys(flows["dest"])
    return combine(source, destination), combine(source, flows["dest_port"]), combine(destination, hour)
