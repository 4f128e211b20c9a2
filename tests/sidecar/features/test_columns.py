import csv
import io
import random

import numpy as np
import pytest

from fedids.sidecar.eve import addresses
from fedids.sidecar.features import services
from fedids.sidecar.features.extractor import Extractor
from fedids.sidecar.features.schema import CATEGORIES, COLUMNS, FLAGS, SERVICES, UNAVAILABLE, VECTOR
from support import records
from support.programs import run
from support.records import flow

FLAG_EXAMPLES = {
    "OTH": ("00", "00"),
    "REJ": ("02", "14"),
    "RSTOS0": ("06", "00"),
    "SH": ("03", "00"),
    "S0": ("c2", "00"),
    "SF": ("17", "13"),
    "RSTO": ("06", "12"),
    "RSTR": ("1a", "16"),
    "S2": ("1b", "12"),
    "S3": ("12", "13"),
    "S1": ("1a", "12"),
}


def column(name, *made):
    values = Extractor().extract(records.columns(made)).table[name]
    return [CATEGORIES[name][value] for value in values] if name in CATEGORIES else values.tolist()


def test_the_layout_is_nsl_kdds():
    assert (len(COLUMNS), len(VECTOR), len(set(SERVICES)), len(FLAGS)) == (41, 122, 70, 11)


@pytest.mark.parametrize("name", FLAGS)
def test_each_flag(name):
    assert column("flag", flow(flags=FLAG_EXAMPLES[name])) == [name]


def test_every_service_can_occur():
    made = [flow(port=port) for port in (*services.TCP_PORTS, 999, 5000)]
    made += [flow(port=port, proto="UDP", size=(60, 900), packets=(1, 1)) for port in services.UDP_PORTS]
    made += [flow(proto="ICMP", icmp_type=kind, icmp_code=code) for kind in range(16) for code in (0, 1)]
    assert set(column("service", *made)) == set(SERVICES)


@pytest.mark.parametrize(
    ("record", "protocol", "service"),
    [
        (flow(port=902, app_proto="ssh"), "tcp", "ssh"),
        (flow(port=22, app_proto="failed"), "tcp", "ssh"),
        (flow(port=8443, app_proto="tls"), "tcp", "http_443"),
        (flow(port=993, app_proto="tls"), "tcp", "imap4"),
        (flow(port=8001, app_proto="http"), "tcp", "http_8001"),
        (flow(port=53), "tcp", "domain"),
        (flow(port=53, proto="UDP"), "udp", "domain_u"),
        (flow(port=80, proto="UDP"), "udp", "private"),
        (flow(0, "fd00::1", "fd00::2", proto="IPv6-ICMP", icmp_type=128), "icmp", "eco_i"),
        (flow(proto="GRE"), "icmp", "other"),
    ],
)
def test_protocol_and_service(record, protocol, service):
    assert column("protocol_type", record) + column("service", record) == [protocol, service]


@pytest.mark.parametrize(
    ("record", "sent", "received"),
    [
        (flow(packets=(5, 5), size=(367, 400)), 29, 62),
        (flow(0, "fd00::1", "fd00::2", packets=(5, 5), size=(467, 500)), 29, 62),
        (flow(packets=(5, 5), size=(307, 340)), 29, 62),  # Without TCP timestamps.
        (flow(flags=("02", "14"), packets=(3, 1), size=(222, 60)), 0, 0),
        (flow(proto="UDP", packets=(1, 1), size=(71, 104)), 29, 62),
    ],
)
def test_bytes_are_payload(record, sent, received):
    assert column("src_bytes", record) + column("dst_bytes", record) == [sent, received]


def test_land_needs_the_same_address_and_port():
    made = [
        flow(0, "10.0.0.1", "10.0.0.1", 80, src_port=80),
        flow(1, "10.0.0.1", "10.0.0.1"),
        flow(2, src_port=80),
    ]
    assert column("land", *made) == [1, 0, 0]


def test_a_conversation_joined_at_the_servers_packet_is_turned_round():
    midway = {"src_port": 22, "flags": ("00", "00")}
    talk = flow(0, "10.0.0.2", "10.0.0.1", 40000, size=(900, 700), **midway)
    reflected = flow(1, "10.0.0.3", "10.0.0.1", 40000, packets=(1, 1), size=(58, 54), **midway)
    flows = Extractor().extract(records.columns([talk, reflected])).flows
    assert [addresses.text(src) for src in flows["src"]] == ["10.0.0.1", "10.0.0.3"]
    assert flows[["dest_port", "bytes_ts"]][0].item() == (22, 700)


def test_refused_logins_are_counted_wherever_they_stand_in_the_log():
    made = [flow(n, port=21, app_proto="ftp") for n in range(3)]
    refusal = {"event_type": "ftp", "ftp": {"completion_code": ["530"]}}
    before, after = ([refusal | {"flow_id": record["flow_id"]}] for record in made[:2])
    filler = [{"event_type": "dns", "padding": "x" * 1_000_000}]
    log = records.lines(before * 2 + made + filler + after)
    rows = csv.DictReader(io.StringIO(run("fedids", "features", "-", stdin=log).stdout))
    assert [row["num_failed_logins"] for row in rows] == ["2", "1", "0"]


def test_the_command_prints_the_models_input_in_the_order_of_the_log():
    made = records.browsing() + records.scan(5) + [flow(9, size=(10**12 + 5, 10_338), age=10_000)]
    random.Random(0).shuffle(made)
    features = Extractor().extract(records.columns(made))
    expected = features.vector[np.argsort(features.flows["position"])]

    header, *rows = run("fedids", "features", "--vector", "-", stdin=records.lines(made)).stdout.splitlines()
    assert tuple(header.split(",")) == VECTOR
    np.testing.assert_allclose(np.loadtxt(rows, delimiter=","), expected, rtol=1e-6)

    rows = list(csv.DictReader(io.StringIO(run("fedids", "features", "-", stdin=records.lines(made)).stdout)))
    assert tuple(rows[0]) == COLUMNS
    for row, numbers in zip(rows, expected, strict=True):
        for name, value in row.items():
            found = numbers[VECTOR.index(f"{name}={value}" if name in CATEGORIES else name)]
            assert found == np.float32(1 if name in CATEGORIES else value)
        assert {row[name] for name in UNAVAILABLE} == {"0"}
