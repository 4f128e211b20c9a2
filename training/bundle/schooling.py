"""Training the bundled model, in the same federated rounds as any other."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.detection.classes import NORMAL
from fedids.sidecar.progress import progress_bar
from fedids.training.bundle import material
from fedids.training.generator.dice import Dice
from fedids.training.generator.lessons import trusted_rows
from fedids.training.learning.coordinator import Coordinator
from fedids.training.learning.local import Recipe, Site, train
from fedids.training.learning.network import Architecture, Weights, probabilities
from fedids.training.learning.state import Settings, State
from fedids.training.rows import Rows

ARCHITECTURE = Architecture()
_OWN_SHARE = 0.15  # Of a site's draws, when it also holds generated rows.


class Effort(NamedTuple):
    scenes: int = 4000  # Half as many again are searched for mistakes.
    rounds: int = 100  # In each of the two stages.


class Groundwork(NamedTuple):
    """The first stage. No capture has a part in it, so one serves for every choice of captures."""

    weights: Weights
    generated: Rows


def lay_groundwork(kdd: Rows, effort: Effort, seed: int) -> Groundwork:
    """Train on NSL-KDD and generated traffic, then collect that model's false alarms on fresh traffic."""
    dice = Dice(seed)
    generated = material.generated_rows(material.scenes("Generating", 2 * seed, effort.scenes), dice)
    weights = federate({"NSL-KDD": kdd}, generated, effort.rounds, seed)
    fresh = material.scenes("Finding mistakes", 2 * seed + 1, effort.scenes // 2)
    mistaken = material.mistaken_rows(fresh, partial(probabilities, ARCHITECTURE, weights), dice)
    return Groundwork(weights, Rows.join([generated, mistaken]))


def finish(groundwork: Groundwork, kdd: Rows, captures: Rows, effort: Effort, seed: int) -> Weights:
    own = {"NSL-KDD": kdd, "captures": captures}
    return federate(own, groundwork.generated, effort.rounds, seed + 1, groundwork.weights)


def federate(
    own: Mapping[str, Rows],
    generated: Rows,
    rounds: int,
    seed: int,
    start: Weights | None = None,
    architecture: Architecture = ARCHITECTURE,
    **kw,
) -> Weights:
    """A site for each source, with the generated rows dealt out among them.

    All the sites are our own, so none is watched or clipped, and each has the same say.
    """
    recipe = Recipe(
        **dict(
            steps=150, batch=256, rehearsal=2, rate=0.006, half_life=rounds / 5, dropout=0, weight_decay=0.02
        )
        | kw
    )
    settings = Settings(
        architecture, recipe, rounds, seed, clip=False, count_cap=1, detector="none", scheduler=False
    )
    coordinator = Coordinator(State.start(settings, start), trusted_rows(seed, 500))
    sites = []
    for place, (name, rows) in enumerate(own.items()):
        dealt = generated[place :: len(own)]
        chances = np.concatenate([_chances(rows) * _OWN_SHARE, _chances(dealt) * (1 - _OWN_SHARE)])
        sites.append(Site.prepare(name, Rows.join([rows, dealt]), architecture, recipe, chances))
    with progress_bar("Training", rounds, "round") as advance:
        while not coordinator.finished:
            coordinator.finish(train(coordinator.plan(own), sites, coordinator.trusted))
            advance(1)
    return coordinator.state.weights


def _chances(rows: Rows) -> NDArray[np.float64]:
    """Two ordinary rows for each attack, and rare attacks more often than they occur."""
    ordinary = (rows.labels == NORMAL).astype(np.intp)
    chances = np.bincount(rows.labels)[rows.labels] ** -0.25
    shares: NDArray[np.float64] = chances / np.bincount(ordinary, chances, 2)[ordinary] * (1 + ordinary)
    return shares
