"""An inline Suricata treats slow traffic with fedids's default settings exactly as it does without.

Three run side by side: a stock one, ours, and as a control one with the 5 s timeouts of release 0.1.0.
"""

import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from fedids.sidecar.base.programs import SHIPPED
from support import slow_traffic as slow
from support.lab import CLIENTS, RELEASED, Lab, Suricata, events

pytestmark = pytest.mark.live

RULES = f"""
alert udp any 7100:7199 -> any any (msg:"reply"; flow:established,to_client; sid:1;)
drop udp any 7200:7299 -> any any (msg:"unsolicited"; flow:to_server; sid:2;)
alert ip {CLIENTS[1]} any -> any any (msg:"UDP every 8 s"; sid:3;)
alert ip {CLIENTS[2]} any -> any any (msg:"UDP every 25 s"; sid:4;)
alert ip {CLIENTS[3]} any -> any any (msg:"ICMP every 8 s"; sid:5;)
alert ip {CLIENTS[4]} any -> any any (msg:"ESP every 8 s"; sid:6;)
"""
DELAYS = (2, 8, 20, 25)
CASES = {
    **{f"watched reply after {s} s": (slow.late_udp_reply, CLIENTS[0], 7100 + s, s) for s in DELAYS},
    **{f"filtered reply after {s} s": (slow.late_udp_reply, CLIENTS[0], 7200 + s, s) for s in DELAYS},
    **{f"outage of {s} s": (slow.half_closed_transfer, CLIENTS[0], 7300 + s, s) for s in (15, 40)},
    **{f"SYN-ACK after {s} s": (slow.late_syn_ack, CLIENTS[5], 7400 + s, s) for s in (7, 45)},
    "UDP every 8 s": (slow.regular_packets, CLIENTS[1], 7508, 8, 5),
    "UDP every 25 s": (slow.regular_packets, CLIENTS[2], 7525, 25, 2),
    "ICMP every 8 s": (slow.regular_packets, CLIENTS[3], 0, 8, 5, socket.IPPROTO_ICMP),
    "ESP every 8 s": (slow.regular_packets, CLIENTS[4], 0, 8, 5, socket.IPPROTO_ESP),
}


def start(labs, folder, settings):
    suricata = Suricata(labs.enter_context(Lab(folder, inline=True)), short_timeouts=False)
    (folder / "suricata.rules").write_text(RULES)
    if settings == "stock":
        suricata.yaml.write_text(suricata.yaml.read_text().replace("include: fedids.yaml", ""))
    elif settings == "release":
        released = (RELEASED / "etc/suricata/fedids.yaml").read_text()
        (folder / "fedids.yaml").write_text(released.replace("/etc/suricata", str(SHIPPED)))
    return suricata.start()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """For each of the three: the cases whose traffic was lost, and how often each rule alerted."""
    with ExitStack() as labs, ThreadPoolExecutor(3 * len(CASES)) as pool:
        sensors = {n: start(labs, tmp_path_factory.mktemp(n), n) for n in ("stock", "ours", "release")}
        runs = {
            name: {
                case: pool.submit(send, suricata.lab, *arguments)
                for case, (send, *arguments) in CASES.items()
                if (name, case) != ("release", "outage of 40 s")  # Its failure would take 85 s to show.
            }
            for name, suricata in sensors.items()
        }
        lost = {
            name: {case for case, run in cases.items() if not run.result()} for name, cases in runs.items()
        }
    return {
        name: (lost[name], Counter(event["alert"]["signature"] for event in events(suricata.eve, "alert")))
        for name, suricata in sensors.items()
    }


def test_a_default_install_behaves_as_stock(results):
    once = dict.fromkeys(("UDP every 8 s", "UDP every 25 s", "ICMP every 8 s", "ESP every 8 s"), 1)
    assert results["ours"] == results["stock"] == (set(), {"reply": 4, **once})


def test_the_releases_timeouts_fail_every_case(results):
    lost, alerts = results["release"]
    assert lost == {
        *(f"filtered reply after {s} s" for s in (8, 20, 25)),
        *("outage of 15 s", "SYN-ACK after 7 s", "SYN-ACK after 45 s"),
    }
    repeated = {"UDP every 8 s": 5, "UDP every 25 s": 2, "ICMP every 8 s": 5, "ESP every 8 s": 5}
    assert alerts == {"reply": 1, "unsolicited": 3, **repeated}
