"""Does one department's label help another, and does a dismissed false alert stay away?

    python benchmarks/sharing.py [--seeds N] [--first-seed N] [--bystanders N] [--captures DIR]

Of three departments, "teacher" labels one attack that the bundled model misses, "annoyed" dismisses
one false alert, and "learner" has only ordinary traffic. They train with the real federation's
settings. Each model then goes through `fedids scan` on another network's log, with ten new cases of
that attack, five repeats of the dismissed activity, ten similar ones at other rates and sizes, and
two attacks of each familiar kind.

--captures names a folder with manifest.csv and eve/NAME.eve.json.gz, to count what each model
still finds in real traffic.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from sharing_traffic import CASES, with_habit
from tables import print_headings, print_row

from fedids.sidecar.detect.detector import Settings
from fedids.sidecar.detect.pipeline import Pipeline
from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.batch import Batch
from fedids.sidecar.eve.logs import read_flows
from fedids.sidecar.model.session import BUNDLED, Model
from fedids.training.labels.dataset_file import load_dataset
from fedids.training.learning import local, onnx_file
from fedids.training.learning.acceptance import judge
from fedids.training.learning.coordinator import Coordinator
from fedids.training.learning.fine_tuning import fine_tuning
from fedids.training.learning.reference_set import reference_set_for
from fedids.training.learning.state import State
from fedids.training.synthetic.eve_lines import eve_lines
from fedids.training.synthetic.scenes import ATTACKS, actor_indices, network

SECONDS, RATE, NEW_CASES, REPEATS = 1800, 10, 10, 5
FAMILIAR = [*ATTACKS] * 2


def run(program, *args):
    done = subprocess.run([Path(sys.executable).with_name(program), *args], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def scan(log, model):
    return [json.loads(line) for line in run("fedids", "scan", log, "--model", model).splitlines()]


def write_log(path, seed, actors):
    scene = network(seed, SECONDS, RATE, actors)
    with path.open("wb") as file:
        file.writelines(eve_lines(scene.flows, scene.flows["start"]))
    return scene


def actors_alerted_on(scene, alerts):
    cited = np.isin(scene.flows["flow_id"], np.array([alert["flow_id"] for alert in alerts], np.uint64))
    return [scene.actors[index] for index in set(actor_indices(scene.flows[cited]))]


def department(folder, seed, actor=None, kind=None):
    """Its dataset, after the one command that an administrator would type about the actor."""
    log, alert_file = folder.with_suffix(".json"), folder.with_suffix(".alerts")
    scene = write_log(log, seed, [with_habit(actor, seed)] if actor else [])
    host = addresses.text(scene.flows["src"][actor_indices(scene.flows).argmax()])
    if kind:
        run("fedids-train", "label", kind, "--source", host, "--dir", folder)
    elif actor and (alerts := [alert for alert in scan(log, BUNDLED) if alert["src_ip"] == host]):
        alert_file.write_text("".join(f"{json.dumps(alert)}\n" for alert in alerts))
        ids = [alert["fedids"]["id"] for alert in alerts]
        run("fedids-train", "label", "dismiss", *ids, "--alerts", alert_file, "--dir", folder)
    run("fedids-train", "dataset", log, "--dir", folder, "--model", BUNDLED)
    return load_dataset(folder)


def train(datasets, seed, path):
    """Write the model of a training, and return the sites that it quarantined."""
    start = onnx_file.read_model(BUNDLED.read_bytes())
    settings = fine_tuning(start.architecture, seed)
    coordinator = Coordinator(State.start(settings, start.weights), reference_set_for(settings))
    sites = [
        local.Site.prepare(name, data.train, settings.architecture, settings.recipe, data.sample_weights)
        for name, data in datasets.items()
    ]
    while not coordinator.finished:
        plan = coordinator.plan(datasets)
        coordinator.finish(
            local.train(plan, [s for s in sites if s.name in plan.sites], coordinator.reference_set)
        )
    path.write_bytes(
        onnx_file.export(settings.architecture, coordinator.state.weights, path.stem, start.info.thresholds)
    )
    return coordinator.state.quarantined


def trial(folder, case, seed, bystanders, totals):
    attack, kind, harmless = case
    datasets = {
        "teacher": department(folder / "teacher", seed, attack, kind),
        "learner": department(folder / "learner", seed + 1),
        "annoyed": department(folder / "annoyed", seed + 2, harmless),
    }
    datasets |= {f"other-{n}": department(folder / f"other-{n}", seed + 4 + n) for n in range(bystanders)}
    models = {"bundled": BUNDLED, "alone": folder / "alone.onnx", "together": folder / "together.onnx"}
    train({"learner": datasets["learner"]}, seed, models["alone"])
    totals["together"]["quarantined"] += len(train(datasets, seed, models["together"]))
    for data in datasets.values():
        verdict = judge(Model(models["together"]), Model(), data)
        totals["together"]["refusals"] += not verdict.accepted
        for reason in verdict.reasons:
            print(f"{attack.__name__}, seed {seed}: {reason}", file=sys.stderr)
    habits = range(seed * 100, seed * 100 + NEW_CASES)
    columns = {with_habit(attack, habit): "taught" for habit in habits}
    columns |= {with_habit(harmless, seed + 2): "dismissed" for _ in range(REPEATS)}
    columns |= {with_habit(harmless, habit): "similar" for habit in habits}
    scene = write_log(folder / "test.json", seed + 3, [*columns, *FAMILIAR])
    columns |= dict.fromkeys(FAMILIAR, "familiar")
    for name, model in models.items():
        alerted = actors_alerted_on(scene, scan(folder / "test.json", model))
        totals[name].update(columns.get(actor, "other false") for actor in alerted)
    return models


def read_captures(folder):
    with (folder / "manifest.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["evident"] != "no"]
    return [(row, list(read_flows([folder / "eve" / f"{row['name']}.eve.json.gz"]))) for row in rows]


def captures_alerted_on(captures, model):
    """With scan's pipeline, in this process: starting the command for each capture would be slow."""
    for row, batches in captures:
        pipeline = Pipeline(Settings(model))
        side, hosts = ("dest_ip", row["victims"]) if row["attackers"] == "*" else ("src_ip", row["attackers"])
        blamed = {
            getattr(report, side) for flows in batches for report in pipeline.process(Batch(flows)).reports
        }
        if blamed and (row["kind"] == "benign" or blamed & set(hosts.split())):
            yield f"real {row['kind']}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--first-seed", type=int, default=500)
    parser.add_argument("--captures", type=Path)
    parser.add_argument("--bystanders", type=int, default=0, help="more departments with nothing to teach")
    args = parser.parse_args()
    captures = read_captures(args.captures) if args.captures else []
    cases = {"taught": NEW_CASES, "dismissed": REPEATS, "similar": NEW_CASES, "familiar": len(FAMILIAR)}
    cases |= Counter(f"real {row['kind']}" for row, _ in captures)
    columns = (*cases, "other false", "quarantined", "refusals")
    print(f"Alerts, starting from {Model().id}\n")
    print_headings("case", "model", *columns)
    print_row("of", "", *(cases[column] * args.seeds if column in cases else "" for column in columns))
    for place, case in enumerate(CASES):
        totals = {name: Counter() for name in ("bundled", "alone", "together")}
        for seed in range(args.first_seed, args.first_seed + args.seeds):
            with tempfile.TemporaryDirectory() as scratch:
                models = trial(Path(scratch), case, 1000 * seed + 100 * place, args.bystanders, totals)
                for name, model in models.items():
                    totals[name].update(captures_alerted_on(captures, Model(model)))
        about = f"{case[0].__name__} labelled, {case[2].__name__} dismissed"
        for name, counts in totals.items():
            print_row(about, name, *(counts[column] for column in columns))


if __name__ == "__main__":
    main()
