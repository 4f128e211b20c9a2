"""A short recording as other networks would log it: longer, slower, from the other side, or half blind."""

import numpy as np

from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.flows import SECOND, Flows, in_start_order, join
from fedids.sidecar.eve.home import Home
from fedids.sidecar.features.context import is_login_service
from fedids.sidecar.features.logins import is_ssh
from fedids.sidecar.model.classes import CLASSES, NORMAL
from fedids.training.bundle.captures import UNLABELLED
from fedids.training.synthetic.random_generator import RandomGenerator
from fedids.training.synthetic.sensor import Sensor, without_transactions

_MOST_FLOWS = 2000
_FIRST_BYTE = np.uint64(0xFF << 32)  # Of an IPv4 address, in the second word.


def varied(recorded: Flows, generator: RandomGenerator) -> Flows:
    flows = recorded.copy()
    family = CLASSES[max(flows["label"].max(), NORMAL)].family
    if family == "r2l" or (family == "normal" and is_login_service(flows).mean() > 0.5):
        flows = _repeated(flows, generator)
    if family != "dos" and generator.chance(0.5):  # A slow flood is no flood.
        first = flows["start"].min()
        flows["start"] = first + (flows["start"] - first) * generator.between(
            1, 12 if family == "probe" else 80
        )
    if generator.chance(0.6):  # Other versions offer more algorithms in their greeting.
        spoke = is_ssh(flows) & (flows["pkts_tc"] > 7)
        flows["bytes_ts"] += spoke * generator.integers(0, 300, 1)
        flows["bytes_tc"] += spoke * generator.integers(0, 600, 1)
    if generator.chance(0.4):
        _change_sides(flows)
    if generator.chance(0.4):
        without_transactions(flows)
        if family == "r2l":  # Only its records tell guessing from polling on any other service.
            flows["label"][~is_login_service(flows)] = UNLABELLED
        if generator.chance(0.3):
            flows = Sensor(view="clients only").seen(flows)
    return in_start_order(flows)


def _repeated(flows: Flows, generator: RandomGenerator) -> Flows:
    period = (np.ptp(flows["start"]) + SECOND) * generator.between(1, 4)
    times = min(generator.pick(1, 3, 10, 30), max(_MOST_FLOWS // len(flows), 1))
    longer = join([flows] * times)
    longer["start"] += np.repeat(np.arange(times) * int(period), len(flows))
    longer["flow_id"] = np.arange(len(longer))
    return longer


def _change_sides(flows: Flows) -> None:
    """Inside sources move to 45.0.0.0/8, and outside ones to 10.0.0.0/8."""
    first_byte = np.where(Home().holds(flows["src"]), 45, 10).astype(np.uint64) << np.uint64(32)
    moved = flows["src"][:, 1] & ~_FIRST_BYTE | first_byte
    flows["src"][:, 1] = np.where(addresses.is_ipv6(flows["src"]), flows["src"][:, 1], moved)
