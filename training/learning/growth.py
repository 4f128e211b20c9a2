"""Giving an older network the columns and classes that fedids has now, without changing its verdicts."""

import msgspec
import numpy as np

from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.features.schema import VECTOR, Matrix
from fedids.sidecar.model.classes import CLASS_INDEX
from fedids.training.data.rows import columns_by_name
from fedids.training.learning.network import KDD_ARCHITECTURE, Architecture, Weights

# A new class starts as a copy of ordinary traffic with this much less bias. On any input it is then
# 160,000 times less likely than that, and yet within reach of training on the flows that the model misses.
_HANDICAP = 12.0


def current(old: Architecture) -> Architecture:
    """A network without a second input gets none, and NSL-KDD's keeps its published classes."""
    if not old.context and old.classes == KDD_ARCHITECTURE.classes:
        return old
    return msgspec.structs.replace(old, context=CONTEXT if old.context else (), classes=tuple(CLASS_INDEX))


def grown_update(old: Architecture, update: Weights) -> Weights:
    """A difference of weights, for `current(old)`. It moves none of the new ones."""
    return _rearranged(old, update, start_classes=False)


def grown_weights(old: Architecture, weights: Weights) -> Weights:
    """The same model, for `current(old)`. It ignores the new columns until it is trained."""
    return _rearranged(old, weights, start_classes=True)


def _rearranged(old: Architecture, weights: Weights, start_classes: bool) -> Weights:
    if len(weights) != old.size:
        raise ValueError(f"it has {len(weights)} weights where its network has {old.size}")
    if (new := current(old)) == old:
        return weights
    first, *middle, last = _layers(old, weights)
    context = columns_by_name(first[len(VECTOR) : -1].T, old.context, new.context).T
    outputs = columns_by_name(last, old.classes, new.classes)
    if start_classes:
        added = np.isin(new.classes, old.classes, invert=True)
        outputs[:, added] = last[:, [old.classes.index("normal")]]
        outputs[-1, added] -= _HANDICAP
    return np.concatenate([first[: len(VECTOR)], context, first[-1], *middle, outputs], axis=None)


def _layers(architecture: Architecture, weights: Weights) -> list[Matrix]:
    """Each layer as a row for each input, and a last row of biases."""
    shapes = [(inputs + 1, outputs) for inputs, outputs in architecture.shapes]
    parts = np.split(weights, np.cumsum(np.prod(shapes, axis=1))[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
