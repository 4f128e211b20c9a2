"""One capture or one network, put through the pipeline in each of the ways that detection.py reports."""

from itertools import count
from typing import NamedTuple

import numpy as np

from fedids.sidecar.detect.detector import Settings
from fedids.sidecar.detect.pipeline import Pipeline
from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.batch import Batch
from fedids.sidecar.eve.flows import SECOND, in_start_order, join
from fedids.training.synthetic.random_generator import RandomGenerator
from fedids.training.synthetic.scenes import network
from fedids.training.synthetic.sensor import EPOCH, live_batches

HOUR = 3600 * SECOND


class Trial(NamedTuple):
    capture: object
    flows: np.ndarray
    model: object

    @property
    def is_attack(self):
        return self.capture.family != "normal"

    @property
    def attack_start(self):
        return self.flows["start"][self.flows["label"] > 0].min()

    def hits(self, incidents):
        """Incidents that blame an attacker or, where sources are forged, name the victim."""
        attackers, victims = self.capture.attackers, self.capture.victims
        return [i for i in incidents if (i.src_ip in attackers if attackers else i.dest_ip in victims)]


def in_blocks(flows, size=50_000):
    return (flows[first : first + size] for first in range(0, len(flows), size))


def live(flows, least=1):
    return live_batches(flows, RandomGenerator(0), least)


def disguised(flows):
    """In another order, on another day, and with other addresses on the same side."""
    flows = flows.take(RandomGenerator(0).rng.permutation(len(flows)))
    flows["start"] += 400 * 24 * HOUR + 12_345_678
    for side in ("src", "dest"):
        flows[side][:, 1] ^= np.uint64(0x5A3C0000 << 32)
    return flows


def outline(found):
    return sorted((incident.label, incident.flows, incident.dest_port) for incident in found)


def evidence_seconds(trial):
    """From the attack's first flow to the start of the flow that opens its incident, to the second."""
    pipeline, seconds = Pipeline(Settings(trial.model)), (trial.flows["start"] - trial.attack_start) // SECOND
    for batch in np.split(trial.flows, np.flatnonzero(np.diff(seconds)) + 1):
        if trial.hits(pipeline.process(Batch(batch)).reports):
            return (batch["start"][-1] - trial.attack_start) / SECOND
    return None


def found_in_traffic(trial, seed):
    """After ten minutes of 50 ordinary flows a second. A lone victim is also the busiest server."""
    hour = network(seed, 3600, 50).flows
    if len(trial.capture.victims) == 1:
        hosts, flows_to = np.unique(hour["dest"][~addresses.is_ipv6(hour["dest"]), 1], return_counts=True)
        busiest = (hour["dest"][:, 1] == hosts[flows_to.argmax()]) & ~addresses.is_ipv6(hour["dest"])
        hour["dest"][busiest] = addresses.pack(trial.capture.victims[0])
    attack, pipeline = trial.flows.copy(), Pipeline(Settings(trial.model))
    attack["start"] += EPOCH + 600 * SECOND - trial.attack_start
    attack["flow_id"] += 1 << 50
    hours = (attack["start"] - EPOCH) // HOUR
    for number in count():
        if number > hours.max():
            return False
        mixed = in_start_order(join([hour, attack[hours == number]]))
        for flows in in_blocks(mixed, 20_000):
            if any(hit.flow_id >> 50 for hit in trial.hits(pipeline.process(Batch(flows)).reports)):
                return True
        hour["start"] += HOUR
