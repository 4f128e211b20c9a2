"""From labelled flows to rows that are worth learning from."""

from collections.abc import Iterable

import numpy as np

from fedids.sidecar.detection.classes import CLASSES, NORMAL
from fedids.sidecar.eve.flows import Flows, Mask
from fedids.sidecar.features.context import CONTEXT, log_count
from fedids.sidecar.features.schema import Matrix
from fedids.training.generator.dice import Dice, Ints
from fedids.training.generator.scenes import Scene, roles, small_scene
from fedids.training.generator.sensor import live_batches
from fedids.training.labelling.sample import Examples, joined, ranks, with_features
from fedids.training.rows import Rows

# An attack's first flows look like anyone's. They are taught only once this count has reached this number.
_EVIDENT_FROM = {
    "portsweep": ("pair_new_ports_10m", 6),
    "ipsweep": ("sweep_new_hosts_4h", 8),
    "guess_passwd": ("sweep_flows_4h", 6),
}
_FLOOD_EVIDENT_FROM = ("dest_flows_10m", 15)
_EARLY = 40  # About as many of an actor's first flows decide how soon it is found, or falsely accused.
_LIVE_SHARE, _LIVE_BATCHES = 0.25, 12


def teachable(labels: Ints, context: Matrix, margin: float = 1.0) -> Mask:
    """Ordinary flows, and attack flows with evidence in the windows. A negative label is unknown."""
    needs = [_EVIDENT_FROM.get(flow_class.name, _FLOOD_EVIDENT_FROM) for flow_class in CLASSES]
    columns = np.array([CONTEXT.index(column) for column, _ in needs])
    least = log_count(np.array([count * margin for _, count in needs]))
    evident = context[np.arange(len(labels)), columns[labels]] >= least[labels]
    chosen: Mask = (labels == NORMAL) | (evident & (labels >= 0))
    return chosen


def lessons(batches: Iterable[Flows], per_role: int, dice: Dice, margin: float = 1.0) -> Examples:
    """Up to `per_role` flows of each actor, about half of them from its beginning."""
    examples = joined(list(with_features(batches)))
    usable = np.flatnonzero(teachable(examples.strata, examples.context, margin))
    role = roles(examples.flows)[usable]
    weights = 1 / (ranks(role, usable) + _EARLY) + 2 / (np.bincount(role)[role] + _EARLY)
    chosen = np.zeros(len(examples.flows), bool)
    chosen[usable[ranks(role, dice.rng.exponential(1 / weights)) < per_role]] = True
    return examples.take(chosen)


def scene_lessons(scene: Scene, per_role: int, dice: Dice) -> Examples:
    """Lessons from a scene as `scan` reads it or, for some scenes, as the service does."""
    live = dice.chance(_LIVE_SHARE)
    batches = live_batches(scene.flows, dice, len(scene.flows) // _LIVE_BATCHES) if live else [scene.flows]
    return lessons(batches, per_role, dice)


def as_rows(examples: Examples) -> Rows:
    return Rows(examples.vector, examples.context, examples.strata.copy())


def trusted_rows(seed: int, count: int) -> Rows:
    """Rows whose labels need nobody's word: many kinds of ordinary traffic, and attacks well under way."""
    dice, parts = Dice(seed), list[Rows]()
    while sum(map(len, parts)) < count:
        scene = small_scene(seed, len(parts), 1, actors=16, limit=400)
        parts.append(as_rows(lessons([scene.flows], 16, dice, margin=3)))
    rows = Rows.join(parts)
    return rows[dice.rng.permutation(len(rows))[:count]]
