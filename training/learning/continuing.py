"""How to train on from a model that is already good, as a real federation does."""

from fedids.training.learning.local import Recipe
from fedids.training.learning.network import Architecture
from fedids.training.learning.state import Settings


def continuing(architecture: Architecture, seed: int = 0) -> Settings:
    """Gentler than training from scratch, and mostly rehearsal, or the model would forget what it knew."""
    recipe = Recipe(steps=20, batch=64, rehearsal=128, rate=0.002, half_life=20, dropout=0, imitate=True)
    return Settings(architecture, recipe, seed=seed, trusted_rows=30_000)
