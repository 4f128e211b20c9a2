"""The incident layer on its own: the tests stand in for the model by choosing each flow's class."""

import random

import msgspec
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fedids.sidecar.detect.allowlist import AllowList
from fedids.sidecar.detect.detector import Settings
from fedids.sidecar.detect.flow_model import scores_of
from fedids.sidecar.detect.grouping import MOST_OPENINGS
from fedids.sidecar.detect.pipeline import Pipeline
from fedids.sidecar.eve.batch import Batch
from fedids.sidecar.eve.flows import SECOND
from fedids.sidecar.features.extractor import typical_end
from fedids.sidecar.model.classes import CLASS_INDEX, CLASSES
from fedids.sidecar.model.metadata import Thresholds
from fedids.sidecar.model.session import Model
from fedids.sidecar.outputs import alert_record
from support import records
from support.records import flow, scan, syn_flood


def new_pipeline(**settings):
    model = Model()
    model.info = msgspec.structs.replace(model.info, thresholds=Thresholds(flow=0.9, incident=6))
    return Pipeline(Settings(model, **settings))


def feed(pipeline, made, name, score=0.99, batch=5000):
    """Returns the reports that `run` would write, and the incidents that `scan` would print."""
    flows, reports, closed = records.columns(records.by_start(made)), [], []
    for first in range(0, len(flows), batch):
        part = flows[first : first + batch]
        probabilities = np.zeros((len(part), len(CLASSES)), np.float32)
        probabilities[:, [0, CLASS_INDEX[name]]] = 1 - score, score
        pipeline.accumulate(scores_of(part, probabilities, pipeline.settings))
        due, over = pipeline.advance(typical_end(part))
        reports, closed = reports + due, closed + over
    return reports, sorted(closed + pipeline.open_incidents(), key=lambda incident: incident.first)


def test_a_scan_of_every_port_is_one_incident():
    reports, (incident,) = feed(new_pipeline(), scan(ports=65_000, rate=1000), "portsweep")
    assert len(reports) == 1
    assert (incident.src_ip, incident.dest_ip, incident.family) == ("10.0.0.66", "10.0.0.5", "probe")
    assert incident.evidence == "65,000 ports on 10.0.0.5 in 65 s, 100% refused, 4 MB sent"
    assert not incident.proven_source


def test_two_scanners_of_one_victim_are_two_incidents():
    _, incidents = feed(new_pipeline(), scan(0, "10.0.0.66") + scan(1, "fd00::67", "fd00::5"), "portsweep")
    assert [i.src_ip for i in incidents] == ["10.0.0.66", "fd00:0000:0000:0000:0000:0000:0000:0067"]
    _, incidents = feed(new_pipeline(), scan(0, "10.0.0.66") + scan(0, "10.0.0.67"), "portsweep")
    assert len({i.id for i in incidents}) == 2


def test_a_flood_from_many_sources_is_about_its_victim():
    _, (incident,) = feed(new_pipeline(), syn_flood(), "neptune")
    assert (incident.dest_ip, incident.label, incident.many_sources) == ("10.0.0.80", "SYN flood", True)
    assert "over 1,000 sources" in incident.evidence and "only a sample" in incident.evidence


def test_a_flood_from_one_source_blames_it_and_not_a_bystander():
    made = [flow(0, "10.0.0.9")] + [flow(1 + n / 100, "10.0.0.66") for n in range(200)]
    _, (incident,) = feed(new_pipeline(), made, "http_flood", batch=7)
    assert (incident.src_ip, incident.many_sources, incident.proven_source) == ("10.0.0.66", False, True)


def test_forged_packets_beside_real_connections_prove_no_source():
    made = [flow(n, "10.0.0.66") for n in range(20)] + scan(ports=100)
    assert not feed(new_pipeline(), made, "portsweep")[1][0].proven_source


def test_few_rare_or_doubtful_flows_are_no_incident():
    assert feed(new_pipeline(), scan(ports=6), "portsweep") == ([], [])
    assert feed(new_pipeline(), scan(ports=100, rate=1 / 400), "portsweep") == ([], [])
    assert feed(new_pipeline(), scan(), "portsweep", score=0.85) == ([], [])


def test_sensitivity_moves_the_threshold_both_ways():
    assert feed(new_pipeline(sensitivity=0.8), scan(), "portsweep", score=0.85)[1]
    assert not feed(new_pipeline(sensitivity=0.1), scan(), "portsweep", score=0.95)[1]


def test_a_day_long_attack_is_updated_rarely():
    reports, (incident,) = feed(
        new_pipeline(), [flow(n * 20, port=22) for n in range(4320)], "guess_passwd", batch=30
    )
    assert [(r.id, r.update) for r in reports] == [(incident.id, n) for n in range(5)]


