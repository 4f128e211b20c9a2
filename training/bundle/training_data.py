"""The rows that each kind of site brings to the training of the bundled model."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fedids.sidecar.base.progress import progress_bar
from fedids.sidecar.eve.flows import Flows
from fedids.sidecar.features.schema import Matrix
from fedids.sidecar.model.classes import NORMAL
from fedids.training.data.rows import Rows
from fedids.training.data.sample import Examples, joined, ranks, with_features
from fedids.training.synthetic.random_generator import RandomGenerator
from fedids.training.synthetic.samples import all_examples, in_either_order, samples, scene_samples
from fedids.training.synthetic.scenes import Scene, actor_indices, network, small_scene
from fedids.training.synthetic.sensor import live_batches

# Lower seeds are left for testing.
FIRST_TRAINING_SEED = 1_000_000

_ROWS_AN_ACTOR, _ROWS_A_CAPTURE, _MISTAKES_AN_ACTOR = 24, 150, 16
_SCENES_A_NETWORK = 250
_WITHOUT_CONTEXT = 0.02
_SUSPECTED = 0.3


class Effort(NamedTuple):
    scenes: int = 4000  # Each search for mistakes takes half as many again.
    rounds: int = 100  # Of each training run.


def scenes(title: str, generator: RandomGenerator, count: int) -> Iterator[Scene]:
    """Small scenes, and now and then an hour or two of a whole network."""
    seed = int(generator.rng.integers(FIRST_TRAINING_SEED, 1 << 40))
    with progress_bar(title, count, "scene") as advance:
        for number in range(count):
            yield small_scene(seed, number)
            if number % _SCENES_A_NETWORK == _SCENES_A_NETWORK - 1:
                yield network(seed + number, generator.between(2000, 9000), 30)
            advance(1)


def generated_rows(made: Iterable[Scene], generator: RandomGenerator) -> Rows:
    rows = Rows.join(scene_samples(scene, _ROWS_AN_ACTOR, generator) for scene in made)
    # NSL-KDD has no context. Some of these rows lose theirs too, so that its absence tells nothing.
    rows.context[generator.mask(_WITHOUT_CONTEXT, len(rows))] = 0
    return rows


def mistaken_rows(
    made: Iterable[Scene], predict: Callable[[Rows], Matrix], generator: RandomGenerator
) -> Rows:
    """The ordinary flows that a model takes for attacks: a few of each actor, out of all that it made."""

    def suspects(examples: Examples) -> Examples:
        attack = 1 - predict(examples.rows)[:, NORMAL]
        return examples.take((examples.labels == NORMAL) & (attack > _SUSPECTED))

    parts = []
    for scene in made:
        suspected = joined(
            [suspects(batch) for batch in with_features(in_either_order(scene.flows, generator))]
        )
        lots = generator.rng.random(len(suspected.flows))
        parts.append(suspected.take(ranks(actor_indices(suspected.flows), lots) < _MISTAKES_AN_ACTOR).rows)
    return Rows.join(parts)


def capture_rows(flows: Flows, seed: int) -> Rows:
    """The same number from each capture, as `scan` and as the service would see it."""
    generator = RandomGenerator(seed)
    orders = ([flows], live_batches(flows, generator, len(flows) // 50))
    rows = Rows.join(samples(all_examples(batches), _ROWS_A_CAPTURE, generator) for batches in orders)
    return rows[np.resize(np.arange(len(rows)), 2 * _ROWS_A_CAPTURE)] if len(rows) else rows
