"""A federation in one process: the real coordinator and local step, with attackers and absences."""

from collections.abc import Iterator

from fedids.training.learning.coordinator import Coordinator
from fedids.training.learning.local import train
from fedids.training.learning.network import random_stream
from fedids.training.learning.state import Round
from fedids.training.report.experiment import Experiment
from fedids.training.simulation.attacks import forge, poisoned_site
from fedids.training.simulation.data import Data


def play(coordinator: Coordinator, data: Data, experiment: Experiment) -> Iterator[Round]:
    """Run rounds until the training is finished, or no site is left."""
    state, settings, attack = coordinator.state, coordinator.state.settings, experiment.attack
    sites = {name: data.site(name, settings) for name in data.sites}
    poisoned = dict(sites)
    if attack:
        for name in attack.sites:
            poisoned[name] = poisoned_site(attack.kind, sites[name], data.sites[name], settings)
    while not coordinator.finished and coordinator.plan(sites).sites:
        number = state.next_round
        plan = coordinator.plan(
            name
            for name in sites
            if number >= experiment.joins.get(name, 1)
            and random_stream("absence", settings.seed, number, name).random() >= experiment.absence
        )
        attacking = attack if attack and attack.active(number) else None
        present = poisoned if attacking else sites
        updates = train(plan, [present[name] for name in plan.sites], coordinator.reference_set)
        if attacking:
            updates |= forge(attacking, plan, updates, state.predictor)
        yield coordinator.finish(updates)
