"""How much one flow counts toward an incident: its guesses, paths or packets, if it holds many."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.eve.flows import ICMP, ICMPV6, TCP, Flows
from fedids.sidecar.features import logins
from fedids.sidecar.model.classes import FlowClass

_MOST_HIDDEN_TRIES = 4  # The size of an encrypted connection is weak evidence, so one cannot be enough.
_PATHS, _REQUESTS, _PINGS = 4, 100, 200  # That count for one flow.
_DEAD_TARGET = 0.4


def weights(flows: Flows, verdicts: NDArray[np.integer], classes: Sequence[FlowClass]) -> NDArray[np.float32]:
    def taken_for(*names: str) -> NDArray[np.bool_]:
        return np.array([c.name in names or c.family in names for c in classes]).take(verdicts)

    guesses = np.maximum(logins.shown_tries(flows), np.minimum(logins.tries(flows), _MOST_HIDDEN_TRIES))
    pings = flows["pkts_ts"] * np.isin(flows["proto"], (ICMP, ICMPV6))
    paths = np.minimum(flows["not_found"], flows["new_paths"])
    held = guesses * taken_for("r2l") + paths / _PATHS * taken_for("web_scan")
    held += (flows["requests"] / _REQUESTS + pings / _PINGS) * taken_for("dos")
    # Suricata logs a monitor's dead targets before its live ones, so at first they look like a sweep.
    retried = flows["inside"] & (flows["proto"] == TCP) & (flows["pkts_tc"] == 0) & (flows["pkts_ts"] > 1)
    least = np.where(retried & taken_for("ipsweep"), _DEAD_TARGET, 1)
    result: NDArray[np.float32] = np.maximum(held, least).astype(np.float32)
    return result
