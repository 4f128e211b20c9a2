"""The cost of a real federation on loopback: time for a round, and memory.

    PYTHONPATH=tests python benchmarks/federation.py [SITES...]

It takes about five minutes for the default of 3 and 10 sites, and 5 GB of memory. All parties share this
machine's cores, so a round's wall time includes sites waiting for each other's training.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from tables import print_headings, print_row

from fedids.training.federation import wire
from fedids.training.federation.compatibility import compatibility_hash
from fedids.training.federation.lineage import model_after
from fedids.training.federation.participant import Participant
from fedids.training.learning.state import pack
from support.federation import Federation

WARM_UP, ROUNDS, IDLE_SECONDS = 5, 40, 20


def local_training(federation, name):
    """CPU seconds of one site's round, with no connection, and the size of its answer."""
    site, model = Participant(federation.root / name, name, install=False), model_after(federation.folder, 0)
    site.answer(pack(wire.Hello(compatibility_hash(), 1)))
    site.work()
    times = []
    for step in range(20):
        began = time.process_time()
        answer = site.answer(pack(wire.TrainRequest(model.architecture, model.weights, 0, step, step)))
        times.append(time.process_time() - began)
    return statistics.median(times), len(answer)


def clocks(federation):
    """Wall time, the coordinator's CPU time with git's, and a site's on average."""
    coordinator, *sites = (sum(psutil.Process(p.pid).cpu_times()[:4]) for p in federation.processes.values())
    return time.monotonic(), coordinator, statistics.mean(sites)


def at_round(federation, number):
    federation.wait_for(lambda: federation.progress.round >= number, f"round {number}")
    return federation.progress.round, *clocks(federation)


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def measure(count, root):
    names = [f"site-{number}" for number in range(count)]
    with Federation(root) as federation:
        for name in names:
            federation.add_site(name)
        local, size = local_training(federation, names[0])
        federation.serve()
        for name in names:
            federation.join(name)
        federation.order("train", "--no-wait", "--rounds", WARM_UP + ROUNDS)
        first, last = at_round(federation, WARM_UP), at_round(federation, WARM_UP + ROUNDS)
        rounds, wall, coordinator_cpu, site_cpu = (b - a for a, b in zip(first, last, strict=True))
        load = os.getloadavg()[0]
        federation.wait_for(lambda: len(federation.progress.verdicts()) == count, "the verdicts")
        before = clocks(federation)
        time.sleep(IDLE_SECONDS)
        idle, *resting = (b - a for a, b in zip(before, clocks(federation), strict=True))
        coordinator, *sites = map(peak_megabytes, federation.processes.values())
    return {
        "a round, wall time": f"{wall / rounds:.2f} s",
        "one site's local training": f"{local:.2f} s",
        "a round beyond that": f"{wall / rounds - local:.2f} s",
        "CPU a round: coordinator, each site": f"{coordinator_cpu / rounds:.2f} s, {site_cpu / rounds:.2f} s",
        "CPU between training runs: coordinator, each site": ", ".join(
            f"{cpu / idle:.1%}" for cpu in resting
        ),
        "peak memory: coordinator, largest site": f"{coordinator:.0f} MB, {max(sites):.0f} MB",
        "an update": f"{size / 1000:.0f} kB",
        "the machine's load average": f"{load:.1f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sites", type=int, nargs="*", default=[3, 10])
    columns = {}
    for count in parser.parse_args().sites:
        with tempfile.TemporaryDirectory() as root:
            columns[f"{count} sites"] = measure(count, Path(root))
    print_headings("", *columns)
    for row in next(iter(columns.values())):
        print_row(row, *(column[row] for column in columns.values()))


if __name__ == "__main__":
    main()
