"""What a simulation puts its federation through."""

import msgspec

from fedids.training.learning.choices import AttackKind


class Attack(msgspec.Struct, frozen=True):
    kind: AttackKind
    sites: tuple[str, ...]
    start: int = 1  # Its first round.
    period: int = 0  # It is on for this many rounds, then off for as many; 0 is always on.
    # Multiplies a forged update. For `adaptive`, the share of the way from the prediction to `scaling`.
    strength: float = 1.0

    def active(self, number: int) -> bool:
        return number >= self.start and not (self.period and (number - self.start) // self.period % 2)


class Experiment(msgspec.Struct, frozen=True):
    attack: Attack | None = None
    absence: float = 0.0  # Each site's chance of missing a round.
    joins: dict[str, int] = {}  # The first round of the sites that come late.
