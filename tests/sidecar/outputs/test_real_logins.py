"""Real clients and a real guessing tool, through an inline Suricata that blocks `r2l`."""

import shutil
import subprocess
import tempfile
from glob import glob
from pathlib import Path

import pytest

from fedids.sidecar.outputs.ban_files import load_ban_list
from support.lab import ATTACKER6, CLIENTS, SERVER, SERVER6, Suricata, events, running
from support.programs import need
from support.sidecar import wait_for

pytestmark = pytest.mark.live


def postgres(lab):
    """Start a server, and give its client's command."""
    programs = Path(need(max(glob("/usr/lib/postgresql/*/bin/initdb"), default="initdb"))).parent
    folder = Path(lab.enter_context(tempfile.TemporaryDirectory()))
    shutil.chown(folder, "postgres")
    (folder / "secret").write_text("right")
    as_owner, data = ("setpriv", "--reuid=postgres"), folder / "data"
    lab.run(
        "inside", *as_owner, programs / "initdb", "-N", "-D", data, f"--pwfile={folder}/secret", "-A", "md5"
    )
    (data / "pg_hba.conf").write_text("host all all all md5\n")
    server = lab.within("inside", *as_owner, programs / "postgres", "-D", data, "-h", SERVER, "-k", folder)
    lab.enter_context(running(server, stderr=subprocess.DEVNULL))
    return programs / "psql", f"postgresql://postgres:right@{SERVER}?connect_timeout=5", "-c", "select 1"


def git_over_ssh(lab):
    """Start a server, and give its client's command."""
    key, repository = lab.folder / "key", lab.folder / "project.git"
    lab.run("inside", need("ssh-keygen"), "-N", "", "-t", "ed25519", "-f", key)
    lab.run("inside", need("git"), "init", "--bare", repository)
    Path("/run/sshd").mkdir(exist_ok=True)
    options = (f"-oAuthorizedKeysFile={key}.pub", "-oStrictModes=no", "-oMaxStartups=100")
    server = lab.within("inside", need("sshd"), "-D", "-f", "/dev/null", "-h", key, *options)
    lab.enter_context(running(server))
    ssh = f"ssh -i {key} -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -oConnectTimeout=5"
    return "git", "-c", f"core.sshCommand={ssh}", "ls-remote", f"root@{SERVER}:{repository}"


def test_a_database_client_and_a_git_user_keep_working_while_hydra_is_blocked(inline_lab):
    lab, suricata = inline_lab, Suricata(inline_lab, block_rules=True).start()
    alerts = suricata.start_fedids("--block=r2l", f"--home={CLIENTS[0]},{SERVER},{SERVER6}")
    lab.ip("outside", f"route add {SERVER} dev eth0 src {CLIENTS[0]}")
    lab.ip("outside", f"route add {SERVER6} dev eth0 src {ATTACKER6}")
    clients = postgres(lab), git_over_ssh(lab)
    wait_for(lambda: not any(lab.run("outside", *client, check=False).returncode for client in clients))

    (lab.folder / "words").write_text("".join(f"word{n}\n" for n in range(200)))
    hydra = (need("hydra"), "-6", "-I", "-l", "nobody", "-P", lab.folder / "words", SERVER6, "ssh")
    with running(lab.within("outside", *hydra), cwd=lab.folder, stdout=subprocess.DEVNULL):
        for client in clients * 40:
            lab.run("outside", *client)
        wait_for(lambda: suricata.holds("block", ATTACKER6))
    assert not lab.reaches_server(ATTACKER6)

    wait_for(lambda: sum(flow["src_ip"] == CLIENTS[0] for flow in events(suricata.eve, "flow")) >= 80)
    for client in clients:
        lab.run("outside", *client)
    assert list(load_ban_list(lab.folder / "state").blocks) == [ATTACKER6]
    assert CLIENTS[0] not in {alert["src_ip"] for alert in events(alerts, "alert")}
