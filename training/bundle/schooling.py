"""Training the bundled model, in the same federated rounds as any other."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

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

_GENERATED_SITES = 3


class Effort(NamedTuple):
    scenes: int = 4000  # Half as many again are searched for mistakes.
    rounds: int = 200  # In each of the two stages.


class Source(NamedTuple):
    rows: Rows
    share: float  # Of the say in each round.


class Groundwork(NamedTuple):
    """The first stage. No capture has a part in it, so one serves for every choice of captures."""

    weights: Weights
    sources: dict[str, Source]


def kdd_source(rows: Rows) -> dict[str, Source]:
    return {"NSL-KDD": Source(rows, 0.25)}


def capture_source(rows: Rows) -> dict[str, Source]:
    return {"captures": Source(rows, 0.3)} if len(rows) else {}


def lay_groundwork(kdd: Rows, effort: Effort, seed: int) -> Groundwork:
    """Train on NSL-KDD and generated traffic, then collect that model's false alarms on fresh traffic."""
    architecture, dice = Architecture(), Dice(seed)
    generated = material.generated_rows(material.scenes("Generating", 2 * seed, effort.scenes), dice)
    weights = federate(architecture, kdd_source(kdd) | _dealt(generated), effort.rounds, seed)
    fresh = material.scenes("Finding mistakes", 2 * seed + 1, effort.scenes // 2)
    mistaken = material.mistaken_rows(fresh, partial(probabilities, architecture, weights), dice)
    return Groundwork(weights, kdd_source(kdd) | _dealt(Rows.join([generated, mistaken])))


def finish(groundwork: Groundwork, captures: Rows, effort: Effort, seed: int) -> Weights:
    sources = groundwork.sources | capture_source(captures)
    return federate(Architecture(), sources, effort.rounds, seed + 1, groundwork.weights)


def federate(
    architecture: Architecture,
    sources: Mapping[str, Source],
    rounds: int,
    seed: int,
    start: Weights | None = None,
) -> Weights:
    """One site for each source. All are our own, so none is watched, clipped or made to rehearse."""
    recipe = Recipe(
        steps=25, batch=256, rehearsal=0, rate=0.008, half_life=rounds / 5, dropout=0.0, weight_decay=0.02
    )
    settings = Settings(
        architecture, recipe, rounds, seed, clip=False, count_cap=0, detector="none", scheduler=False
    )
    coordinator = Coordinator(State.start(settings, start), trusted_rows(seed, 500))
    sites = [
        Site.prepare(name, s.rows, architecture, recipe, _chances(s.rows)) for name, s in sources.items()
    ]
    with progress_bar("Training", rounds, "round") as advance:
        while not coordinator.finished:
            updates = train(coordinator.plan(sources), sites)
            # A site's say follows the rows that it claims.
            coordinator.finish(
                {n: type(u)(u.delta, round(1000 * sources[n].share)) for n, u in updates.items()}
            )
            advance(1)
    return coordinator.state.weights


def _dealt(rows: Rows) -> dict[str, Source]:
    return {f"generated {n + 1}": Source(rows[n::_GENERATED_SITES], 1.0) for n in range(_GENERATED_SITES)}


def _chances(rows: Rows) -> np.ndarray:
    """Every site draws two ordinary rows for each attack, and rare attacks more often than they occur."""
    ordinary = rows.labels == NORMAL
    chances = np.bincount(rows.labels)[rows.labels] ** -0.25
    totals = np.bincount(ordinary, chances, minlength=2)
    weights: np.ndarray = chances / totals[ordinary * 1] * (1 + ordinary)
    return weights
