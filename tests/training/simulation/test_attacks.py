import numpy as np
import pytest

from fedids.sidecar.model.classes import NORMAL
from fedids.training.report.experiment import Attack
from fedids.training.simulation.attacks import BACKDOORS, choose_attackers
from fedids.training.simulation.evaluation import Evaluator
from fedids.training.simulation.split import hold_out, split
from support.rounds import federate, sites, traffic


def undefended(kind, **manner):
    attack = Attack(kind, ("site-1", "site-2", "site-3"), **manner) if kind else None
    return federate(sites(skew=None), {"attack": attack}, rounds=12, detector="none", clip=kind in BACKDOORS)


@pytest.fixture(scope="module")
def clean():
    return undefended(None)


@pytest.mark.parametrize("kind", BACKDOORS)
def test_a_backdoor_opens_without_a_defence(clean, kind):
    evaluator = Evaluator(clean.settings.architecture, traffic())
    success = [evaluator.attack_success(state.weights, kind) for state in (clean, undefended(kind))]
    assert success[1] > max(0.8, success[0] + 0.3)


@pytest.mark.parametrize(
    ("kind", "strength"),
    [("sign-flip", 2), ("trim", 10), ("noise", 30), ("label-flip", 1), ("all-normal", 1)],
)
def test_the_other_attacks_do_damage_without_a_defence(clean, kind, strength):
    evaluator = Evaluator(clean.settings.architecture, traffic())
    before, after = (
        evaluator.scores(state.weights) for state in (clean, undefended(kind, strength=strength))
    )
    assert (
        after.family_macro_f1 < before.family_macro_f1 - 0.05
        or after.attack_recall < before.attack_recall - 0.05
    )


def test_an_attack_can_start_late_and_pause():
    attack = Attack("noise", (), start=3, period=2)
    assert [number for number in range(1, 10) if attack.active(number)] == [3, 4, 7, 8]


def test_about_28_percent_attack():
    assert [len(choose_attackers([str(n) for n in range(count)], 0)) for count in (3, 5, 10, 20, 100)] == [
        1,
        1,
        3,
        6,
        28,
    ]


def test_a_split_deals_every_row_once_and_skew_makes_sites_unlike():
    def unlikeness(skew):
        parts = split(traffic(), 10, skew, 0).values()
        assert min(map(len, parts)) > 0
        assert sum(map(len, parts)) == len(traffic())
        return np.std([(rows.labels == NORMAL).mean() for rows in parts])

    assert unlikeness(None) < 0.05 < unlikeness(0.01)


def test_a_fifth_of_each_class_is_held_out():
    held = hold_out(traffic(), 0)[1].counts()
    assert all(abs(held.get(name, 0) - count / 5) <= 1 for name, count in traffic().counts().items())
