"""Making a few labelled flows count in training, beside thousands of ordinary ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.features.schema import Matrix
from fedids.sidecar.model.classes import NORMAL
from fedids.training.data.rows import Rows
from fedids.training.data.sample import Indices
from fedids.training.labels.labeller import PRESUMED, Stratum

# A stratum's part in training, where ordinary traffic has 1. What the model knows needs only a reminder.
_CORRECTIVE_PART, _REMINDER_PART = 1.0, 0.1
_MOST_PARTS = 2.0  # Of all labelled strata together.
_FULL_PART_ROWS = 20  # A stratum with fewer rows gets less, or they would be learned by heart.

# One incident has one rate and one size. Copies that vary by about this much cover its neighbourhood.
_JITTER, _FEWEST_COPIES = 0.12, 8000


class Oversampled(NamedTuple):
    rows: Rows
    sample_weights: NDArray[np.float64]  # How often to draw each row, relative to the others.


def oversampled(rows: Rows, stratum_of: Indices, strata: list[Stratum], flows: list[int]) -> Oversampled:
    """`flows` is the size of each stratum before sampling."""
    sizes = np.bincount(stratum_of, minlength=len(strata))
    parts = np.array([_part(index, strata, flows) for index in range(len(strata))])
    parts *= np.minimum(sizes / _FULL_PART_ROWS, 1)
    parts[PRESUMED] = 0
    parts /= max(parts.sum() / _MOST_PARTS, 1)
    parts[PRESUMED] = 1
    sample_weights = parts[stratum_of] / sizes[stratum_of]

    corrective = np.where(np.array([stratum.corrective for stratum in strata])[stratum_of], sample_weights, 0)
    if not corrective.any():
        return Oversampled(rows, sample_weights)
    # Twice the rows also give a site with corrective labels the most weight that a round allows.
    random, count = np.random.default_rng(0), max(len(rows), _FEWEST_COPIES)
    originals = rows[random.choice(len(rows), count, p=corrective / corrective.sum())]
    vector = np.expm1(_jittered(np.log1p(originals.vector), random))
    copies = Rows(vector, _jittered(originals.context, random), originals.labels)
    # The copies take most of their originals' part.
    sample_weights = np.concatenate(
        [sample_weights - 0.75 * corrective, np.full(count, 0.75 * corrective.sum() / count)]
    )
    return Oversampled(Rows.join([rows, copies]), sample_weights)


def _part(index: int, strata: list[Stratum], flows: list[int]) -> float:
    if not strata[index].corrective:
        return _REMINDER_PART
    if strata[index].kind == NORMAL:
        return _CORRECTIVE_PART
    # If the model finds most of an attack, the rest may well be its host's ordinary traffic.
    found, missed = flows[index - 1 : index + 1]
    return _CORRECTIVE_PART * missed / max(found + missed, 1)


def _jittered(values: Matrix, random: np.random.Generator) -> Matrix:
    jittered: Matrix = values * (1 + _JITTER * random.standard_normal(values.shape, np.float32).clip(-3, 3))
    return jittered
