"""Whatever Suricata's timeouts are, `run` blames the attackers that `scan` blames."""

import random
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fedids.sidecar.detect.detector import Settings
from fedids.sidecar.detect.pipeline import Pipeline
from fedids.sidecar.eve.batch import Batch
from fedids.sidecar.eve.flows import FIN, RST, SECOND, TCP, ends
from fedids.sidecar.model.session import Model
from support import records
from support.scanning import incidents

SERVER = "10.0.0.80"
TIMEOUT = st.sampled_from([5, 30, 60, 300, 600, 3600]) | st.integers(1, 7200)
STOCK = (60, 600, 60, 30, 300)


@cache
def traffic():
    """Attacks, fast and slow, among flows of every state. The flood's victim is busy with other things."""
    syslog = {"proto": "UDP", "packets": (1, 0), "size": (190, 0)}
    idle = {"app_proto": "tls", "flags": ("1a", "1a"), "packets": (12, 14), "size": (1900, 7000)}
    made = [
        records.flow(n / 2, f"10.0.3.{n % 40}", SERVER, 514, src_port=32768 + n, **syslog)
        for n in range(3000)
    ]
    made += [records.flow(n * 4 - 3600, f"10.0.1.{n % 90}", "198.51.100.7", 443, **idle) for n in range(1300)]
    made += records.browsing(count=1500, rate=1) + records.syn_flood(700, SERVER, count=3000, rate=200)
    made += records.scan(100, "203.0.113.1", ports=80, rate=0.2) + records.scan(900, "10.0.0.66", SERVER, 300)
    made += records.sweep(300, "203.0.113.2", 80, 0.2) + records.guessing(500, "203.0.113.3", rate=0.2)
    return records.columns(records.by_start(made))


def written(flows, timeouts, rng):
    """TCP new, established and closed; then other protocols, new and established."""
    answered, tcp = flows["pkts_tc"] > 0, flows["proto"] == TCP
    closed = (flows["flags_ts"] | flows["flags_tc"]) & (FIN | RST) > 0
    state = np.where(tcp, np.where(closed, 2, answered), 3 + answered)
    jitter = np.random.default_rng(rng.getrandbits(32)).integers(0, 11 * SECOND, len(flows))
    return ends(flows) + np.take(timeouts, state) * SECOND + jitter


def run(flows, seconds, sizes, rng):
    pipeline, reports, first = Pipeline(Settings(Model())), [], 0
    order = np.argsort(seconds, kind="stable")
    while first < len(flows):
        rows = order[first : first + rng.choice(sizes)]
        reports += pipeline.process(Batch(flows.take(rows))).reports
        first += len(rows)
    return [report for report in reports if not report.update]


def blamed(found):
    return sorted((i.family, i.dest_ip if i.many_sources else i.src_ip, i.key) for i in found)


@cache
def by_scan():
    found = blamed(incidents(Model(), [traffic()]))
    assert [host for _, host, _ in found] == [
        SERVER,
        "10.0.0.66",
        "203.0.113.1",
        "203.0.113.2",
        "203.0.113.3",
    ]
    return found


@settings(max_examples=15)
@given(st.tuples(*[TIMEOUT] * 5), st.lists(st.integers(1, 2000), max_size=2), st.integers(0, 2**32))
@example(STOCK, [10], 0)
@example((60, 3600, 60, 30, 300), [1], 0)
@example((3600, 5, 7200, 5, 5), [], 0)
def test_for_any_timeouts_and_batches(timeouts, sizes, seed):
    rng = random.Random(seed)
    assert blamed(run(traffic(), written(traffic(), timeouts, rng), [*sizes, 60], rng)) == by_scan()


@pytest.mark.parametrize("ahead", [60, 300, 3600, 86400, 400 * 86400])
def test_after_one_record_from_the_future(ahead):
    rng, flows = random.Random(0), traffic().copy()
    seconds = written(flows, STOCK, rng)
    last_before_flood = np.flatnonzero(
        (flows["dest_port"] == 514) & (seconds < (records.EPOCH + 700) * SECOND)
    )[-1]
    flows["start"][last_before_flood] += ahead * SECOND
    assert blamed(run(flows, seconds, [60], rng)) == by_scan()