def test_an_attack_that_returns_after_a_pause_is_a_new_incident():
    _, incidents = feed(new_pipeline(), scan(0, ports=50) + scan(7200, ports=60), "portsweep")
    assert [i.flows for i in incidents] == [50, 60]


def test_one_wrong_timestamp_closes_nothing():
    pipeline = new_pipeline()
    feed(pipeline, scan(0, ports=50), "portsweep")
    feed(pipeline, [flow(3e9)], "portsweep", score=0)
    reports, (incident,) = feed(pipeline, scan(9, ports=50), "portsweep")
    assert (reports, incident.flows) == ([], 100)


def test_an_attack_whose_records_come_an_hour_late_is_one_incident():
    pipeline, reports, closed = new_pipeline(), [], []
    for second in range(60):
        late = records.columns([flow(second + n / 20, "10.0.0.66") for n in range(20)])
        probabilities = np.eye(len(CLASSES), dtype=np.float32)[[CLASS_INDEX["http_flood"]] * len(late)]
        pipeline.accumulate(scores_of(late, probabilities, pipeline.settings))
        reports += pipeline.advance((records.EPOCH + 3600 + second) * SECOND)[0]
    assert len(reports) == 1
    for second in (4000, 4001):
        closed += pipeline.advance((records.EPOCH + second) * SECOND)[1]
    assert [incident.flows for incident in closed] == [1200]


def test_a_storm_is_summarised_to_its_end():
    made = [record for n in range(250) for record in scan(n / 10, f"10.9.0.{n}", ports=10)]
    pipeline = new_pipeline()
    reports, incidents = feed(pipeline, made, "portsweep", batch=100)
    assert sum(i.flows for i in incidents) > 0.8 * len(made)
    assert sum(not i.summary for i in incidents) == MOST_OPENINGS
    reports += feed(pipeline, [flow(200)], "portsweep", score=0)[0]
    assert reports[-1].summary and f"{250 - MOST_OPENINGS} more sources" in reports[-1].evidence


def test_a_crowd_of_flagged_sources_hides_neither_a_scanner_nor_itself():
    made = syn_flood(count=30_000, rate=1000) + scan(ports=30, rate=1)
    assert [i.src_ip for i in feed(new_pipeline(), made, "portsweep", batch=100)[1]] == ["10.0.0.66"]
    worm = [flow(n / 1000, f"10.9.{n % 2000 // 250}.{n % 250}") for n in range(30_000)]
    assert any(i.summary for i in feed(new_pipeline(), worm, "ipsweep", batch=100)[1])


def test_the_allow_list_suppresses_and_counts():
    pipeline = new_pipeline(allow=AllowList.parse(["10.0.0.66 probe"]))
    outcome = pipeline.process(
        Batch(records.columns(scan(0, "10.0.0.66") + scan(9, "10.0.0.67", "10.0.0.6")))
    )
    assert [i.src_ip for i in outcome.reports] == ["10.0.0.67"]
    assert outcome.counts["allowed_flows"] > 900 and outcome.counts["flagged_flows"] > 900


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from([1, 9, 100]), st.sampled_from(["portsweep", "neptune"]))
def test_neither_batching_nor_a_restart_changes_an_incident(seed, batch, name):
    rng = random.Random(seed)
    starts = np.cumsum([rng.choice([0.1, 30, *[5] * 30, 2000]) for _ in range(200)])
    made = [
        flow(t, f"10.0.0.{rng.randrange(4)}", f"10.0.1.{rng.randrange(3)}", rng.randrange(50)) for t in starts
    ]
    first, second = new_pipeline(), new_pipeline()
    before = feed(first, made[:100], name, batch=batch)[1]
    second.restore_incidents(first.save_incidents())
    final = {i.id: i for i in before + feed(second, made[100:], name, batch=batch)[1]}
    expected = feed(new_pipeline(), made, name)[1]
    assert expected
    assert {msgspec.structs.replace(i, update=0) for i in final.values()} == set(expected)


def test_an_alert_reads_back_as_its_incident(tmp_path):
    pings = [flow(n, dest=f"10.0.1.{n}", proto="ICMP", icmp_type=8) for n in range(30)]
    incidents = feed(new_pipeline(), scan() + pings, "ipsweep")[1]
    lines = list(map(alert_record.to_line, incidents))
    (tmp_path / "alerts.json").write_bytes(b"".join([b"half a li\n", *lines]))
    assert list(alert_record.read_alerts(tmp_path / "alerts.json")) == incidents
    assert sorted(b"dest_port" in line for line in lines) == [False, True]
