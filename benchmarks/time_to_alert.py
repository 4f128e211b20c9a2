"""Seconds from a port scan's first flow to its alert, through a real Suricata.

As root: PYTHONPATH=tests python benchmarks/time_to_alert.py [--runs N] [--short-timeouts]
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from datetime import datetime
from pathlib import Path

from support.lab import ATTACKER, CLIENTS, Lab, Suricata, events
from support.sidecar import wait_for


def measure(folder: Path, seed: int, short_timeouts: bool) -> tuple[float, float]:
    """When fedids wrote its alert, and when Suricata had listed the scanner."""
    with Lab(folder) as lab:
        suricata = Suricata(lab, short_timeouts=short_timeouts).start()
        alerts = suricata.start_fedids()
        # Of varying length, so that scans fall at different points of Suricata's sweep for timeouts.
        subprocess.run(lab.traffic("use", CLIENTS[0], seed, 20, 3 + seed % 10), check=True)
        lab.scan()
        wait_for(lambda: events(alerts, "alert"), seconds=120)
        alerted = time.time()
        wait_for(lambda: suricata.holds("probe", ATTACKER))
        listed = time.time()
        suricata.stop()
    starts = [flow["flow"]["start"] for flow in events(suricata.eve, "flow") if flow["src_ip"] == ATTACKER]
    first = datetime.fromisoformat(min(starts)).timestamp()
    return alerted - first, listed - first


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--short-timeouts", action="store_true", help="as `fedids setup` has it")
    args, results = parser.parse_args(), []
    for seed in range(args.runs):
        with tempfile.TemporaryDirectory() as folder:
            results.append(measure(Path(folder), seed, args.short_timeouts))
    for name, times in zip(("alert written", "listed in Suricata"), zip(*results, strict=True), strict=True):
        print(f"{name}: median {statistics.median(times):.1f} s, from {min(times):.1f} to {max(times):.1f} s")


if __name__ == "__main__":
    main()
