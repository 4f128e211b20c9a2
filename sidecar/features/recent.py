"""NSL-KDD's 19 traffic columns, which compare a flow with those that started just before it.

Each window is a stretch of *all* flows in start order, the current one included: the last two
seconds (511 flows at most), and the last 255 flows. docs/features.md says why.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.eve.flows import SECOND, Flows, join
from fedids.sidecar.features.connection import has_flag
from fedids.sidecar.features.groups import Groups, Keys, Rows, combine
from fedids.sidecar.features.schema import Table

SHORT_SPAN, SHORT_FLOWS, LONG_FLOWS = 2 * SECOND, 511, 255
KEPT = 2048  # The last flows to arrive, among which a late record looks for its neighbours.

_SEEN = np.dtype(
    [("start", "i8"), ("host", "u8"), ("src_port", "u2"), ("service", "u1"), ("flag", "u1")], True
)

# Four 16-bit counts share a 64-bit word, so that one running sum serves them all.
_SERROR, _RERROR, _SHORT_PAIRS, _LONG_PAIRS = range(4)
_ERRORS = has_flag("S0", "S1", "S2", "S3", "SH") + (has_flag("REJ", "RSTO", "RSTR", "RSTOS0") << 16 * _RERROR)

Counts = NDArray[np.float32]


class _Share(NamedTuple):
    """What a window holds of the flows that share a host, or a service, with the current one."""

    flows: Counts
    serror_rate: Counts
    rerror_rate: Counts
    diff_rate: Counts


class RecentFlows:
    def __init__(self) -> None:
        self.seen = np.empty(0, _SEEN)

    def columns(self, flows: Flows, hosts: Keys, table: Table) -> Table:
        """The traffic columns of a batch in start order. `hosts` are the keys of its destinations."""
        new = np.empty(len(flows), _SEEN)
        new["start"], new["host"], new["src_port"] = flows["start"], hosts, flows["src_port"]
        new["service"], new["flag"] = table["service"], table["flag"]
        everything = join([self.seen, new])
        order = np.argsort(everything["start"], kind="stable")
        wanted = np.flatnonzero(order >= len(self.seen))
        needed = max(wanted[0] - SHORT_FLOWS + 1, 0)
        self.seen = everything[-KEPT:]
        return _traffic_columns(everything.take(order[needed:]), wanted - needed)


def _traffic_columns(seen: NDArray[np.void], wanted: Rows) -> Table:
    start, host, rows = seen["start"].copy(), seen["host"].copy(), np.arange(len(seen))
    short = np.maximum(start.searchsorted(start - SHORT_SPAN, "right"), rows - SHORT_FLOWS + 1)
    long = np.maximum(rows - LONG_FLOWS + 1, 0)

    pairs = Groups(combine(host, seen["service"]))
    same_short, same_long = _flows_in(pairs, short), _flows_in(pairs, long)
    # A pair of host and service enters a window with a flow that is alone in it, and leaves with
    # the last flow before the next such one. Entered minus left is the number of distinct pairs.
    enters = (same_short == 1) << 16 * _SHORT_PAIRS | (same_long == 1) << 16 * _LONG_PAIRS
    errors = _ERRORS.take(seen["flag"])
    entering, leaving = (
        enters.take(pairs.place_of) + errors,
        np.roll(enters, -1).take(pairs.place_of) + errors,
    )

    def shares(groups: Groups) -> tuple[_Share, _Share]:
        entered = entering.take(groups.row_at).cumsum()
        left = np.concatenate([[0], leaving.take(groups.row_at).cumsum()])
        places = groups.place_of.take(wanted)

        def share(oldest: Rows, distinct: int) -> _Share:
            begins = groups.window_begins(oldest).take(places)
            counts = (entered.take(places) - left.take(begins)).view("<u2").reshape(-1, 4).T.astype("f4", "C")
            flows = (places - begins + 1).astype(np.float32)
            counts[distinct] *= counts[distinct] > 1
            rates = _rate(counts, flows)
            return _Share(flows, rates[_SERROR], rates[_RERROR], rates[distinct])

        return share(short, _SHORT_PAIRS), share(long, _LONG_PAIRS)

    host_short, host_long = shares(Groups(host))
    service_short, service_long = shares(Groups(seen["service"].astype(np.uint64) << np.uint64(56)))
    ports = Groups(combine(host, seen["src_port"]))
    same_port = _flows_in(ports, long).take(ports.place_of.take(wanted))
    places = pairs.place_of.take(wanted)
    return {
        "count": host_short.flows,
        "srv_count": service_short.flows,
        "serror_rate": host_short.serror_rate,
        "srv_serror_rate": service_short.serror_rate,
        "rerror_rate": host_short.rerror_rate,
        "srv_rerror_rate": service_short.rerror_rate,
        "same_srv_rate": _rate(same_short.take(places), host_short.flows),
        "diff_srv_rate": host_short.diff_rate,
        "srv_diff_host_rate": service_short.diff_rate,
        "dst_host_count": host_long.flows,
        "dst_host_srv_count": service_long.flows,
        "dst_host_same_srv_rate": _rate(same_long.take(places), host_long.flows),
        "dst_host_diff_srv_rate": host_long.diff_rate,
        "dst_host_same_src_port_rate": _rate(same_port, host_long.flows),
        "dst_host_srv_diff_host_rate": service_long.diff_rate,
        "dst_host_serror_rate": host_long.serror_rate,
        "dst_host_srv_serror_rate": service_long.serror_rate,
        "dst_host_rerror_rate": host_long.rerror_rate,
        "dst_host_srv_rerror_rate": service_long.rerror_rate,
    }


def _flows_in(groups: Groups, oldest: Rows) -> Rows:
    return groups.places - groups.window_begins(oldest) + 1


def _rate(part: NDArray[np.number], whole: Counts) -> Counts:
    """To two decimals, as in NSL-KDD."""
    rate = part.astype(np.float32) * np.float32(100)
    rate /= whole
    np.rint(rate, out=rate)
    rate /= np.float32(100)
    return rate
