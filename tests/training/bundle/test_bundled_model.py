"""The shipped model, on generated traffic from seeds that training cannot draw."""

import numpy as np
import pytest

from fedids.sidecar.detection.classes import CLASSES, NORMAL
from fedids.sidecar.detection.detector import Detector
from fedids.sidecar.detection.model import Model
from fedids.training.generator.dice import Dice
from fedids.training.generator.lessons import trusted_rows
from fedids.training.generator.scenes import ATTACKS, network, roles
from fedids.training.generator.sensor import live_batches


@pytest.fixture(scope="module")
def model():
    return Model()


def incidents(model, batches):
    detector = Detector(model)
    closed = [incident for flows in batches for incident in detector.process(flows).closed]
    return closed + detector.open_incidents()


# Live, unanswered flows are logged first, so a monitor or a crawler can briefly look like a sweep.
@pytest.mark.parametrize(("order", "most_false"), [("scan", 1), ("live", 2)])
def test_attacks_among_ordinary_traffic_are_found_in_their_family(model, order, most_false):
    found = wanted = false = 0
    for seed in range(10, 14):
        flows = network(seed, 900, 30, ATTACKS).flows
        hostile = flows[flows["tag"] != NORMAL]
        truth = {
            (role, CLASSES[tag].family) for role, tag in zip(roles(hostile), hostile["tag"], strict=True)
        }
        batches = [flows] if order == "scan" else live_batches(flows, Dice(seed), 200)
        blamed = {(incident.flow_id >> 32, incident.family) for incident in incidents(model, batches)}
        found, wanted = found + len(truth & blamed), wanted + len(truth)
        false += len(dict(blamed).keys() - dict(truth).keys())
    assert found >= 0.85 * wanted
    assert false <= most_false


def test_absent_context_does_not_decide_the_verdict(model):
    rows = trusted_rows(5, 3000)
    called_attack = model.score(rows.vector, np.zeros_like(rows.context))[:, NORMAL] < 0.5
    assert called_attack[rows.labels == NORMAL].mean() < 0.2
    assert called_attack[rows.labels != NORMAL].mean() > 0.5
