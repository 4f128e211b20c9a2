"""The rows of one simulation."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fedids.training.learning.local import Chances, Site
from fedids.training.learning.state import Settings
from fedids.training.rows import Rows


@dataclass(frozen=True, eq=False)
class Data:
    description: str
    sites: dict[str, Rows]
    tested_on: str
    test: Rows
    novel: NDArray[np.bool_] | None = None  # Test rows of attacks that have no class.
    kdd: bool = False
    chances: dict[str, Chances] = field(default_factory=dict)  # Of sites that have their own sampler.

    def site(self, name: str, settings: Settings) -> Site:
        rows, chances = self.sites[name], self.chances.get(name)
        return Site.prepare(name, rows, settings.architecture, settings.recipe, chances)

    def pooled(self, settings: Settings) -> Site:
        """All rows in one place."""
        own = [chances / chances.mean() for chances in self.chances.values()]
        rows, chances = Rows.join(self.sites.values()), np.concatenate(own) if own else None
        return Site.prepare("central", rows, settings.architecture, settings.recipe, chances)
