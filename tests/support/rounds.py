"""Small federations on generated traffic, in one process."""

from functools import cache

import msgspec

from fedids.training.generator.lessons import trusted_rows
from fedids.training.learning.coordinator import Coordinator
from fedids.training.learning.state import Settings, State
from fedids.training.learning.trusted import trusted_for
from fedids.training.simulation.data import Data
from fedids.training.simulation.rounds import Scenario, play
from fedids.training.simulation.split import split


@cache
def traffic():
    return trusted_rows(1, 6000)


def sites(count=5, skew=0.5):
    return split(traffic(), count, skew, 0)


def coordinator(**changes):
    settings = msgspec.structs.replace(Settings(), **changes)
    return Coordinator(State.start(settings), trusted_for(settings))


def rounds(running, members, **scenario):
    return play(running, Data("", members, "", traffic()), Scenario(**scenario))


def federate(members, scenario=None, **changes):
    """The state at the end of a training."""
    running = coordinator(**changes)
    list(rounds(running, members, **scenario or {}))
    return running.state
