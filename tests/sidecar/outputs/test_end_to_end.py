"""Packets between namespaces, through a real Suricata and `fedids run`, and back into Suricata."""

import ipaddress
import subprocess

import pytest

from fedids.sidecar.outputs.ban_files import load_ban_list
from support.lab import ATTACKER, ATTACKER6, CLIENT6, CLIENTS, SERVER, Suricata, events
from support.programs import run
from support.sidecar import wait_for

pytestmark = pytest.mark.live


def flows_from(suricata, source):
    return sum(flow["src_ip"] == source for flow in events(suricata.eve, "flow"))


def test_a_scan_raises_an_alert_in_both_logs_and_an_ordinary_client_raises_none(lab):
    suricata = Suricata(lab).start()
    alerts = suricata.start_fedids()
    for client in (CLIENTS[0], CLIENT6):
        subprocess.run(lab.traffic("use", client, 7, 30, 2), check=True, timeout=120)
    lab.scan()

    found = wait_for(lambda: events(alerts, "alert"))[0]
    assert (found["src_ip"], found["dest_ip"], found["fedids"]["family"]) == (ATTACKER, SERVER, "probe")
    assert found["alert"]["action"] == "allowed"
    raised = wait_for(lambda: lab.reaches_server(ATTACKER) and suricata.alerts(ATTACKER))
    assert [alert["signature"].partition(":")[0] for alert in raised] == ["fedids probe"]

    wait_for(lambda: flows_from(suricata, ATTACKER) >= 1000 and flows_from(suricata, CLIENTS[0]) >= 15)
    doctor = run("fedids", "doctor", *suricata.fedids_options)
    assert doctor.returncode == 0, doctor.stdout

    suricata.start()  # A restart, which empties the datasets.
    wait_for(lambda: lab.reaches_server(ATTACKER) and len(suricata.alerts(ATTACKER)) == 2)
    assert lab.reaches_server(CLIENTS[0]) and lab.reaches_server(CLIENT6)
    suricata.stop()
    assert {alert["src_ip"] for alert in events(alerts, "alert") + events(suricata.eve, "alert")} == {
        ATTACKER
    }


def test_inline_a_block_starts_and_expires_and_a_forgeable_scan_earns_none(inline_lab):
    lab, suricata = inline_lab, Suricata(inline_lab, block_rules=True).start()
    alerts = suricata.start_fedids("--block=dos", "--block=probe", "--block=r2l", "--block-seconds=8")
    # As if the scan had been forged to frame a host that also makes real connections.
    lab.scan()
    subprocess.run(lab.traffic("use", ATTACKER, 3, 30, 1), check=True, timeout=120)
    lab.guess(ATTACKER6)

    wait_for(lambda: suricata.holds("block", ATTACKER6))
    assert not lab.reaches_server(ATTACKER6)
    assert lab.reaches_server(CLIENT6)
    wait_for(lambda: suricata.holds("probe", ATTACKER))
    wait_for(lambda: lab.reaches_server(ATTACKER6))
    assert list(load_ban_list(lab.folder / "state").spared) == [ATTACKER6], "nobody else was ever blocked"

    assert "blocked" in {alert["action"] for alert in suricata.alerts(ATTACKER6)}
    attackers = {str(ipaddress.ip_address(alert["src_ip"])) for alert in events(alerts, "alert")}
    assert attackers == {ATTACKER, ATTACKER6}
