"""From labelled flows to rows that are worth learning from."""

from collections.abc import Iterable

import numpy as np

from fedids.sidecar.eve.flows import Flows, Mask
from fedids.sidecar.eve.home import Home
from fedids.sidecar.features.context import CONTEXT, log_count
from fedids.sidecar.features.schema import Matrix
from fedids.sidecar.model.classes import CLASSES, NORMAL
from fedids.training.data.rows import Rows
from fedids.training.data.sample import Examples, joined, ranks, with_features
from fedids.training.synthetic.random_generator import Ints, RandomGenerator
from fedids.training.synthetic.scenes import Scene, actor_indices, small_scene
from fedids.training.synthetic.sensor import live_batches

# An attack's first flows look like anyone's. They are used only once one of these counts has been reached.
_EVIDENT_FROM = {
    "portsweep": {"pair_new_ports_10m": 6},
    "ipsweep": {"sweep_new_hosts_4h": 8},
    "guess_passwd": {"sweep_flows_4h": 6, "sweep_tries_4h": 8, "service_new_sources_30m": 9},
    "web_scan": {"target_not_found_1h": 25},
    "spam": {"sweep_new_hosts_4h": 15},
    "http_flood": {"dest_flows_10m": 15, "target_requests_1m": 900},
    "smurf": {"dest_flows_10m": 15, "many_packets": 20},
}
_FLOOD_EVIDENT_FROM = {"dest_flows_10m": 15}
_EARLY = 40  # About as many of an actor's first flows decide how soon it is found, or falsely accused.
_INNOCENT = 3  # So few flows of any shape are a slip of the hand, and are labelled ordinary.
_WITHIN_A_FLOW = ("tries", "requests", "many_packets")  # Unless one of these is more.
_LIVE_SHARE = 0.25


def has_evidence(labels: Ints, context: Matrix, margin: float = 1.0) -> Mask:
    """Ordinary flows, and attack flows with evidence in the windows. A negative label is unknown."""
    chosen: Mask = labels == NORMAL
    for label in np.unique(labels[labels > NORMAL]):
        rows = np.flatnonzero(labels == label)
        for column, count in _EVIDENT_FROM.get(CLASSES[label].name, _FLOOD_EVIDENT_FROM).items():
            chosen[rows] |= context[rows, CONTEXT.index(column)] >= log_count(np.array(count * margin))
    return chosen


def samples(examples: Examples, per_actor: int, generator: RandomGenerator, margin: float = 1.0) -> Rows:
    """Up to `per_actor` flows of each actor, about half of them from its beginning."""
    usable = np.flatnonzero(has_evidence(examples.labels, examples.context, margin))
    actor = actor_indices(examples.flows)[usable]
    weights = 1 / (ranks(actor, usable) + _EARLY) + 2 / (np.bincount(actor)[actor] + _EARLY)
    chosen = np.zeros(len(examples.flows), bool)
    chosen[usable[ranks(actor, generator.rng.exponential(1 / weights)) < per_actor]] = True
    return examples.take(chosen).rows


def scene_samples(scene: Scene, per_actor: int, generator: RandomGenerator) -> Rows:
    examples = all_examples(in_either_order(scene.flows, generator))
    return samples(with_innocent_starts(examples), per_actor, generator)


def with_innocent_starts(examples: Examples) -> Examples:
    """Changes the labels of `examples`."""
    first = ranks(actor_indices(examples.flows), np.arange(len(examples.flows))) < _INNOCENT
    alone = examples.context[:, [CONTEXT.index(name) for name in _WITHIN_A_FLOW]].max(1) >= log_count(
        np.array(_INNOCENT + 1)
    )
    examples.labels[first & ~alone & (examples.labels > NORMAL)] = NORMAL
    return examples


def in_either_order(flows: Flows, generator: RandomGenerator) -> Iterable[Flows]:
    """As `scan` reads them or, at times, as the service does, in batches large enough to be quick."""
    return (
        live_batches(flows, generator, min(len(flows) // 12, 1500))
        if generator.chance(_LIVE_SHARE)
        else [flows]
    )


def all_examples(batches: Iterable[Flows], home: Home | None = None) -> Examples:
    return joined(list(with_features(batches, home)))


def reference_rows(seed: int, count: int) -> Rows:
    """Rows whose labels need nobody's word: many kinds of ordinary traffic, and attacks well under way."""
    generator, parts = RandomGenerator(seed), list[Rows]()
    while sum(map(len, parts)) < count:
        scene = small_scene(seed, len(parts), 1, count=16, limit=400)
        parts.append(samples(all_examples([scene.flows]), 16, generator, margin=3))
    rows = Rows.join(parts)
    return rows[generator.rng.permutation(len(rows))[:count]]
