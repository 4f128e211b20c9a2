"""`fedids run` as a process."""

import json
import os
import resource
import signal
import socket
import subprocess
import zipfile
from contextlib import ExitStack, closing

import numpy as np
import pytest

from fedids.sidecar.eve.decoder import Decoder
from fedids.sidecar.features.extractor import Extractor
from support import records
from support.programs import need, run
from support.rotating import RotatingLog
from support.sidecar import wait_for


def scan_by(host, start=0):
    return records.lines(records.scan(start, src=f"10.0.0.{host}", dest=f"10.0.9.{host}", ports=200))


def attackers(alerts):
    return sorted(alert["src_ip"] for alert in alerts)


def test_a_first_start_begins_at_the_end_and_a_saved_position_beats_from_start(sidecar, log):
    log.write(scan_by(1))
    sidecar.start()
    log.write(b"half a line\n" + scan_by(2, 10))
    sidecar.wait_for_alerts(1)
    assert sidecar.stop() == 0
    assert "Starting at the end" in sidecar.said and "(port scan from 10.0.0.2)" in sidecar.said
    assert sidecar.said.endswith("flows; 1 unreadable line skipped\n")
    log.write(scan_by(3, 20))
    sidecar.start("--from-start").wait_for_flows(200)
    assert "wins over from_start" in sidecar.said
    assert sidecar.stop(signal.SIGINT) == 0
    assert attackers(sidecar.alerts()) == ["10.0.0.2", "10.0.0.3"]


def test_an_open_incident_is_not_raised_again_after_a_crash(sidecar, log):
    scan = records.scan()
    sidecar.start()
    log.write(records.lines(scan[:500]))
    sidecar.wait_for_alerts(1)
    sidecar.stop(signal.SIGKILL)
    log.write(records.lines(scan[500:]) + scan_by(2, 10))
    sidecar.start().wait_for_alerts(2)
    wait_for(lambda: sidecar.metric("fedids_open_incidents", family="probe") == 2)
    assert attackers(sidecar.alerts()) == ["10.0.0.2", "10.0.0.66"]


def test_a_crash_costs_the_windows_nothing(sidecar, log):
    sidecar.start()
    log.write(scan_by(1))
    sidecar.wait_for_alerts(1)
    sidecar.stop(signal.SIGKILL)
    log.copytruncate()
    log.compress()
    log.write(scan_by(2, 10))
    sidecar.start().wait_for_flows(200)
    undisturbed = Extractor()
    for batch in (scan_by(1), scan_by(2, 10)):
        undisturbed.extract(Decoder().decode(batch).flows)
    sidecar.stop()
    with np.load(sidecar.state_dir / "windows.npz") as saved:
        for name, array in undisturbed.snapshot().items():
            assert np.array_equal(saved[f"flows/{name}"], array), name


def test_a_crash_right_after_the_first_start_keeps_the_position(sidecar, log):
    log.write(b"")
    sidecar.start().stop(signal.SIGKILL)
    log.write(scan_by(1))
    log.copytruncate()
    log.compress()
    log.write(scan_by(2, 10))
    sidecar.start().wait_for_flows(400)
    assert attackers(sidecar.wait_for_alerts(2)) == ["10.0.0.1", "10.0.0.2"]


def test_scan_and_run_find_the_same_incidents_in_a_log_in_start_order(sidecar, log):
    traffic = records.by_start(
        records.browsing(count=20_000, rate=4)
        + records.scan(100)
        + records.scan(101, src="10.0.0.67")
        + records.syn_flood(900)
        + records.scan(1500, src="fd00::66", dest="fd00::5", ports=300, rate=1)
        + records.scan(4500, src="10.0.0.68")
    )
    log.write(records.lines(traffic))
    sidecar.start("--from-start").wait_for_flows(len(traffic))
    sidecar.stop()

    def essentials(alerts):
        return sorted(
            (alert["fedids"]["id"], alert["fedids"]["family"], alert["fedids"]["first"], alert["dest_ip"])
            for alert in alerts
            if not alert["fedids"]["update"]
        )

    scanned = essentials(map(json.loads, run("fedids", "scan", log.path).stdout.splitlines()))
    assert len(scanned) >= 5
    assert essentials(sidecar.alerts()) == scanned


def test_a_folder_that_sends_no_events_is_followed_all_the_same(sidecar):
    log = RotatingLog(sidecar.folder / "absent-at-start" / "eve.json")
    sidecar.start("--eve", log.path).wait_to_say("does not exist yet")
    log.path.parent.mkdir()
    log.write(scan_by(1))
    sidecar.wait_for_flows(200)
    log.rename()
    log.hang_up()
    log.write(scan_by(2, 10))
    assert attackers(sidecar.wait_for_alerts(2)) == ["10.0.0.1", "10.0.0.2"]


