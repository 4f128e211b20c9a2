"""A site's training data. It has addresses, and never leaves the site."""

from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.eve.flows import Flows, Mask
from fedids.training.data.rows import Rows
from fedids.training.data.sample import Examples, ranks
from fedids.training.labels.labeller import Stratum
from fedids.training.labels.oversampling import Oversampled, oversampled


class Summary(msgspec.Struct, frozen=True):
    strata: list[Stratum]
    flows: list[int]  # Of each stratum, before sampling.
    left_out: dict[str, int]
    idle_lines: list[int]  # Labels that cover no flow.
    inputs: str  # A digest of what it was made from.
    dropped: int = 0  # Flows that had been set aside, and for which there was no more room.


@dataclass(frozen=True, eq=False)
class Dataset:
    examples: Examples
    summary: Summary
    # Labelled flows that were trained on and are not now. Their stratum is 1 if corrective, or else 0.
    set_aside: Examples
    surroundings: Flows
    # The context columns that its file lacked: estimated for labelled flows, and 0 for the others.
    new_columns: tuple[str, ...] = ()

    @cached_property
    def rows(self) -> Rows:
        return self.examples.rows

    @cached_property
    def is_labelled(self) -> Mask:
        """By a row of the labels file."""
        return np.array([stratum.basis == "label" for stratum in self.summary.strata])[self.examples.strata]

    @cached_property
    def is_held_out(self) -> Mask:
        """The third quarter, by time, of each stratum.

        Flows drawn at random would have near twins in training. The last quarter has an activity's
        highest counts, and a dismissed alert would come back on them.
        """
        strata = self.examples.strata
        later, quarter = ranks(strata, -self.examples.flows["start"]), np.bincount(strata)[strata] // 4
        return (quarter <= later) & (later < 2 * quarter)

    @property
    def train(self) -> Rows:
        return self._oversampled.rows

    @property
    def sample_weights(self) -> NDArray[np.float64]:
        """How often to draw each row of `train`."""
        return self._oversampled.sample_weights

    @cached_property
    def _oversampled(self) -> Oversampled:
        trained = ~self.is_held_out
        return oversampled(
            self.rows[trained], self.examples.strata[trained], self.summary.strata, self.summary.flows
        )
