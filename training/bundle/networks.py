"""Labels for the long log of a real network, which nobody has labelled flow by flow.

Its own hosts are ordinary, apart from the listed attackers. An outside source is ordinary if it is seen only
a few times, or is mostly answered and tries no login. One with many SSH sessions is a guesser.
The internet's other sources stay unlabelled.
"""

from pathlib import Path

import numpy as np

from fedids.sidecar.eve.flows import PSH, TCP, Flows, join
from fedids.sidecar.eve.home import Home, parse_home
from fedids.sidecar.eve.logs import read_flows
from fedids.sidecar.features.context import is_login_service
from fedids.sidecar.model.classes import CLASS_INDEX, NORMAL
from fedids.training.bundle.captures import UNLABELLED, Capture, find_file, is_among, is_meant

_FEW_FLOWS, _MANY_SESSIONS, _MOSTLY = 8, 12, 0.8
_SSH = 22


def home_of(log: Capture) -> Home:
    return Home(parse_home(log.home))


def labelled_flows(folder: Path, log: Capture) -> Flows:
    """Each with its `label`, and with its source as its actor."""
    flows = join(list(read_flows([find_file(folder, log)])))
    source = np.unique(flows["src"], axis=0, return_inverse=True)[1].ravel()

    def of_source(counted: np.ndarray) -> np.ndarray:
        return np.bincount(source, counted)[source]

    inside, seen = home_of(log).holds(flows["src"]), np.bincount(source)[source]
    spoke = np.where(flows["proto"] == TCP, flows["flags_ts"] & PSH > 0, flows["pkts_tc"] > 0)
    logins = of_source(is_login_service(flows))
    visitor = (seen < _FEW_FLOWS) & (logins <= 1) | (of_source(spoke) >= _MOSTLY * seen) & (logins == 0)
    session = ~inside & spoke & (flows["dest_port"] == _SSH)
    labels = np.where((inside | visitor) & ~session, NORMAL, UNLABELLED)
    labels[session & (of_source(session) >= _MANY_SESSIONS)] = CLASS_INDEX["guess_passwd"]
    labels[is_among(flows["src"], log.attackers + log.unlabelled)] = UNLABELLED
    if log.label != NORMAL:
        labels[is_meant(flows, log)] = log.label
    flows["label"], flows["flow_id"] = labels, source << 32 | np.arange(len(flows))
    return flows
