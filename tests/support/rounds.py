"""Small federations on generated traffic, in one process."""

from functools import cache

import msgspec

from fedids.training.learning.coordinator import Coordinator
from fedids.training.learning.reference_set import reference_set_for
from fedids.training.learning.state import Settings, State
from fedids.training.report.experiment import Experiment
from fedids.training.simulation.data import Data
from fedids.training.simulation.rounds import simulate_rounds
from fedids.training.simulation.split import split
from fedids.training.synthetic.samples import reference_rows


@cache
def traffic():
    return reference_rows(1, 6000)


def sites(count=5, skew=0.5):
    return split(traffic(), count, skew, 0)


def coordinator(**changes):
    settings = msgspec.structs.replace(Settings(), **changes)
    return Coordinator(State.start(settings), reference_set_for(settings))


def rounds(running, members, **experiment):
    return simulate_rounds(running, Data("", members, "", traffic()), Experiment(**experiment))


def federate(members, experiment=None, **changes):
    """The state at the end of a training."""
    running = coordinator(**changes)
    list(rounds(running, members, **experiment or {}))
    return running.state
