"""The windows, written the slow and obvious way: one flow at a time, looking at every other flow."""

import math

SERROR, RERROR = {"S0", "S1", "S2", "S3", "SH"}, {"REJ", "RSTO", "RSTR", "RSTOS0"}


def traffic_columns(earlier, flow):
    """`earlier` is what has arrived before `flow`. Each is a dict of start, host, service, port and flag."""
    before = sorted((f for f in [*earlier, flow] if f["start"] <= flow["start"]), key=lambda f: f["start"])
    short = [f for f in before[-511:] if f["start"] > flow["start"] - 2_000_000]
    columns = {}
    for prefix, window in [("", short), ("dst_host_", before[-255:])]:
        host = [f for f in window if f["host"] == flow["host"]]
        service = [f for f in window if f["service"] == flow["service"]]
        found = {
            "count": len(host),
            "srv_count": len(service),
            "serror_rate": _share(host, "flag", SERROR),
            "srv_serror_rate": _share(service, "flag", SERROR),
            "rerror_rate": _share(host, "flag", RERROR),
            "srv_rerror_rate": _share(service, "flag", RERROR),
            "same_srv_rate": _share(host, "service", {flow["service"]}),
            "diff_srv_rate": _variety(host, "service"),
            "srv_diff_host_rate": _variety(service, "host"),
        }
        columns |= {prefix + name: value for name, value in found.items()}
    return columns | {"dst_host_same_src_port_rate": _share(host, "port", {flow["port"]})}


def _share(flows, key, values):
    return sum(f[key] in values for f in flows) / len(flows)


def _variety(flows, key):
    distinct = len({f[key] for f in flows})
    return distinct / len(flows) if distinct > 1 else 0


def faded_sums(arrived, span):
    """The count and the sum that the last of these (key, start, value) triples sees."""
    own = [(start, value) for key, start, value in arrived if key == arrived[-1][0]]
    now = max(start for start, _ in own)
    weights = [math.exp((start - now) / span) for start, _ in own]
    return sum(weights), sum(weight * value for weight, (_, value) in zip(weights, own, strict=True))
