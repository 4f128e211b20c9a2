"""The one way from flows to the model's inputs, for scanning, the service and training alike."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.eve.flows import SECOND, Flows, ends, in_start_order
from fedids.sidecar.features.connection import connection_columns, put_client_first
from fedids.sidecar.features.context import CONTEXT, Context
from fedids.sidecar.features.groups import address_keys
from fedids.sidecar.features.recent import RecentFlows
from fedids.sidecar.features.schema import Matrix, Table, to_vector

MOST_FLOWS = 6144  # In one step. More would gain no speed, and cost memory.

# Suricata logs a flow at most its longest timeout, 10 minutes, after it ends. If most of a batch
# ended longer than this before flows that came earlier, the clock has been set back.
CLOCK_SLACK = 15 * 60 * SECOND

Arrays = dict[str, NDArray[Any]]


class Features(NamedTuple):
    flows: Flows  # In start order, which is the order of the rows below.
    table: Table
    vector: Matrix
    context: Matrix


class Extractor:
    """Keeps the windows. Batches may come in any order; a late flow sees what has arrived so far."""

    def __init__(self) -> None:
        self._recent = RecentFlows()
        self._context = Context()
        self._newest = np.zeros(1, np.int64)

    def steps(self, flows: Flows) -> Iterator[Features]:
        """The features of any number of flows, a bounded number at a time."""
        flows = in_start_order(flows)
        put_client_first(flows)
        for first in range(0, len(flows), MOST_FLOWS):
            yield self._step(flows[first : first + MOST_FLOWS])

    def extract(self, flows: Flows) -> Features:
        """The features of all these flows at once."""
        steps = list(self.steps(flows))
        if not steps:
            table = connection_columns(flows)
            return Features(flows, table, to_vector(table), np.empty((0, len(CONTEXT)), np.float32))
        ordered, tables, vectors, contexts = zip(*steps, strict=True)
        table = {name: np.concatenate([part[name] for part in tables]) for name in tables[0]}
        return Features(np.concatenate(ordered), table, np.concatenate(vectors), np.concatenate(contexts))

    def _step(self, flows: Flows) -> Features:
        self._follow_clock(flows)
        src, dest = address_keys(flows["src"]), address_keys(flows["dest"])
        table = connection_columns(flows)
        table |= self._recent.columns(flows, dest, table)
        return Features(flows, table, to_vector(table), self._context.matrix(flows, src, dest, table))

    def _follow_clock(self, flows: Flows) -> None:
        now = typical_end(flows)
        if now < self._newest[0] - CLOCK_SLACK:
            self._newest[0] = now
            self._recent.seen = self._recent.seen[self._recent.seen["start"] <= now + CLOCK_SLACK]
            for window in self._context.windows.values():
                window.set_clock_back(now / SECOND)
        self._newest[0] = max(self._newest[0], flows["start"][-1])

    def snapshot(self) -> Arrays:
        """The windows, as arrays that stay valid until the next flows are added."""
        return {"recent": self._recent.seen, **self._fixed_arrays()}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._recent.seen = arrays["recent"].astype(self._recent.seen.dtype)
        for name, array in self._fixed_arrays().items():
            array[...] = arrays[name]

    def _fixed_arrays(self) -> Arrays:
        arrays: Arrays = {"newest": self._newest}
        for name, window in self._context.windows.items():
            arrays |= {f"{name}_{index}": array for index, array in enumerate(window.arrays())}
        return arrays


def typical_end(flows: Flows) -> int:
    """The median end time, which a few wrong timestamps do not move."""
    middle = (len(flows) - 1) // 2
    return int(np.partition(ends(flows), middle)[middle])
