import contextlib
import gzip
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from fedids.training.recorder import sandbox
from fedids.training.recorder.recordings import listed
from support.programs import BIN, need, need_root, run
from support.sidecar import wait_for

pytestmark = pytest.mark.live


@pytest.fixture(autouse=True)
def _programs():
    need_root()
    for program in ("curl", "ethtool", "nmap", "suricata", "tcpdump"):
        need(program)


def flows(path):
    records = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    assert "stats" not in {record["event_type"] for record in records}
    return [record for record in records if record["event_type"] == "flow"]


def test_two_scenarios_give_the_logs_that_the_list_describes(tmp_path):
    for name in ("nmap-udp", "dead-service"):
        done = run("fedids-train", "record", "--out", tmp_path, "--seeds", 1, "--only", name)
        assert done.returncode == 0, done.stderr
    rows = listed(tmp_path)
    assert {name: row["class"] for name, row in rows.items()} == {
        "dead-service-1": "normal",
        "nmap-udp-1": "portsweep",
    }

    scan, row = flows(tmp_path / "nmap-udp-1.eve.json.gz"), rows["nmap-udp-1"]
    assert {(flow["src_ip"], flow["dest_ip"], flow["proto"]) for flow in scan} == {
        (row["attackers"], row["victims"], "UDP")
    }
    assert f"ports={len({flow['dest_port'] for flow in scan})}," in row["about"] + ","

    retries = flows(tmp_path / "dead-service-1.eve.json.gz")
    assert f"sources={len({flow['src_ip'] for flow in retries})}," in rows["dead-service-1"]["about"]


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_no_namespace_outlives_the_command(tmp_path, ending):
    def namespaces(processes):
        found = set()
        for process in processes:
            with contextlib.suppress(OSError):
                found |= {os.readlink(f"/proc/{process.pid}/ns/{kind}") for kind in ("net", "mnt", "pid")}
        return found

    command = [BIN / "fedids-train", "record", "--out", tmp_path, "--seeds", "1", "--only", "dead-service"]
    with psutil.Popen(command) as recorder:
        wait_for(lambda: _has_client(recorder))
        started = recorder.children(recursive=True)
        assert namespaces(started) - namespaces([recorder])
        if ending:
            recorder.send_signal(ending)
        assert recorder.wait(120) == {None: 0, signal.SIGINT: 130, signal.SIGKILL: -signal.SIGKILL}[ending]
    # The namespaces have no names on the host, so they last only as long as these processes.
    wait_for(lambda: not namespaces(started))
    assert not Path("/run/netns/servers").exists()
    assert len(list(tmp_path.iterdir())) == (0 if ending else 2)


def _has_client(recorder):
    with contextlib.suppress(psutil.NoSuchProcess):
        return any(child.name() == "curl" for child in recorder.children(recursive=True))


def play(jobs, expected=""):
    """Run jobs against a web server, as the recorder would a scenario's."""
    script = f"""
from fedids.training.recorder.plan import Job, Plan, Server
from fedids.training.recorder.run import record
from fedids.training.recorder.settings import Settings
settings = Settings("test", 1)
get = f"curl -sSf --interface {{settings.source}} http://{{settings.host}}/"
record(Plan([Server("/usr/bin/python3 -m http.server 80", 80)], {jobs}, {expected}), settings)
"""
    command = [*sandbox.ENTER, sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_a_run_has_no_default_route_and_leaves_the_files_of_the_host_alone(tmp_path):
    before = Path("/etc/passwd").read_bytes()
    write = f"echo x >>/etc/passwd; mkdir -p {tmp_path}; touch {tmp_path}/written; test ! -w /usr"
    routes = "Job('ip route; ip -n servers route', says='10.0.0.0/8', never_says='default')"
    done = play(f"[Job(get), Job({write!r}), {routes}]", "records={'http': 1}, shows={'200 OK': 1}")
    assert done.returncode == 0, done.stderr
    assert (Path("/etc/passwd").read_bytes(), list(tmp_path.iterdir())) == (before, [])


@pytest.mark.parametrize(
    ("jobs", "expected", "fault"),
    [
        ("[Job(get + 'missing')]", "", "ended with code 22"),
        ("[Job(get, says='Welcome')]", "", "did not say 'Welcome'"),
        ("[Job(get, never_says='listing')]", "", "said 'listing'"),
        ("[Job('true')]", "", "nothing was sent"),
        ("[Job(get)]", "records={'http': 2}", "wrote 1 http records, not 2"),
        ("[Job(get)]", "shows={'401 Unauthorized': 1}", "was seen 0 times"),
    ],
)
def test_a_run_that_does_not_do_what_it_says_fails(jobs, expected, fault):
    done = play(jobs, expected)
    assert (done.returncode, fault in done.stderr) == (1, True), done.stderr
