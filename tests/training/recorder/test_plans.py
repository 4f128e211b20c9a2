import ipaddress
import os
import re
import subprocess
import sys
from itertools import product

import pytest

from fedids.sidecar.base.errors import Failure
from fedids.training.recorder import programs
from fedids.training.recorder.recordings import describe
from fedids.training.recorder.scenarios import SCENARIOS
from fedids.training.recorder.settings import INSIDE, OUTSIDE
from support.programs import run

RUNS = list(product(SCENARIOS.values(), (1, 2, 3)))


def test_a_seed_gives_the_same_plans_in_every_process():
    script = (
        "import hashlib; from fedids.training.recorder.scenarios import SCENARIOS\n"
        "for plan, settings in (each.plan(7) for each in SCENARIOS.values()):\n"
        "    print(hashlib.sha256(repr((plan, settings.clients, settings.drawn)).encode()).hexdigest())"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": hashing})
        for hashing in "12"
    )
    assert first == second
    assert len(first.splitlines()) == len(SCENARIOS)


def test_another_seed_gives_another_plan():
    for scenario in SCENARIOS.values():
        assert scenario.plan(1)[0] != scenario.plan(2)[0], scenario.name


def test_jobs_name_only_addresses_of_the_lab():
    networks = [ipaddress.ip_network(each) for each in (INSIDE, *OUTSIDE, "127.0.0.0/8")]
    for scenario, seed in RUNS:
        plan, settings = scenario.plan(seed)
        assert not set(settings.clients) & set(settings.servers), scenario.name
        text = " ".join(
            [*(job.command for job in (*plan.jobs, *plan.afterwards)), plan.files.get("hosts", "")]
        )
        for address in set(re.findall(r"\d+\.\d+\.\d+\.\d+", text)):
            assert any(ipaddress.ip_address(address) in network for network in networks), scenario.name


def test_only_attacks_name_attackers_and_only_guessing_has_an_outcome():
    for scenario, seed in RUNS:
        row = describe(scenario, seed)
        assert bool(row["attackers"]) == bool(row["victims"]) == (row["class"] != "normal"), row
        outcomes = ("succeeds" in row["about"]) + ("finds nothing" in row["about"])
        assert outcomes == (row["class"] == "guess_passwd"), row


def test_missing_programs_are_named_by_their_packages(monkeypatch, tmp_path):
    monkeypatch.setattr(programs, "PATH", str(tmp_path))
    with pytest.raises(Failure, match=r"apt-get install apache2-utils .*nginx .*tcpdump") as raised:
        programs.require([SCENARIOS["web-ab"].plan(1)[0]])
    assert "hydra" not in str(raised.value)


def test_list_shows_the_chosen_scenarios():
    shown = run("fedids-train", "record", "--list", "--only", "masscan-*", "ping").stdout.splitlines()
    assert [line.split()[0] for line in shown] == ["name", "masscan-ports", "masscan-network", "ping"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "give --out"), (["--out", "new", "--only", "pong"], "called pong"), (["--out", "."], "not a list")],
)
def test_bad_input_changes_nothing(tmp_path, arguments, message):
    (tmp_path / "recordings.csv").write_text("title,artist\n")
    done = run("fedids-train", "record", *arguments, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["title,artist\n"]
