"""The model's second input: what a flow's source and destination have been doing lately.

Every column is a share, or the logarithm of a count, so that it means the same on any network.
Addresses serve only to tell hosts apart.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.eve.flows import APPS, SECOND, TCP, Flows
from fedids.sidecar.features.connection import looks_like_reply
from fedids.sidecar.features.fading import FadingSums, Window
from fedids.sidecar.features.groups import Keys, combine
from fedids.sidecar.features.schema import Matrix, Table

MINUTE, HOUR = 60, 3600

# fmt: off
CONTEXT = (
    "present", "packets_sent", "packets_received", "bytes_sent", "bytes_received", "duration",
    "failed", "one_way", "reply", "login_service", "discovery_service", "login_refused", "new_target",
    # The same source, destination and port.
    "target_flows_1m", "target_flows_1h", "target_failed_1h", "target_login_refused_1h",
    "target_size_spread_1h", "target_size_offset_1h",
    # The same source and destination.
    "pair_flows_10m", "pair_new_ports_10m", "pair_new_failed_ports_10m",
    # The same source and port.
    "sweep_new_hosts_1m", "sweep_flows_4h", "sweep_new_hosts_4h", "sweep_new_failed_hosts_4h",
    "sweep_size_spread_4h",
    # The same source.
    "source_flows_10m", "source_new_targets_10m", "source_new_hosts_10m", "source_failed_10m",
    # The same destination.
    "dest_flows_10s", "dest_new_sources_10s", "dest_failed_10s",
    "dest_flows_10m", "dest_new_sources_10m", "dest_new_targets_10m", "dest_failed_10m",
    "dest_replies_10m", "dest_size_spread_10m",
)
_LOGIN_APPS = ("ssh", "ftp", "telnet", "rdp", "rfb", "smb", "imap", "pop3", "smtp", "ldap", "krb5", "pgsql")
_LOGIN_PORTS = (
    21, 22, 23, 25, 88, 110, 139, 143, 389, 445, 465, 512, 513, 514, 587, 636, 993, 995, 1433, 1521,
    2222, 2323, 3306, 3389, 5432, 5900, 5901, 5985, 5986, 6379, 27017,
)
_DISCOVERY_PORTS = (67, 68, 137, 138, 427, 546, 547, 1900, 3702, 5353, 5355, 17500, 57621)
# fmt: on

Column = NDArray[Any]

_IS_LOGIN_APP = np.array([app in _LOGIN_APPS for app in APPS])
_IS_LOGIN_PORT, _IS_DISCOVERY_PORT = np.zeros((2, 65536), bool)
_IS_LOGIN_PORT[list(_LOGIN_PORTS)] = _IS_DISCOVERY_PORT[list(_DISCOVERY_PORTS)] = True


class Context:
    def __init__(self) -> None:
        self.windows = {
            "target": FadingSums(1 << 16, Window(MINUTE, 0), Window(HOUR, 4)),
            "pair": FadingSums(1 << 15, Window(10 * MINUTE, 2)),
            "sweep": FadingSums(1 << 15, Window(MINUTE, 1), Window(4 * HOUR, 4)),
            "source": FadingSums(1 << 14, Window(10 * MINUTE, 3)),
            "dest": FadingSums(1 << 15, Window(10, 2), Window(10 * MINUTE, 6)),
        }

    def matrix(self, flows: Flows, src: Keys, dest: Keys, table: Table) -> Matrix:
        """The context of a batch in start order. `src` and `dest` are the keys of its addresses."""
        columns = _own_columns(flows, table)
        columns |= self._window_columns(flows, src, dest, columns)
        return np.ascontiguousarray(np.stack([columns[name] for name in CONTEXT], dtype=np.float32).T)

    def _window_columns(
        self, flows: Flows, src: Keys, dest: Keys, own: dict[str, Column]
    ) -> dict[str, Column]:
        starts = flows["start"] / SECOND
        port = flows["proto"].astype(np.uint64) << np.uint64(16) | flows["dest_port"]
        pair_key, failed = combine(src, dest), own["failed"]
        size = _log(flows["bytes_ts"] + flows["bytes_tc"].astype(np.float32))
        sizes = [size, size * size]

        target_1m, target = self.windows["target"].add(
            combine(pair_key, port), starts, [], [failed, own["login_refused"], *sizes]
        )
        new_target = _novelty(target[0])
        new_failed = new_target * failed
        (pair,) = self.windows["pair"].add(pair_key, starts, [new_target, new_failed])
        new_pair = _novelty(pair[0])
        sweep_1m, sweep = self.windows["sweep"].add(
            combine(src, port), starts, [new_target], [new_target, new_failed, *sizes]
        )
        (source,) = self.windows["source"].add(src, starts, [new_target, new_pair, failed])
        dest_10s, dest_10m = self.windows["dest"].add(
            dest, starts, [new_pair, failed], [new_pair, new_target, failed, own["reply"], *sizes]
        )
        return {
            "new_target": new_target,
            "target_flows_1m": _log(target_1m[0]),
            "target_flows_1h": _log(target[0]),
            "target_failed_1h": target[1] / target[0],
            "target_login_refused_1h": _log(target[2]),
            "target_size_spread_1h": _spread(target),
            "target_size_offset_1h": _soften(np.abs(size - target[-2] / target[0])),
            "pair_flows_10m": _log(pair[0]),
            "pair_new_ports_10m": _log(pair[1]),
            "pair_new_failed_ports_10m": _log(pair[2]),
            "sweep_new_hosts_1m": _log(sweep_1m[1]),
            "sweep_flows_4h": _log(sweep[0]),
            "sweep_new_hosts_4h": _log(sweep[1]),
            "sweep_new_failed_hosts_4h": _log(sweep[2]),
            "sweep_size_spread_4h": _spread(sweep),
            "source_flows_10m": _log(source[0]),
            "source_new_targets_10m": _log(source[1]),
            "source_new_hosts_10m": _log(source[2]),
            "source_failed_10m": source[3] / source[0],
            "dest_flows_10s": _log(dest_10s[0]),
            "dest_new_sources_10s": _log(dest_10s[1]),
            "dest_failed_10s": dest_10s[2] / dest_10s[0],
            "dest_flows_10m": _log(dest_10m[0]),
            "dest_new_sources_10m": _log(dest_10m[1]),
            "dest_new_targets_10m": _log(dest_10m[2]),
            "dest_failed_10m": dest_10m[3] / dest_10m[0],
            "dest_replies_10m": dest_10m[4] / dest_10m[0],
            "dest_size_spread_10m": _spread(dest_10m),
        }


def _own_columns(flows: Flows, table: Table) -> dict[str, Column]:
    tcp, one_way, port = flows["proto"] == TCP, flows["pkts_tc"] == 0, flows["dest_port"].astype(np.intp)
    no_payload = (table["src_bytes"] == 0) & (table["dst_bytes"] == 0)
    return {
        "present": np.ones(len(flows), np.float32),
        "packets_sent": _log(flows["pkts_ts"]),
        "packets_received": _log(flows["pkts_tc"]),
        "bytes_sent": _log(table["src_bytes"]),
        "bytes_received": _log(table["dst_bytes"]),
        "duration": _log(flows["age"]),
        # A connection that carried nothing, or a datagram that got no answer.
        "failed": np.where(tcp, no_payload, one_way),
        "one_way": one_way,
        "reply": looks_like_reply(flows),
        "login_service": tcp & (_IS_LOGIN_APP.take(flows["app"]) | _IS_LOGIN_PORT.take(port)),
        "discovery_service": ~tcp & _IS_DISCOVERY_PORT.take(port),
        "login_refused": flows["failed_logins"] > 0,
    }


def _log(counts: Column) -> Column:
    """0 for none, 0.5 for about 50, 1 for about 3,000."""
    logarithm: Column = np.log(np.add(counts, 1, dtype=np.float32)) * np.float32(1 / 8)
    return logarithm


def _novelty(flows_seen: Column) -> Column:
    """1 for a key's first flow, and 0 for a key in regular use. Summed, it counts new keys."""
    novelty: Column = np.minimum(np.maximum(2 - flows_seen, 0), 1)
    return novelty


def _spread(sums: Matrix) -> Column:
    """How much flows differ in size. The last two rows are the sums of sizes and of their squares."""
    mean = sums[-2] / sums[0]
    return _soften(np.sqrt(np.maximum(sums[-1] / sums[0] - mean * mean, 0)))


def _soften(difference: Column) -> Column:
    """A difference of `_log` sizes: 0 for none, 0.5 for about a third, and never above 1."""
    softened: Column = difference / (difference + np.float32(0.04))
    return softened
