import numpy as np
import pytest
from numpy.testing import assert_allclose

from fedids.sidecar.detect.allowlist import AllowList
from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.flows import in_start_order
from fedids.sidecar.model.session import Model
from fedids.training.labels import surroundings
from fedids.training.labels.build import build_dataset
from fedids.training.labels.label import Label
from fedids.training.labels.labeller import Labeller
from fedids.training.labels.signatures import Alerts
from support import records

GUESSER = "198.51.100.9"
GUESSES = [records.flow(second, GUESSER, "10.0.0.22", 22) for second in range(0, 600, 3)]
GUESSING = {"label": "password-guessing", "source": GUESSER, "from": "2026-01-01T00:08Z"}


def built(events, *labels):
    flows = in_start_order(records.columns(events))
    labels = [Label.parse(cells, line) for line, cells in enumerate(labels, 2)]
    batches = np.split(flows, range(100, len(flows), 100))
    return build_dataset(batches, Labeller(labels, Alerts([]), AllowList(), Model()), None, "")


def assert_guesses_are_recomputed(dataset):
    guesses = dataset.examples.take((dataset.examples.flows["src"] == addresses.pack(GUESSER)).all(axis=1))
    assert len(guesses.flows) == 40
    assert_allclose(
        surroundings.recomputed_context(guesses.flows, dataset.surroundings), guesses.context, atol=0.01
    )


@pytest.mark.parametrize("look_back", [2500, 10**6])
def test_the_earlier_flows_of_its_hosts_are_kept_for_a_labelled_flow_and_no_others(monkeypatch, look_back):
    monkeypatch.setattr(surroundings, "LOOK_BACK", look_back)
    visits = [records.flow(second, "10.0.7.7", "10.0.0.22", 80) for second in (-(10**5), 5, 590, 700)]
    dataset = built([*GUESSES, *visits, *records.browsing(count=6000)], GUESSING)
    assert len(dataset.surroundings) == len(GUESSES) + 2
    assert_guesses_are_recomputed(dataset)


def test_a_flood_fills_only_the_room_that_a_slow_attack_leaves(monkeypatch):
    monkeypatch.setattr(surroundings, "MOST_FLOWS", 500)
    dataset = built(
        [*GUESSES, *records.syn_flood(300)], GUESSING, {"label": "syn-flood", "destination": "10.0.0.80"}
    )
    assert len(dataset.surroundings) == 500
    assert_guesses_are_recomputed(dataset)