def test_several_logs_are_followed_also_across_a_crash(sidecar):
    logs = [RotatingLog(sidecar.folder / name / "eve.json") for name in ("wan", "sites/a", "sites/b")]
    options = "--eve", logs[0].path, "--eve", sidecar.folder / "sites/*/eve.json"
    sidecar.start(*options)
    for host, log in enumerate(logs, 1):
        log.path.parent.mkdir(parents=True)
        log.write(scan_by(host))
        if host == 2:
            sidecar.wait_for_alerts(2)
            sidecar.stop(signal.SIGKILL)
    sidecar.start(*options)
    assert attackers(sidecar.wait_for_alerts(3)) == ["10.0.0.1", "10.0.0.2", "10.0.0.3"]
    assert sidecar.metric("fedids_fault") == 0


def test_wrong_timestamps_and_clock_jumps_do_not_blind_it(sidecar, log):
    year = 365 * 86400
    sidecar.start()
    log.write(records.lines([records.flow(7000 * year)]))
    sidecar.wait_for_flows(1)
    for count, start in enumerate((0, 30 * year, -20 * year, 100), 1):
        log.write(scan_by(count, start))
        assert sidecar.wait_for_alerts(count)[-1]["src_ip"] == f"10.0.0.{count}"


@pytest.mark.live
@pytest.mark.parametrize("method", ["copytruncate", "create"])
def test_logrotate_itself_loses_no_flow(sidecar, log, method):
    rules = sidecar.folder / "rules"
    rules.write_text(f"{log.path} {{\nrotate 9\ncompress\n{method}\n}}\n")
    rules.chmod(0o644)
    sidecar.start()
    for turn in range(6):
        log.write(records.lines(records.browsing(turn * 400, count=2000)))
        subprocess.run(
            [need("logrotate"), "--force", "--state", sidecar.folder / "status", rules], check=True
        )
        log.hang_up()
    sidecar.wait_for_flows(12_000)
    assert sidecar.metric("fedids_bad_lines_total") == sidecar.metric("fedids_lost_bytes_total") == 0


@pytest.mark.live
def test_metrics_account_for_every_line_and_name_no_address(sidecar, log):
    sidecar.start()
    sidecar.wait_to_say("does not exist yet")
    log.write(scan_by(1) + b'{"event_type":"stats"}\nnot json\n' + b"x" * (5 << 20) + b"\n" + scan_by(2))
    sidecar.wait_for_alerts(2)
    sidecar.wait_for_flows(400)
    sidecar.wait_to_say("Skipped 1 unreadable line")
    assert sidecar.metric("fedids_lines_total") == 403
    assert sidecar.metric("fedids_bad_lines_total") == 2
    assert sidecar.metric("fedids_incidents_total", family="probe") == 2
    wait_for(lambda: sidecar.metric("fedids_alerts_total") == len(sidecar.records()))
    assert (
        sidecar.metric("fedids_feature_seconds_count") == sidecar.metric("fedids_inference_seconds_count") > 0
    )
    assert sidecar.metric("fedids_fault") == 0
    assert "10.0." not in sidecar.page()
    subprocess.run([need("promtool"), "check", "metrics"], input=sidecar.page().encode(), check=True)


def test_an_unwritable_alert_file_holds_the_position_even_across_a_crash(sidecar, log):
    sidecar.alert_file.symlink_to("/dev/full")
    sidecar.start()
    log.write(scan_by(1))
    sidecar.wait_to_say("No space left on device")
    log.write(scan_by(2, 10))
    wait_for(lambda: sidecar.metric("fedids_lag_bytes") > 0 and sidecar.metric("fedids_lag_seconds") > 0)
    assert sidecar.metric("fedids_fault", part="alerts") == 1
    assert sidecar.metric("fedids_flows_total") == 200
    sidecar.stop(signal.SIGKILL)
    sidecar.start().wait_to_say("No space left on device")
    sidecar.alert_file.unlink()
    sidecar.wait_to_say("can be written again")
    assert attackers(sidecar.wait_for_alerts(2)) == ["10.0.0.1", "10.0.0.2"]


def test_alerts_wait_while_the_state_cannot_be_saved(sidecar, log):
    sidecar.start()
    obstacle = sidecar.state_dir / ".checkpoint.npz.new"
    obstacle.mkdir()
    log.write(scan_by(1))
    sidecar.wait_to_say("Cannot save the state")
    assert sidecar.alerts() == []
    obstacle.rmdir()
    assert attackers(sidecar.wait_for_alerts(1)) == ["10.0.0.1"]
    assert sidecar.metric("fedids_fault", part="state") == 0


def test_the_alert_file_can_be_rotated(sidecar, log):
    sidecar.start()
    log.write(scan_by(1))
    sidecar.wait_for_alerts(1)
    sidecar.alert_file.rename(sidecar.folder / "alerts.json.1")
    log.write(scan_by(2, 10))
    sidecar.wait_for_alerts(2)
    assert json.loads(sidecar.alert_file.read_text())["src_ip"] == "10.0.0.2"


