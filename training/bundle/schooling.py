"""Training the bundled model, in the same federated rounds as any other."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.detection.classes import NORMAL
from fedids.sidecar.progress import progress_bar
from fedids.training.bundle import material
from fedids.training.bundle.material import Effort
from fedids.training.generator.dice import Dice
from fedids.training.generator.lessons import trusted_rows
from fedids.training.learning.coordinator import Coordinator
from fedids.training.learning.local import Recipe, Site, train
from fedids.training.learning.network import Architecture, Weights, initial_weights, probabilities
from fedids.training.learning.state import Settings, State
from fedids.training.rows import Rows

ARCHITECTURE = Architecture()
_SEARCHES = 2
_OWN_SHARE = 0.15  # Of a site's draws, when it also holds generated rows.


class Groundwork(NamedTuple):
    """The first stage. No capture has a part in it, so one serves for every choice of captures."""

    weights: Weights
    generated: Rows


def lay_groundwork(kdd: Rows, effort: Effort, seed: int) -> Groundwork:
    """Train on NSL-KDD and generated traffic, and add the false alarms on fresh traffic to those rows."""
    dice = Dice(seed)
    generated = material.generated_rows(material.scenes("Generating", dice, effort.scenes), dice)
    weights = initial_weights(ARCHITECTURE, seed)
    for search in range(1, _SEARCHES + 1):
        weights = federate({"NSL-KDD": kdd}, generated, effort.rounds, seed + search, weights)
        fresh = material.scenes("Finding mistakes", dice, effort.scenes // 2)
        mistaken = material.mistaken_rows(fresh, partial(probabilities, ARCHITECTURE, weights), dice)
        generated = Rows.join([generated, mistaken, mistaken])
    return Groundwork(weights, generated)


def finish(groundwork: Groundwork, kdd: Rows, captures: Rows, effort: Effort, seed: int) -> Weights:
    own = {"NSL-KDD": kdd} | ({"captures": captures} if len(captures) else {})
    return federate(own, groundwork.generated, effort.rounds, seed, groundwork.weights)


def federate(
    own: Mapping[str, Rows],
    generated: Rows,
    rounds: int,
    seed: int,
    start: Weights | None = None,
    architecture: Architecture = ARCHITECTURE,
) -> Weights:
    """A site for each source, with the generated rows dealt out among them.

    All the sites are our own, so none is watched or clipped, and each has the same say.
    """
    # No site rehearses: `rehearsal` only sizes the coordinator's own update, which nothing here uses.
    recipe = Recipe(
        steps=150, batch=256, rehearsal=2, rate=0.006, half_life=rounds / 5, dropout=0, weight_decay=0.02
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
            coordinator.finish(train(coordinator.plan(own), sites))
            advance(1)
    return coordinator.state.weights


def _chances(rows: Rows) -> NDArray[np.float64]:
    """Two ordinary rows for each attack, and rare attacks more often than they occur."""
    ordinary = (rows.labels == NORMAL).astype(np.intp)
    chances = np.bincount(rows.labels)[rows.labels] ** -0.25
    shares: NDArray[np.float64] = chances / np.bincount(ordinary, chances, 2)[ordinary] * (1 + ordinary)
    return shares
