"""Labelled rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.features.schema import VECTOR, Matrix
from fedids.sidecar.model.classes import CLASSES

Labels = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Rows:
    vector: Matrix  # The 122 unscaled features.
    context: Matrix  # The second input; all zeros where a source has none.
    labels: Labels  # Indices in CLASSES.

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: slice | NDArray[Any]) -> Self:
        return type(self)(self.vector[chosen], self.context[chosen], self.labels[chosen])

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        every = [cls.empty(), *parts]
        return cls(
            np.concatenate([part.vector for part in every]),
            np.concatenate([part.context for part in every]),
            np.concatenate([part.labels for part in every]),
        )

    @classmethod
    def without_context(cls, vector: Matrix, labels: Labels) -> Self:
        return cls(vector, np.zeros((len(labels), len(CONTEXT)), np.float32), labels)

    @classmethod
    def empty(cls) -> Self:
        return cls.without_context(np.zeros((0, len(VECTOR)), np.float32), np.zeros(0, np.int64))

    def counts(self) -> dict[str, int]:
        """Rows by class name, for the classes that have any."""
        return {CLASSES[index].name: int(n) for index, n in enumerate(np.bincount(self.labels)) if n}


def columns_by_name(matrix: Matrix, names: Sequence[str], wanted: Sequence[str]) -> Matrix:
    """The `wanted` columns of a matrix whose own are `names`. One that it lacks is 0."""
    result = np.zeros((len(matrix), len(wanted)), np.float32)
    shared = [name for name in wanted if name in names]
    result[:, [wanted.index(name) for name in shared]] = matrix[:, [names.index(name) for name in shared]]
    return result
