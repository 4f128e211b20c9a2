"""The model's second input: what a flow's source and destination have been doing lately.

Every column is a share, or the logarithm of a count, so that it means the same on any network.
Addresses serve only to tell hosts apart.

Models, datasets and saved windows know a column by its name, so a released name never changes its
meaning. Wherever something stored lacks a column, its value is 0, so let 0 mean "no evidence".
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.eve.addresses import is_ipv6
from fedids.sidecar.eve.flows import APPS, IPV6_EXTRA, PSH, RST, SYN, TCP, Flows, Mask
from fedids.sidecar.eve.transactions import LIBRARY, SCANNER, USERS_CLIENT
from fedids.sidecar.features import logins
from fedids.sidecar.features.connection import looks_like_reply
from fedids.sidecar.features.decay import Sums, Window
from fedids.sidecar.features.groups import Keys, combine
from fedids.sidecar.features.schema import Matrix, Table
from fedids.sidecar.features.windows import Arrivals, Windows

MINUTE, HOUR, DAY = 60, 3600, 86400
_FIRST_EPHEMERAL_PORT = 32768
# In bytes. The slack is what a VLAN tag or another link layer adds to each packet.
_BARE_FRAME, _LINK_SLACK = 64, 6

# fmt: off
CONTEXT = (
    # The flow itself.
    "present", "packets_sent", "packets_received", "bytes_sent", "bytes_received", "duration",
    "failed", "one_way", "bare", "reply", "low_port", "high_port", "from_high_port",
    "login_service", "discovery_service", "login_refused", "new_target",
    # The same source, destination and port.
    "target_flows_1s", "target_flows_1m", "target_flows_1h", "target_failed_1h", "target_login_refused_1h",
    # The same source and port, and about the same size in each direction.
    "alike_flows_4h", "alike_share_4h", "alike_wobble_4h",
    # The same source and destination.
    "pair_flows_10m", "pair_new_ports_10m", "pair_new_failed_10m", "pair_new_high_10m",
    # The same source and port.
    "sweep_new_hosts_1m", "sweep_flows_4h", "sweep_new_hosts_4h", "sweep_new_failed_4h",
    "sweep_size_spread_4h",
    # The same source.
    "source_flows_10m", "source_new_targets_10m", "source_new_hosts_10m", "source_failed_10m",
    # The same destination.
    "dest_flows_10s", "dest_new_sources_10s", "dest_failed_10s",
    "dest_flows_10m", "dest_new_sources_10m", "dest_new_targets_10m", "dest_failed_10m",
    "dest_replies_10m", "dest_size_spread_10m",
    # The flow itself, where it runs, and what its other records say.
    "from_inside", "to_inside", "named", "mail_port", "client_reset", "few_sent", "few_received",
    "small_sent", "small_received", "many_packets", "packet_rate", "packet_size",
    "ssh_users_client", "ssh_library", "ssh_scanner", "tries", "refusals", "logged_in",
    "requests", "request_rate", "not_found", "new_paths", "posts", "login_requests",
    # The same source, destination and port.
    "target_requests_1m", "target_requests_1h", "target_refusals_1h", "target_logins_1h",
    "target_not_found_1h", "target_new_paths_1h", "target_posts_1h", "target_login_requests_1h",
    # The same source and port.
    "sweep_tries_4h", "sweep_refusals_4h", "sweep_logins_4h", "sweep_named_4h", "sweep_reset_4h",
    # The same destination and port.
    "service_flows_10s", "service_flows_30m", "service_new_sources_30m", "service_failed_30m",
    "service_refusals_30m", "service_logins_30m", "service_size_spread_30m",
    # The same source, destination, port and size, over days; and the same sensor.
    "habit_flows", "habit_share", "sensor_answers_1h",
)
_LOGIN_APPS = ("ssh", "ftp", "telnet", "rdp", "rfb", "smb", "imap", "pop3", "smtp", "ldap", "krb5", "pgsql")
_LOGIN_PORTS = (
    21, 22, 23, 25, 88, 110, 139, 143, 389, 445, 465, 512, 513, 514, 587, 636, 993, 995, 1433, 1521, 1883,
    2222, 2323, 3306, 3389, 5432, 5900, 5901, 5985, 5986, 6379, 27017,
)
_MAIL_PORTS = (25, 465, 587, 2525)
_DISCOVERY_PORTS = (67, 68, 137, 138, 427, 546, 547, 1900, 3702, 5353, 5355, 17500, 57621)
# fmt: on

Column = NDArray[Any]

_HTTP = APPS.index("http")
_IS_LOGIN_APP = np.array([app in _LOGIN_APPS for app in APPS])
_IS_LOGIN_PORT, _IS_DISCOVERY_PORT, _IS_MAIL_PORT = np.zeros((3, 65536), bool)
_IS_MAIL_PORT[list(_MAIL_PORTS)] = True
_IS_LOGIN_PORT[list(_LOGIN_PORTS)] = _IS_DISCOVERY_PORT[list(_DISCOVERY_PORTS)] = True


_SIZES = "size", "size_squared"
# A sum takes values of up to 1,000, so one flow adds no more than that.
_COUNTS = "requests", "refusals", "logins", "not_found", "new_paths", "posts", "login_requests"
_MOST_A_FLOW = np.float32(1000)
_SUMMED = tuple(f"{name}_count" for name in _COUNTS)
_LOGINS = "refusals_count", "logins_count"
# By what their flows share: how many keys each table holds, and its windows, the longest last.
TABLES = {
    "target": (
        1 << 16,
        {
            "1s": Window(1),
            "1m": Window(MINUTE, ("requests_count",)),
            "1h": Window(HOUR, ("failed", "login_refused", *_SUMMED)),
        },
    ),
    "alike": (1 << 15, {"4h": Window(4 * HOUR, ("odd_bytes", "odd_bytes_squared"))}),
    "pair": (1 << 15, {"10m": Window(10 * MINUTE, ("new_target", "new_failed", "new_high"))}),
    "sweep": (
        1 << 15,
        {
            "1m": Window(MINUTE, ("new_target",)),
            "4h": Window(
                4 * HOUR,
                ("new_target", "new_failed", *_SIZES, *_LOGINS, "tries_count", "named", "client_reset"),
            ),
        },
    ),
    "source": (1 << 14, {"10m": Window(10 * MINUTE, ("new_target", "new_pair", "failed"))}),
    "dest": (
        1 << 14,
        {
            "10s": Window(10, ("new_pair", "failed")),
            "10m": Window(10 * MINUTE, ("new_pair", "new_target", "failed", "reply", *_SIZES)),
        },
    ),
    "service": (
        1 << 14,
        {"10s": Window(10), "30m": Window(30 * MINUTE, ("new_target", "failed", *_SIZES, *_LOGINS))},
    ),
    "habit": (1 << 15, {"6h": Window(6 * HOUR), "7d": Window(7 * DAY)}),
    "sensor": (1 << 8, {"1h": Window(HOUR, ("answered",))}),
}


class Context:
    def __init__(self) -> None:
        self.tables = {name: Windows(*table) for name, table in TABLES.items()}

    def matrix(self, flows: Flows, src: Keys, dest: Keys, table: Table) -> Matrix:
        """The context of a batch in start order. `src` and `dest` are the keys of its addresses."""
        tried = logins.tries(flows)
        columns = _own_columns(flows, table) | _transaction_columns(flows, tried)
        columns |= self._window_columns(flows, src, dest, table, columns, tried)
        columns |= self._habit_columns(flows, src, dest, table, columns["login_service"])
        return np.ascontiguousarray(np.stack([columns[name] for name in CONTEXT], dtype=np.float32).T)

    def _window_columns(
        self, flows: Flows, src: Keys, dest: Keys, table: Table, own: dict[str, Column], tried: Column
    ) -> dict[str, Column]:
        arrivals = Arrivals.of(flows)
        port = flows["proto"].astype(np.uint64) << np.uint64(16) | flows["dest_port"]
        pair_key, sweep_key = combine(src, dest), combine(src, port)
        size = own["bytes_sent"] + own["bytes_received"]
        # Guesses differ by the length of a password, which a request that is merely repeated does not.
        odd_bytes = (table["src_bytes"] % 5).astype(np.float32)
        values = own | {"size": size, "size_squared": size * size}
        values |= {"odd_bytes": odd_bytes, "odd_bytes_squared": odd_bytes * odd_bytes}
        values |= {f"{name}_count": np.minimum(flows[name], _MOST_A_FLOW) for name in _COUNTS}
        values |= {"tries_count": np.minimum(tried, _MOST_A_FLOW), "answered": ~own["one_way"]}

        def windows(name: str, keys: Keys) -> Iterable[Sums]:
            return self.tables[name].add(keys, arrivals, values).values()

        target_1s, target_1m, target = windows("target", combine(pair_key, port))
        (alike,) = windows("alike", combine(sweep_key, _size_class(table)))
        new_target = values["new_target"] = _novelty(target["flows"])
        values["new_failed"] = new_target * (own["failed"] & (flows["flags_tc"] & SYN == 0))  # No open port.
        values["new_high"] = new_target * own["high_port"]
        (pair,) = windows("pair", pair_key)
        values["new_pair"] = _novelty(pair["flows"])
        sweep_1m, sweep = windows("sweep", sweep_key)
        (source,) = windows("source", src)
        dest_10s, dest_10m = windows("dest", dest)
        service_10s, service = windows("service", combine(dest, port))
        (sensor,) = windows("sensor", combine(flows["sensor"].astype(np.uint64), flows["interface"]))
        return {
            "new_target": new_target,
            "target_flows_1s": log_count(target_1s["flows"]),
            "target_flows_1m": log_count(target_1m["flows"]),
            "target_flows_1h": log_count(target["flows"]),
            "target_failed_1h": _mean(target, "failed"),
            "target_login_refused_1h": log_count(target["login_refused"]),
            "alike_flows_4h": log_count(alike["flows"]),
            "alike_share_4h": np.minimum(alike["flows"] / sweep["flows"], 1),
            "alike_wobble_4h": _spread(alike, "odd_bytes", 1),
            "pair_flows_10m": log_count(pair["flows"]),
            "pair_new_ports_10m": log_count(pair["new_target"]),
            "pair_new_failed_10m": _share(pair["new_failed"], pair["new_target"]),
            "pair_new_high_10m": _share(pair["new_high"], pair["new_target"]),
            "sweep_new_hosts_1m": log_count(sweep_1m["new_target"]),
            "sweep_flows_4h": log_count(sweep["flows"]),
            "sweep_new_hosts_4h": log_count(sweep["new_target"]),
            "sweep_new_failed_4h": _share(sweep["new_failed"], sweep["new_target"]),
            "sweep_size_spread_4h": _spread(sweep, "size", 0.4),
            "source_flows_10m": log_count(source["flows"]),
            "source_new_targets_10m": log_count(source["new_target"]),
            "source_new_hosts_10m": log_count(source["new_pair"]),
            "source_failed_10m": _mean(source, "failed"),
            "dest_flows_10s": log_count(dest_10s["flows"]),
            "dest_new_sources_10s": log_count(dest_10s["new_pair"]),
            "dest_failed_10s": _mean(dest_10s, "failed"),
            "dest_flows_10m": log_count(dest_10m["flows"]),
            "dest_new_sources_10m": log_count(dest_10m["new_pair"]),
            "dest_new_targets_10m": log_count(dest_10m["new_target"]),
            "dest_failed_10m": _mean(dest_10m, "failed"),
            "dest_replies_10m": _mean(dest_10m, "reply"),
            "dest_size_spread_10m": _spread(dest_10m, "size", 0.4),
            "target_requests_1m": log_count(target_1m["requests_count"]),
            **{f"target_{name}_1h": log_count(target[f"{name}_count"]) for name in _COUNTS},
            "sweep_tries_4h": log_count(sweep["tries_count"]),
            "sweep_refusals_4h": log_count(sweep["refusals_count"]),
            "sweep_logins_4h": log_count(sweep["logins_count"]),
            "sweep_named_4h": _mean(sweep, "named"),
            "sweep_reset_4h": _mean(sweep, "client_reset"),
            "service_flows_10s": log_count(service_10s["flows"]),
            "service_flows_30m": log_count(service["flows"]),
            "service_new_sources_30m": log_count(service["new_target"]),
            "service_failed_30m": _mean(service, "failed"),
            "service_refusals_30m": log_count(service["refusals_count"]),
            "service_logins_30m": log_count(service["logins_count"]),
            "service_size_spread_30m": _spread(service, "size", 0.4),
            "sensor_answers_1h": np.minimum(log_count(sensor["answered"]), 1),
        }

    def _habit_columns(
        self, flows: Flows, src: Keys, dest: Keys, table: Table, login: Mask
    ) -> dict[str, Column]:
        """How many such logins there were before the last few hours, and their share of the last week's.

        Only those from inside are kept, or the internet would fill the table.
        """
        earlier, share = np.zeros((2, len(flows)), np.float32)
        if len(rows := np.flatnonzero(login & flows["inside"])):
            keys = combine(combine(combine(src, dest), flows["dest_port"]), _size_class(table)).take(rows)
            hours, week = self.tables["habit"].add(keys, Arrivals.of(flows.take(rows)), {}).values()
            earlier[rows] = np.maximum(week["flows"] - hours["flows"], 0)
            share[rows] = earlier[rows] / week["flows"]
        return {"habit_flows": log_count(earlier), "habit_share": share}


def is_login_service(flows: Flows) -> Mask:
    app = flows["app"]
    known = _IS_LOGIN_APP.take(app) | _IS_LOGIN_PORT.take(flows["dest_port"]) & (app != _HTTP)
    login: Mask = known & (flows["proto"] == TCP)
    return login


def _own_columns(flows: Flows, table: Table) -> dict[str, Column]:
    tcp, one_way, port = flows["proto"] == TCP, flows["pkts_tc"] == 0, flows["dest_port"].astype(np.intp)
    sent, received, packets = table["src_bytes"], table["dst_bytes"], flows["pkts_ts"].astype(np.int64)
    no_payload = sent + received <= _LINK_SLACK * (packets + flows["pkts_tc"])
    pushed = (flows["flags_ts"] | flows["flags_tc"]) & PSH > 0
    return {
        "present": np.ones(len(flows), np.float32),
        "packets_sent": log_count(packets),
        "packets_received": log_count(flows["pkts_tc"]),
        "bytes_sent": _log(sent),
        "bytes_received": _log(received),
        "duration": log_count(flows["age"]),
        # A connection that carried nothing, or a datagram that got no answer.
        "failed": np.where(tcp, no_payload & ~pushed, one_way),
        "one_way": one_way,
        # No room for the options that an operating system puts in its SYN, or for a message.
        "bare": flows["bytes_ts"] <= packets * (_BARE_FRAME + IPV6_EXTRA * is_ipv6(flows["src"])),
        "reply": looks_like_reply(flows),
        "low_port": port < 1024,
        "high_port": port >= _FIRST_EPHEMERAL_PORT,
        "from_high_port": flows["src_port"] >= _FIRST_EPHEMERAL_PORT,
        "login_service": is_login_service(flows),
        "discovery_service": ~tcp & _IS_DISCOVERY_PORT.take(port),
        "login_refused": flows["failed_logins"] > 0,
        "from_inside": flows["inside"],
        "to_inside": flows["dest_inside"],
        "mail_port": tcp & _IS_MAIL_PORT.take(port),
        "client_reset": flows["flags_ts"] & RST > 0,
        # A login that succeeds is only a few packets and bytes longer than one that fails.
        "few_sent": np.minimum(packets, 48) / np.float32(16),
        "few_received": np.minimum(flows["pkts_tc"], 48) / np.float32(16),
        "small_sent": np.minimum(sent, 8000) / np.float32(2000),
        "small_received": np.minimum(received, 8000) / np.float32(2000),
        "many_packets": _log(packets // 100),
        "packet_rate": _log(packets / (flows["age"] + np.float32(1))),
        "packet_size": _log(sent / np.maximum(packets, 1)),
    }


def _transaction_columns(flows: Flows, tried: Column) -> dict[str, Column]:
    columns = {
        name: log_count(flows[name])
        for name in ("requests", "not_found", "new_paths", "posts", "login_requests")
    }
    return columns | {
        "named": flows["named"],
        "ssh_users_client": flows["client"] == USERS_CLIENT,
        "ssh_library": flows["client"] == LIBRARY,
        "ssh_scanner": flows["client"] == SCANNER,
        "tries": log_count(tried),
        "refusals": log_count(logins.refusals(flows)),
        "logged_in": flows["logins"] > 0,
        "request_rate": log_count(flows["requests"] / (flows["age"] + np.float32(1))),
    }


def log_count(counts: Column) -> Column:
    """0 for none, 1 for about 50, and 2 from about 3,000 up, so that no network is busier than training."""
    capped: Column = np.minimum(_log(counts), np.float32(2))
    return capped


def _log(values: Column) -> Column:
    logarithm: Column = np.log(np.add(values, 1, dtype=np.float32)) * np.float32(1 / 4)
    return logarithm


def _size_class(table: Table) -> Keys:
    """The payload of each direction, in steps of about a fifth."""
    sent, received = ((_log(table[side] + 100) * 20).astype(np.uint64) for side in ("src_bytes", "dst_bytes"))
    return sent << np.uint64(16) | received


def _share(part: Column, whole: Column) -> Column:
    """Of a count that may have decayed to nothing."""
    share: Column = part / (whole + np.float32(0.5))
    return share


def _novelty(flows_seen: Column) -> Column:
    """1 for a key's first flow, and 0 for a key in regular use. Summed, it counts new keys."""
    novelty: Column = np.minimum(np.maximum(2 - flows_seen, 0), 1)
    return novelty


def _mean(sums: Sums, name: str) -> Column:
    mean: Column = sums[name] / sums["flows"]
    return mean


def _spread(sums: Sums, name: str, middling: float) -> Column:
    """How much a value varies: 0 for not at all, 0.5 for a standard deviation of `middling`, and below 1."""
    mean = _mean(sums, name)
    deviation = np.sqrt(np.maximum(_mean(sums, f"{name}_squared") - mean * mean, 0))
    spread: Column = deviation / (deviation + np.float32(middling))
    return spread
