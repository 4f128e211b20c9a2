"""Each shape that the generator makes, beside what a real Suricata logs for the real thing."""

import sys

import numpy as np
import pytest

from fedids.sidecar.eve.flows import join
from fedids.sidecar.eve.logs import read_flows
from fedids.sidecar.features.connection import payloads
from fedids.training.synthetic.random_generator import RandomGenerator
from fedids.training.synthetic.sensor import Sensor
from fedids.training.synthetic.traffic import CLOSED, Traffic
from support.lab import SERVER, Lab, Suricata
from support.programs import need

pytestmark = pytest.mark.live

NOBODY = "192.0.2.99"
REQUEST = b"GET /5000 HTTP/1.0\r\n\r\n"
FETCH = f"""
import socket
with socket.create_connection(("{SERVER}", 80), source_address=("", 30000)) as web:
    web.sendall({REQUEST!r})
    print(len(web.makefile("rb").read()))
"""

# nmap's options, the protocol and port that tell its flow from the others, and the generator's version.
PROBES = {
    "SYN to a closed port": (["-sS", "-p1001", SERVER], 6, 1001, lambda t: raw(t).refused()),
    "SYN to an open port": (["-sS", "-p25", SERVER], 6, 25, lambda t: raw(t).half_open()),
    "SYN to nobody": (["-sS", "-p1002", "--send-ip", NOBODY], 6, 1002, lambda t: raw(t).silent()),
    "connect to a closed port": (["-sT", "-p1003", SERVER], 6, 1003, lambda t: t.refused()),
    "connect to an open port": (["-sT", "-p443", SERVER], 6, 443, lambda t: t.empty(reset=True)),
    "FIN": (["-sF", "-p1004", SERVER], 6, 1004, lambda t: raw(t).stray((1, 1))),
    "Xmas": (["-sX", "-p1005", SERVER], 6, 1005, lambda t: raw(t).stray((1, 1))),
    "NULL": (["-sN", "-p1006", SERVER], 6, 1006, lambda t: raw(t).stray((1, 1))),
    "ACK": (["-sA", "-p1007", SERVER], 6, 1007, lambda t: raw(t).stray((1, 1))),
    "UDP": (["-sU", "-p1008", SERVER], 17, 1008, lambda t: t.datagrams("failed", (1, 1), (0, 28))),
    "ping": (["-sn", "-PE", "--disable-arp-ping", SERVER], 1, 0, lambda t: t.pings(1, 0, 1.0)),
}


def raw(traffic):
    traffic.syn, traffic.header = 44, 40
    return traffic


def generated(shape, seed=0):
    traffic = Traffic(RandomGenerator(seed), np.zeros(1), 1, 2, 80)
    traffic.syn, traffic.header = 60, 52
    return Sensor(padded=(False, False)).log(shape(traffic).flows)


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.ip("outside", f"neighbour add {NOBODY} lladdr 02:00:00:00:00:99 dev eth0")
        suricata = Suricata(lab).start()
        answer = int(lab.run("outside", sys.executable, "-c", FETCH).stdout)
        for options, *_ in PROBES.values():
            no_ping = [] if "-sn" in options else ["-Pn"]
            lab.run("outside", need("nmap"), "-n", "--max-retries=0", *no_ping, *options)
        lab.reaches_server("192.0.2.101")  # Gives Suricata the time to take in the last probe.
        suricata.stop()
        return join(list(read_flows([suricata.eve]))), answer


@pytest.mark.parametrize("name", PROBES)
def test_a_probe_is_generated_exactly_as_it_is_logged(logged, name):
    _, proto, port, shape = PROBES[name]
    flows, _ = logged
    real = flows[(flows["proto"] == proto) & (flows["dest_port"] == port)]
    fields = [
        "proto",
        "app",
        "flags_ts",
        "flags_tc",
        "pkts_ts",
        "pkts_tc",
        "bytes_ts",
        "bytes_tc",
        "icmp_type",
    ]
    assert generated(shape)[fields].tolist() == real[fields].tolist()


def test_a_conversation_is_generated_with_the_same_flags_and_payload(logged):
    flows, answer = logged
    real = flows[flows["src_port"] == 30000]
    made = join(
        [
            generated(lambda t: t.talk("http", (len(REQUEST), answer), 1, 0, ending=CLOSED), seed)
            for seed in range(100)
        ]
    )
    fields = ["app", "flags_ts", "flags_tc"]
    assert set(made[fields].tolist()) == set(real[fields].tolist())
    assert np.equal(payloads(made), payloads(real)).all()
    for way in ("pkts_ts", "pkts_tc"):
        assert made[way].min() <= real[way][0] <= made[way].max()
