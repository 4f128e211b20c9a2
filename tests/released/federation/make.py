"""How folders.tar.xz was made.

usage: python make.py BIN, where BIN holds the `fedids-train` of release b794fdb

A coordinator and the sites hr and lab train for two rounds, and both sites install the model. A third site
is revoked. The coordinator is killed with an order for two more rounds that it has not yet read.

The keys are for tests only: they are public, and name no host but `localhost`. The folders are in an archive
because one holds a git repository. All that is changed in them is the path that they were made under.
"""

import os
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

PORT, ROOT = 48002, "/srv/federation"
SITES = "hr", "lab"
PROGRAM = Path(sys.argv[1]).absolute() / "fedids-train"
ARCHIVE = Path(__file__).absolute().with_name("folders.tar.xz")


def run(command):
    return subprocess.run([PROGRAM, *command.split()], check=True, stdout=subprocess.PIPE, text=True).stdout


def enrol():
    fingerprint = run(f"init --host localhost --port {PORT} --seed 7 --dir coordinator").split()[-1]
    for name in (*SITES, "gone"):
        run(f"enrol {name} --federation {fingerprint} --dir {name}")
        run(f"approve {name}.request.zip --dir coordinator")
    run("revoke gone --dir coordinator")
    for seed, name in enumerate(SITES):
        Path(f"{name}.eve.json").write_text(run(f"generate --minutes 1 --rate 4 --seed {seed}"))
        run(f"dataset {name}.eve.json --dir {name} --state-dir {name}-firewall/state")


def train():
    commands = ["serve --metrics off --dir coordinator", *(f"join --dir {name}" for name in SITES)]
    parties = [subprocess.Popen([PROGRAM, *command.split()]) for command in commands]
    try:
        print(run("train --rounds 2 --dir coordinator"))
        parties[0].send_signal(signal.SIGSTOP)
        run("train --rounds 2 --no-wait --dir coordinator")
    finally:
        for party in parties:
            party.kill()
            party.wait()


def without_owner(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.endswith(".sample") else member


# The history must not depend on this user's git settings, such as LFS.
os.environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    enrol()
    train()
    for path in Path().rglob("*"):
        if path.suffix in (".json", ".log") and scratch in path.read_text():
            path.write_text(path.read_text().replace(scratch, ROOT))
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for name in (
            "coordinator",
            *(f"{site}{end}" for site in SITES for end in ("", ".eve.json", "-firewall")),
        ):
            archive.add(name, filter=without_owner)
