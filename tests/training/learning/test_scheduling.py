"""Who takes part in a round, and when there is none."""

import pytest

from fedids.training.learning.local import Update
from fedids.training.learning.scheduling import Waiting, run_round, run_rounds
from fedids.training.learning.state import Removal
from support.rounds import coordinator


class Sites:
    def __init__(self, members, ready, silent="", awaited=""):
        self.members, self.ready = lambda: list(members), lambda: list(ready)
        self.silent, self.is_awaited = silent, awaited.__contains__

    def collect(self, plan):
        return {name: Update(plan.weights / 1000, 100) for name in plan.sites if name not in self.silent}


@pytest.mark.parametrize(
    ("sites", "waiting"),
    [
        (Sites("", ""), Waiting([], 1)),
        (Sites("abc", "a"), Waiting(["b", "c"], 2)),
        (Sites("abc", "ab", silent="b"), Waiting(["b", "c"], 2)),
        (Sites("abc", "ab", awaited="c"), Waiting(["c"], None)),
    ],
    ids=["no members", "too few are ready", "too few answer", "one is awaited"],
)
def test_a_round_that_has_to_wait_changes_nothing(sites, waiting):
    running = coordinator()
    assert run_round(running, sites) == waiting
    assert list(run_rounds(running, sites)) == []
    assert (running.state.step, running.state.rounds) == (0, [])


def test_a_quarantined_site_neither_trains_nor_counts_for_the_quorum():
    running = coordinator(rounds=2)
    running.state.quarantined["c"] = Removal("c", 1, "poison", 0)
    rounds = run_rounds(running, Sites("abc", "ac"))
    assert [list(finished.sites) for finished in rounds] == [["a"], ["a"]]


def test_without_a_quorum_an_empty_round_counts_and_leaves_the_model():
    finished = run_round(coordinator(), Sites("ab", ""), quorum=0)
    assert (finished.number, finished.step, finished.sites) == (1, 0, {})
