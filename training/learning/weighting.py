"""How much each site counts in a round."""

from collections.abc import Sequence

import msgspec
import numpy as np

from fedids.training.learning.aggregation import Shares, lower_median
from fedids.training.learning.network import Weights

SLOPE_ROUNDS = 5
PHASE_IN_ROUNDS = 20
LEAST_PARTICIPATION = 0.25
_SLOPE_GAIN = 10  # An F1 that falls by 0.05 a round halves a site's weight.


class Participation(msgspec.Struct):
    joined: int  # The step of its first update.
    before: Weights  # The model as it was then, free of this site's influence.
    turns: int = 0
    # Measured by the coordinator on reference rows. A site reports no score, so it cannot flatter itself.
    f1: list[float] = []

    def note(self, f1: float) -> None:
        self.turns += 1
        self.f1 = [*self.f1, f1][-SLOPE_ROUNDS:]

    @property
    def participation(self) -> float:
        """From 0 to 1: less while its F1 falls, and while it is new."""
        centred = np.arange(SLOPE_ROUNDS) - (SLOPE_ROUNDS - 1) / 2
        slope = float(centred @ self.f1 / (centred @ centred)) if len(self.f1) == SLOPE_ROUNDS else 0.0
        phase = min(self.turns / PHASE_IN_ROUNDS, 1.0) if self.joined else 1.0
        return phase * min(max(1 + _SLOPE_GAIN * slope, LEAST_PARTICIPATION), 1.0)


def capped(counts: Sequence[int], cap: float) -> Shares:
    """Claimed row counts, cut to `cap` times the median; a cap of 0 leaves them."""
    claimed = np.array(counts, np.float64)
    return np.minimum(claimed, cap * lower_median(claimed)) if cap else claimed
