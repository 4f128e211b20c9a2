"""How the files beside this one were made: by the release whose stored formats are all 1.

    RELEASE/bin/python make.py

It runs that release's commands and reads the results back with its modules, into expected.json.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import numpy as np

from fedids.training.labelling.dataset import load_dataset
from fedids.training.learning.history import History
from fedids.training.learning.network import Architecture, initial_weights
from fedids.training.learning.onnx_file import export, read_model
from fedids.training.learning.state import Settings, State, pack

HERE = Path(__file__).resolve().parent
os.environ |= {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
}  # No git-lfs: a bundle lacks its files.


def train(*arguments):
    command = [Path(sys.executable).with_name("fedids-train"), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True)


def digest(array):
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


def plain(record):
    return msgspec.to_builtins(record, enc_hook=digest)


def site(folder):
    attacks = "--attack", "port-scan", "--attack", "login-guessing"
    made = train("generate", "--minutes", 2, "--rate", 2, "--seed", 3, *attacks)
    scanner, guesser = (line.split()[-3] for line in made.stderr.splitlines()[:2])
    records = made.stdout.splitlines(True)
    others = [line for line in records if f'"{scanner}"' not in line and f'"{guesser}"' not in line]
    attacking = [[line for line in records if f'"{host}"' in line][:80] for host in (scanner, guesser)]
    log = folder.with_name("eve.json")
    log.write_text("".join([*others[:200], *attacking[0], *attacking[1]]))
    train("label", "port-scan", "--source", scanner, "--note", "a test, with a comma", "--dir", folder)
    train("label", "password-guessing", "--source", guesser, "--dir", folder)
    table = train("dataset", log, "--allow", "192.0.2.1", "--dir", folder).stdout
    for name in ("dataset.json", "sources.json", "labels.csv"):  # The log's path is the one thing changed.
        (HERE / name).write_text((folder / name).read_text().replace(str(log), "/srv/logs/eve.json"))
    dataset = load_dataset(folder)
    flows = dataset.examples.flows
    return {
        "table": table,
        "flows": {name: digest(flows[name]) for name in flows.dtype.names},
        "rows": plain([dataset.rows.vector, dataset.rows.context, dataset.is_held_out]),
        "classes": dataset.rows.counts(),
        "sample_weights": digest(dataset.chances),
        "summary": plain(dataset.summary),
    }


def simulation(folder):
    small = Architecture(hidden=(4,))  # Keeps the files small.
    (start := folder.with_name("start.onnx")).write_bytes(export(small, initial_weights(small, 0), "small"))
    train("simulate", "--start", start, "--sites", 3, "--rounds", 3, "--out", folder)
    for name in ("state.msgpack", "model.onnx", "report.json"):
        shutil.copyfile(folder / name, HERE / name)
    bundle = ["git", "-C", folder / "history", "bundle", "create", HERE / "history.bundle", "HEAD", "main"]
    subprocess.run(bundle, check=True, capture_output=True)
    history = History(folder)
    return {
        "state": plain(State.load(folder / "state.msgpack")),
        "stamp": hashlib.sha256(pack(State.start(Settings(small), np.zeros(1, "f4")))).hexdigest(),
        "rounds": plain(history.rounds()),
        "models": [digest(read_model(history.model(number)).weights) for number in (1, 2, 3)],
        "comparison": train("history", folder, "--compare", 1, 3).stdout,
    }


with tempfile.TemporaryDirectory() as scratch:
    expected = site(Path(scratch, "site")) | simulation(Path(scratch, "run"))
(HERE / "expected.json").write_text(json.dumps(expected) + "\n")
