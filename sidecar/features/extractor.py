"""The one way from flows to the model's inputs, for scanning, the service and training alike."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.base.arrays import Arrays, by_name
from fedids.sidecar.eve.flows import SECOND, Flows, ends, in_start_order
from fedids.sidecar.features.connection import connection_columns, put_client_first
from fedids.sidecar.features.context import CONTEXT, Context
from fedids.sidecar.features.groups import Keys, address_keys
from fedids.sidecar.features.recent import RecentFlows
from fedids.sidecar.features.schema import Matrix, Table, to_vector

MOST_FLOWS = 6144  # In one step. More would gain no speed, and cost memory.

# Suricata logs a flow at most its longest timeout, 10 minutes, after it ends. If most of a batch
# ended longer than this before flows that came earlier, the clock has been set back.
CLOCK_SLACK = 15 * 60 * SECOND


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

    def steps(self, flows: Flows, in_order: bool = False) -> Iterator[Features]:
        """The features of any number of flows, a bounded number at a time."""
        return map(self._step, _parts(flows, in_order))

    def tables(self, flows: Flows, in_order: bool = False) -> Iterator[tuple[Flows, Table]]:
        """Only the 41 NSL-KDD columns. An extractor that is used for this builds no context."""
        return ((part, self._table(part, address_keys(part["dest"]))) for part in _parts(flows, in_order))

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
        src, dest = address_keys(flows["src"]), address_keys(flows["dest"])
        table = self._table(flows, dest)
        return Features(flows, table, to_vector(table), self._context.matrix(flows, src, dest, table))

    def _table(self, flows: Flows, dest: Keys) -> Table:
        self._follow_clock(flows)
        table = connection_columns(flows)
        return table | self._recent.columns(flows, dest, table)

    def _follow_clock(self, flows: Flows) -> None:
        if flows["start"][0] >= self._newest[0] - CLOCK_SLACK:
            self._newest[0] = max(self._newest[0], flows["start"][-1])
            return
        now = typical_end(flows)
        if now < self._newest[0] - CLOCK_SLACK:
            self._newest[0] = now
            self._recent.seen = self._recent.seen[self._recent.seen["start"] <= now + CLOCK_SLACK]
            for window in self._context.tables.values():
                window.set_clock_back(now / SECOND)
        self._newest[0] = max(self._newest[0], flows["start"][-1])

    def snapshot(self) -> Arrays:
        """The windows, as arrays that stay valid until the next flows are added."""
        return {"recent": self._recent.seen, **self._fixed_arrays()}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """A sum that was saved without a column starts at 0."""
        self._recent.seen = by_name(arrays["recent"], self._recent.seen.dtype)
        for name, array in self._fixed_arrays().items():
            array[...] = arrays.get(name, 0)

    def _fixed_arrays(self) -> Arrays:
        arrays: Arrays = {"newest": self._newest}
        for table, sums in self._context.tables.items():
            arrays |= {f"{table}.{name}": array for name, array in sums.arrays().items()}
        return arrays


def _parts(flows: Flows, in_order: bool) -> Iterator[Flows]:
    flows = flows if in_order else in_start_order(flows)
    put_client_first(flows)
    return (flows[first : first + MOST_FLOWS] for first in range(0, len(flows), MOST_FLOWS))


def typical_end(flows: Flows) -> int:
    """The median end time, which a few wrong timestamps do not move."""
    middle = (len(flows) - 1) // 2
    return int(np.partition(ends(flows), middle)[middle])
