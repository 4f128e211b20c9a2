"""The rows of one simulation."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fedids.training.data.rows import Rows
from fedids.training.learning.local import SampleWeights, Site
from fedids.training.learning.state import Settings


@dataclass(frozen=True, eq=False)
class Data:
    description: str
    sites: dict[str, Rows]
    tested_on: str
    test: Rows
    novel: NDArray[np.bool_] | None = None  # Test rows of attacks that have no class.
    kdd: bool = False
    # Of sites that have their own sampler.
    sample_weights: dict[str, SampleWeights] = field(default_factory=dict)

    def site(self, name: str, settings: Settings) -> Site:
        rows, sample_weights = self.sites[name], self.sample_weights.get(name)
        return Site.prepare(name, rows, settings.architecture, settings.recipe, sample_weights)

    def pooled(self, settings: Settings) -> Site:
        """All rows in one place."""
        own = [of_site / of_site.mean() for of_site in self.sample_weights.values()]
        rows, sample_weights = Rows.join(self.sites.values()), np.concatenate(own) if own else None
        return Site.prepare("central", rows, settings.architecture, settings.recipe, sample_weights)
