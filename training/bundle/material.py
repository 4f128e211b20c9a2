"""The rows that each kind of site brings to the training of the bundled model."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fedids.sidecar.detection.classes import NORMAL
from fedids.sidecar.eve.flows import Flows
from fedids.sidecar.features.schema import Matrix
from fedids.sidecar.progress import progress_bar
from fedids.training.generator.dice import Dice
from fedids.training.generator.lessons import all_examples, as_rows, in_either_order, lessons, scene_lessons
from fedids.training.generator.scenes import Scene, network, roles, small_scene
from fedids.training.generator.sensor import live_batches
from fedids.training.labelling.sample import Examples, joined, ranks, with_features
from fedids.training.rows import Rows

# Lower seeds are left for testing.
FIRST_TRAINING_SEED = 1_000_000

_ROWS_AN_ACTOR, _ROWS_A_CAPTURE, _MISTAKES_AN_ACTOR = 24, 150, 16
_SCENES_A_NETWORK = 250
_WITHOUT_CONTEXT = 0.02
_SUSPECTED = 0.3


class Effort(NamedTuple):
    scenes: int = 4000  # Each search for mistakes takes half as many again.
    rounds: int = 100  # Of each training.


def scenes(title: str, dice: Dice, count: int) -> Iterator[Scene]:
    """Small scenes, and now and then an hour or two of a whole network."""
    seed = int(dice.rng.integers(FIRST_TRAINING_SEED, 1 << 40))
    with progress_bar(title, count, "scene") as advance:
        for number in range(count):
            yield small_scene(seed, number)
            if number % _SCENES_A_NETWORK == _SCENES_A_NETWORK - 1:
                yield network(seed + number, dice.between(2000, 9000), 30)
            advance(1)


def generated_rows(made: Iterable[Scene], dice: Dice) -> Rows:
    rows = Rows.join(scene_lessons(scene, _ROWS_AN_ACTOR, dice) for scene in made)
    # NSL-KDD has no context. Some of these rows lose theirs too, so that its absence tells nothing.
    rows.context[dice.mask(_WITHOUT_CONTEXT, len(rows))] = 0
    return rows


def mistaken_rows(made: Iterable[Scene], predict: Callable[[Rows], Matrix], dice: Dice) -> Rows:
    """The ordinary flows that a model takes for attacks: a few of each actor, out of all that it made."""

    def suspects(examples: Examples) -> Examples:
        attack = 1 - predict(as_rows(examples))[:, NORMAL]
        return examples.take((examples.strata == NORMAL) & (attack > _SUSPECTED))

    parts = []
    for scene in made:
        suspected = joined([suspects(batch) for batch in with_features(in_either_order(scene.flows, dice))])
        lots = dice.rng.random(len(suspected.flows))
        parts.append(as_rows(suspected.take(ranks(roles(suspected.flows), lots) < _MISTAKES_AN_ACTOR)))
    return Rows.join(parts)


def capture_rows(flows: Flows, seed: int) -> Rows:
    """The same number from each capture, as `scan` and as the service would see it."""
    dice = Dice(seed)
    orders = ([flows], live_batches(flows, dice, len(flows) // 50))
    rows = Rows.join(lessons(all_examples(batches), _ROWS_A_CAPTURE, dice) for batches in orders)
    return rows[np.resize(np.arange(len(rows)), 2 * _ROWS_A_CAPTURE)] if len(rows) else rows