def test_a_reload_applies_good_settings_and_keeps_the_old_ones_over_bad(sidecar, log):
    sidecar.start()
    sidecar.configure(allow=["10.0.0.1"], metrics="off")
    sidecar.process.send_signal(signal.SIGHUP)
    sidecar.wait_to_say("Restart fedids to apply the change to metrics")
    sidecar.configure(allow=["10.0.0.2"], sensitivty=1)
    sidecar.process.send_signal(signal.SIGHUP)
    sidecar.wait_to_say("sensitivty: unknown key")
    log.write(scan_by(1) + scan_by(2, 10))
    sidecar.wait_for_flows(400)
    assert attackers(sidecar.wait_for_alerts(1)) == ["10.0.0.2"]
    assert sidecar.metric("fedids_allowed_flows_total") > 100
    assert sidecar.metric("fedids_fault", part="config") == 1
    sidecar.configure()
    sidecar.process.send_signal(signal.SIGHUP)
    wait_for(lambda: sidecar.metric("fedids_fault") == 0)


def test_a_log_lost_during_a_stop_is_a_fault_until_a_reload(sidecar, log):
    log.write(scan_by(1))
    sidecar.start().stop()
    log.truncate()
    sidecar.start().wait_to_say("before it was read to its end")
    assert sidecar.metric("fedids_fault", part="loss") == sidecar.metric("fedids_lost_files_total") == 1
    sidecar.process.send_signal(signal.SIGHUP)
    wait_for(lambda: sidecar.metric("fedids_fault") == 0)


def test_an_unreadable_log_is_a_fault_until_it_is_readable(sidecar, log):
    log.write(b"")
    sidecar.start()
    log.write(b"no record\n" * 50)
    wait_for(lambda: sidecar.metric("fedids_fault", part="log") == 1)
    log.write(scan_by(1))
    wait_for(lambda: sidecar.metric("fedids_fault") == 0)


def test_an_emptied_outbox_loses_no_alert(sidecar, log):
    sidecar.alert_file.symlink_to("/dev/full")
    sidecar.start()
    log.write(scan_by(1))
    wait_for(lambda: sidecar.metric("fedids_alerts_total"))
    sidecar.stop()
    (sidecar.state_dir / "outbox.json").write_bytes(b"")
    sidecar.alert_file.unlink()
    sidecar.start().stop()
    sidecar.start().stop()
    assert attackers(sidecar.alerts()) == ["10.0.0.1"]


def test_idle_clients_of_the_metrics_port_stop_neither_alerts_nor_scrapes(sidecar, log):
    sidecar.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100)))
    with ExitStack() as clients:
        for _ in range(300):
            clients.enter_context(socket.create_connection(sidecar.address, 30)).sendall(b"GET /met")
        log.write(scan_by(1))
        sidecar.wait_for_alerts(1)
        sidecar.wait_for_flows(200)
        assert len(os.listdir(f"/proc/{sidecar.process.pid}/task")) < 50
    assert "Traceback" not in sidecar.said


def test_systemd_hears_of_readiness_life_reload_and_stop(sidecar):
    with closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as manager:
        manager.bind(f"\0fedids-test-{os.getpid()}")
        manager.settimeout(30)

        def hear(field):
            while field not in (message := manager.recv(4096).decode()):
                pass
            return message

        sidecar.start(env=os.environ | {"NOTIFY_SOCKET": f"@fedids-test-{os.getpid()}"})
        assert manager.recv(4096) == b"READY=1"
        assert "does not exist yet" in hear("WATCHDOG=1")
        sidecar.process.send_signal(signal.SIGHUP)
        assert "MONOTONIC_USEC=" in hear("RELOADING=1")
        hear("READY=1")
        sidecar.process.terminate()
        hear("STOPPING=1")


def test_a_second_service_is_kept_out_of_the_state(sidecar):
    sidecar.start()
    second = run("fedids", "run", "--config", sidecar.config)
    assert (second.returncode, "another fedids is running" in second.stderr) == (1, True)


def test_damaged_state_is_set_aside_and_newer_state_is_refused(sidecar):
    checkpoint = sidecar.state_dir / "checkpoint.npz"
    sidecar.state_dir.mkdir()
    checkpoint.write_bytes(b"PK\3\4 cut short")
    assert "is damaged" in sidecar.start().said
    sidecar.stop()
    with zipfile.ZipFile(checkpoint, "w") as archive:
        archive.writestr("position.json", '{"format": 99}')
    refused = run("fedids", "run", "--config", sidecar.config)
    assert (refused.returncode, "format 99 is newer" in refused.stderr) == (2, True)


def test_unusable_windows_and_incidents_do_not_cost_the_position(sidecar, log):
    sidecar.start().stop()
    (sidecar.state_dir / "windows.npz").write_bytes(b"")
    checkpoint = sidecar.state_dir / "checkpoint.npz"
    with zipfile.ZipFile(checkpoint) as archive:
        position = archive.read("position.json")
    with zipfile.ZipFile(checkpoint, "w") as archive:
        archive.writestr("position.json", position)
    log.write(scan_by(1))
    assert "keeping only the position" in sidecar.start().said
    assert "Cannot use the saved windows" in sidecar.said
    assert sidecar.metric("fedids_damaged_state_files_total") == 2
    assert sidecar.metric("fedids_fault", part="loss") == 1
    sidecar.wait_for_alerts(1)
