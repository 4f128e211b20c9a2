import os
import re
import socket
import tempfile
import time
from pathlib import Path

import pytest

from fedids.sidecar.admin.check_log import check_log
from fedids.sidecar.admin.check_suricata import check_suricata
from fedids.sidecar.admin.findings import Account
from fedids.sidecar.service.config import Config
from support import records
from support.lab import Suricata
from support.programs import need_root, run


def write_log(path, delay=8):
    flows = [records.flow(start, timestamp=records.eve_time(start + delay)) for start in range(20)]
    for flow in flows:
        flow["flow"] |= {"state": "closed", "reason": "timeout"}
    path.write_bytes(b"\0\0 half a line\n" + records.lines(flows))


def doctor(folder, *options):
    """The exit code, and each subject's level and text, with its fix."""
    paths = [f"--eve={folder}/eve.json", f"--alerts={folder}/alerts.json", f"--state-dir={folder}/state"]
    given = {option.partition("=")[0] for option in options}
    usual = [option for option in (*paths, "--metrics=off") if option.partition("=")[0] not in given]
    done = run("fedids", "doctor", *usual, *options)
    found = re.findall(r"^(ok|warn|FAIL) +(\w+) +(.*(?:\n +fix:.*)?)", done.stdout, re.MULTILINE)
    assert found and all(("fix:" in text) == (level != "ok") for level, _, text in found), done.stderr
    return done.returncode, {subject: f"{level} {text}" for level, subject, text in found}


def test_a_sound_log_passes_and_nothing_is_written(folder):
    write_log(folder / "eve.json")
    code, report = doctor(folder)
    assert code == 0 and report["delay"] == "ok short flows are logged 8 s after they end"
    assert os.listdir(folder) == ["eve.json"]


def test_stock_timeouts_earn_a_warning(folder):
    write_log(folder / "eve.json", delay=65)
    code, report = doctor(folder)
    assert code == 0 and report["delay"].startswith("warn") and "fedids setup" in report["delay"]


def test_threaded_files_are_pointed_out(folder):
    write_log(folder / "eve.1.json")
    code, report = doctor(folder)
    assert code == 1 and f'eve = "{folder}/eve*.json"' in report["log"]


def test_each_fault_is_reported_in_one_run(folder):
    (folder / "eve.json").write_text('{"event_type":"stats"}\n')
    os.utime(folder / "eve.json", (0, time.time() - 7200))
    (folder / "bad.onnx").write_text("not a model")
    with socket.create_server(("127.0.0.1", 0)) as other:
        options = [f"--metrics=127.0.0.1:{other.getsockname()[1]}", f"--socket={folder}/none"]
        code, report = doctor(folder, *options, f"--model={folder}/bad.onnx", "--allow=192.0.2.256")
    failed = {subject for subject, text in report.items() if text.startswith("FAIL")}
    assert (code, failed) == (1, {"freshness", "flows", "socket", "allow", "model", "metrics"})
    assert "120 minutes" in report["freshness"] and "`- flow`" in report["flows"]


def test_root_is_told_what_the_services_user_cannot_open():
    need_root()
    nobody = Account("nobody", 65534, 65534)
    with tempfile.TemporaryDirectory() as name, socket.socket(socket.AF_UNIX) as listener:
        log, command_socket = Path(name, "eve.json"), Path(name, "socket")
        os.chmod(name, 0o755)
        write_log(log)
        assert next(check_log(log, nobody)).level == "ok"
        log.chmod(0o640)
        os.chown(log, 0, 4)
        assert next(check_log(log, nobody)).fix.startswith("usermod -aG adm nobody")
        listener.bind(str(command_socket))
        command_socket.chmod(0o660)
        (finding,) = check_suricata(Config(socket=command_socket), nobody)
        assert "nobody may not use" in finding.text and "fedids setup --install" in finding.fix


def test_state_that_a_run_as_root_left_is_found():
    need_root()
    with tempfile.TemporaryDirectory() as name:
        os.chown(name, 65534, 65534)
        Path(name, "checkpoint.npz").touch(0o640)
        _, report = doctor(name, f"--state-dir={name}")
    assert report["state"].startswith("FAIL nobody cannot read") and "chown -R nobody:" in report["state"]


@pytest.mark.live
def test_missing_rules_are_found(lab):
    suricata = Suricata(lab)
    (lab.folder / "fedids.yaml").write_text("%YAML 1.1\n---\nunix-command.enabled: yes\n")
    suricata.start()
    _, report = doctor(lab.folder, f"--socket={suricata.socket}", "--block=r2l")
    assert [report[subject].split()[0] for subject in ("socket", "rules", "blocking")] == [
        "ok",
        "FAIL",
        "FAIL",
    ]
