"""What accuracy.py and poisoning.py share: NSL-KDD, a federation without files, and the command line."""

import argparse
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import msgspec

from fedids.training.data import nslkdd
from fedids.training.data.rows import Rows
from fedids.training.learning.coordinator import Coordinator
from fedids.training.learning.network import KDD_ARCHITECTURE
from fedids.training.learning.reference_set import reference_set_for
from fedids.training.learning.state import Settings, State
from fedids.training.report.experiment import Experiment
from fedids.training.simulation.data import Data
from fedids.training.simulation.rounds import simulate_rounds

FIRST_SEED = 1000  # The detector's limits and the recipe were chosen on seeds below 100.


class Bench(msgspec.Struct):
    train: nslkdd.Kdd
    test: nslkdd.Kdd
    first_seed: int

    def seeds(self, count: int) -> range:
        return range(self.first_seed, self.first_seed + count)

    def data(self, sites: dict[str, Rows]) -> Data:
        return Data("KDDTrain+", sites, "KDDTest+", self.test.rows)


@cache
def _reference_set(seed: int) -> Rows:
    return reference_set_for(Settings(seed=seed))


def coordinator(seed: int, **changes) -> Coordinator:
    """With the settings that `simulate --data nsl-kdd --seed SEED` has, but for the changes."""
    settings = msgspec.structs.replace(Settings(KDD_ARCHITECTURE, seed=seed), **changes)
    return Coordinator(State.start(settings), _reference_set(seed))


def federate(data: Data, seed: int, experiment: Experiment | None = None, **changes) -> State:
    running = coordinator(seed, **changes)
    for _ in simulate_rounds(running, data, experiment or Experiment()):
        pass
    return running.state


def main(about: str, sections: list[Callable[[Bench], None]]) -> None:
    named = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("data", type=Path, help="the folder with KDDTrain+ and KDDTest+")
    parser.add_argument("--only", nargs="+", choices=named, default=list(named))
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    args = parser.parse_args()
    files = [nslkdd.find(args.data, part) for part in ("train", "test")]
    if not all(files):
        parser.error(f"{args.data} lacks KDDTrain+ or KDDTest+; see {nslkdd.SOURCE}")
    bench = Bench(*map(nslkdd.read, files), args.first_seed)
    for name in args.only:
        print(f"## {named[name].__doc__}\n")
        named[name](bench)
        print(f"{time.process_time():.0f} CPU seconds so far", file=sys.stderr)
