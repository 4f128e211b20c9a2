import re
import tomllib
from pathlib import Path

import pytest

from fedids.sidecar.admin import install
from fedids.sidecar.admin.placement import KEPT, place
from fedids.sidecar.admin.suricata_config import flow_log, read_settings, socket_path
from fedids.sidecar.base.errors import Failure
from support.lab import ATTACKER, CLIENTS, STOCK_YAML, Suricata
from support.programs import BIN, run
from support.sidecar import wait_for

THEIR_RULE = 'alert ip any any -> any any (msg:"theirs"; ip.src; dataset:isset,watched; sid:1;)\n'


def set_up(yaml):
    """The part of --install that lies in Suricata's folder. Returns the settings before and after."""
    before = read_settings(yaml)
    files = {
        path: text for path, text in install.system_files(yaml, before).items() if path.parent == yaml.parent
    }
    place(files, yaml.parent, dry_run=False)
    if not install.is_included(before):
        install.append_include(yaml, before)
    return before, read_settings(yaml)


@pytest.fixture
def yaml(folder, chosen_suricata):
    path = folder / "suricata.yaml"
    path.write_text(STOCK_YAML.read_text())
    return path


def test_one_command_gives_every_file_and_keeps_edits(tmp_path):
    assert run("fedids", "setup", tmp_path).returncode == 0
    assert {path.parent.name for path in tmp_path.glob("*/*")} == {
        "grafana",
        "prometheus",
        "suricata",
        "systemd",
    }
    assert f"ExecStart={BIN.resolve()}/fedids run" in (tmp_path / "systemd/fedids.service").read_text()
    rules = tmp_path / "suricata/fedids.rules"
    rules.write_text("# mine\n")
    again = run("fedids", "setup", tmp_path).stdout.splitlines()
    assert [line for line in again if not line.startswith("unchanged")] == [f"kept yours  {rules}"]
    assert rules.read_text() == "# mine\n"


def test_an_upgrade_replaces_only_what_setup_itself_wrote(tmp_path):
    untouched, edited, foreign, masked = (tmp_path / name for name in "abcd")
    foreign.write_text("theirs")
    masked.symlink_to("nowhere")
    place(dict.fromkeys((untouched, edited, foreign, masked), "1"), tmp_path, dry_run=False)
    edited.write_text("1, edited")
    newer = dict.fromkeys((untouched, edited, foreign, masked), "2")
    assert list(place(newer, tmp_path, dry_run=True).values()) == ["updated", KEPT, KEPT, KEPT]
    assert untouched.read_text() == "1"
    place(newer, tmp_path, dry_run=False)
    assert [path.read_text() for path in (untouched, edited, foreign)] == ["2", "1, edited", "theirs"]
    assert masked.is_symlink()


@pytest.mark.live
def test_their_rules_datasets_and_includes_go_on_working(lab):
    suricata = Suricata(lab)
    (lab.folder / "fedids.yaml").unlink()
    (lab.folder / "local.rules").write_text(THEIR_RULE)
    (lab.folder / "watched.txt").write_text(f"{CLIENTS[0]}\n")
    (lab.folder / "site.yaml").write_text(
        "%YAML 1.1\n---\nrule-files: [suricata.rules, local.rules]\n"
        f"datasets:\n  watched: {{type: ipv4, load: {lab.folder}/watched.txt}}\n"
    )
    suricata.yaml.write_text(
        suricata.yaml.read_text().replace("include: fedids.yaml\n", "include: [site.yaml]")
    )
    set_up(suricata.yaml)
    suricata.start()
    assert suricata.ask("dataset-add", setname="fedids-dos-v4", settype="ipv4", datavalue=ATTACKER).ok
    assert lab.reaches_server(CLIENTS[0]) and lab.reaches_server(ATTACKER)
    assert wait_for(lambda: suricata.alerts(CLIENTS[0]))[0]["signature"] == "theirs"
    assert wait_for(lambda: suricata.alerts(ATTACKER))[0]["signature"].startswith("fedids dos")


@pytest.mark.live
def test_only_the_timeouts_of_new_and_closed_flows_change_and_none_grows(yaml):
    yaml.write_text(yaml.read_text() + "flow-timeouts.udp.new: 3\nflow-timeouts.tcp.established: 7200\n")
    before, after = set_up(yaml)
    changed = [key for key in before if before[key] != after[key]]
    assert "flow-timeouts.tcp.new" in changed and after["flow-timeouts.udp.new"] == "3"
    for key in changed:
        assert re.fullmatch(r"flow-timeouts\..*(new|closed)", key) and int(after[key]) < int(before[key])
    text = yaml.read_text()
    assert set_up(yaml) == (after, after) and yaml.read_text() == text


@pytest.mark.live
@pytest.mark.parametrize("included", ["rule-files: [fedids.rules]", "{not yaml", "harmless: 1"])
def test_an_include_that_loses_a_setting_or_fails_is_taken_back(yaml, included):
    original = yaml.read_bytes()
    yaml.with_name("fedids.yaml").write_text(f"%YAML 1.1\n---\n{included}\n")
    with pytest.raises(Failure, match="left as it was"):
        set_up(yaml)
    assert yaml.read_bytes() == original


@pytest.mark.live
@pytest.mark.parametrize(
    ("setting", "log"),
    [
        ("default-log-dir: /srv/my logs", "/srv/my logs/eve.json"),
        ("outputs.1.eve-log.threaded: yes", "/var/log/suricata/eve.*.json"),
        ("outputs.1.eve-log.filename: /x/eve-%Y%m%d.json", "/x/eve-*.json"),
        ("outputs.1.eve-log.filetype: redis", None),
        ("outputs.1.eve-log.enabled: no", None),
    ],
)
def test_the_configuration_names_this_suricatas_log_and_socket(yaml, setting, log):
    yaml.write_text(f"{yaml.read_text()}{setting}\nunix-command.filename: own.socket\n")
    settings = read_settings(yaml)
    assert flow_log(settings) == (log and Path(log))
    written = tomllib.loads(install.system_files(yaml, settings)[Path("/etc/fedids/fedids.toml")])
    assert written["eve"] == (log or "/var/log/suricata/eve.json")
    assert written["socket"] == str(socket_path(settings)) == "/var/run/suricata/own.socket"


@pytest.mark.live
def test_a_suricata_with_a_group_of_its_own_keeps_it(yaml):
    yaml.write_text(yaml.read_text() + "run-as: {user: suri, group: suri}\n")
    files = install.system_files(yaml, read_settings(yaml))
    assert "m fedids suri\n" in files[install.SYSUSERS]
    assert not any("suricata.service.d" in path.parts for path in files)
