"""A federation in one process: the real coordinator and local step, with attackers and absences."""

from collections.abc import Iterator, Mapping

import msgspec

from fedids.training.learning.coordinator import Coordinator
from fedids.training.learning.local import Site, train
from fedids.training.learning.network import random_stream
from fedids.training.learning.state import Round
from fedids.training.rows import Rows
from fedids.training.simulation.attacks import Attack, forge, poisoned_site


class Scenario(msgspec.Struct, frozen=True):
    attack: Attack | None = None
    absence: float = 0.0  # Each site's chance of missing a round.
    joins: dict[str, int] = {}  # The first round of the sites that come late.


def play(coordinator: Coordinator, sites: Mapping[str, Rows], scenario: Scenario) -> Iterator[Round]:
    """Run rounds until the training is finished, or no site is left."""
    state, settings, attack = coordinator.state, coordinator.state.settings, scenario.attack
    honest = {name: Site.prepare(name, rows, settings.architecture, settings.recipe) for name, rows in sites.items()}
    poisoned = {name: poisoned_site(attack.kind, name, sites[name], settings) for name in attack.sites} if attack else {}
    while not coordinator.finished and coordinator.plan(sites).sites:
        number = state.next_round
        plan = coordinator.plan(
            name
            for name in sites
            if number >= scenario.joins.get(name, 1)
            and random_stream("absence", settings.seed, number, name).random() >= scenario.absence
        )
        attacking = attack if attack and attack.active(number) else None
        present = honest | poisoned if attacking else honest
        updates = train(plan, [present[name] for name in plan.sites], coordinator.trusted)
        if attacking:
            updates |= forge(attacking, plan, updates, state.predictor)
        yield coordinator.finish(updates)
