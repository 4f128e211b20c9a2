"""The shipped model, on generated traffic from seeds that training cannot draw."""

import numpy as np
import pytest

from fedids.sidecar.model.classes import CLASSES, NORMAL
from fedids.sidecar.model.session import Model
from fedids.training.synthetic.random_generator import RandomGenerator
from fedids.training.synthetic.samples import reference_rows
from fedids.training.synthetic.scenes import ATTACKS, actor_indices, network
from fedids.training.synthetic.sensor import live_batches
from support.scanning import incidents


@pytest.fixture(scope="module")
def model():
    return Model()


@pytest.mark.parametrize("order", ["scan", "live"])
def test_attacks_among_ordinary_traffic_are_found_in_their_family(model, order):
    found = wanted = false = 0
    for seed in range(10, 14):
        flows = network(seed, 900, 30, ATTACKS).flows
        hostile = flows[flows["label"] != NORMAL]
        truth = {
            (actor, CLASSES[label].family)
            for actor, label in zip(actor_indices(hostile), hostile["label"], strict=True)
        }
        batches = [flows] if order == "scan" else live_batches(flows, RandomGenerator(seed), 200)
        blamed = {(incident.flow_id >> 32, incident.family) for incident in incidents(model, batches)}
        found, wanted = found + len(truth & blamed), wanted + len(truth)
        false += len(dict(blamed).keys() - dict(truth).keys())
    assert found >= 0.85 * wanted
    assert false <= 1


def test_absent_context_does_not_decide_the_verdict(model):
    rows = reference_rows(5, 3000)
    called_attack = model.score(rows.vector, np.zeros_like(rows.context))[:, NORMAL] < 0.5
    assert called_attack[rows.labels == NORMAL].mean() < 0.2
    assert called_attack[rows.labels != NORMAL].mean() > 0.5
