"""The cost of `fedids run`: memory, CPU, latency and backlog speed, measured on the real process.

    PYTHONPATH=tests python benchmarks/service.py [steady] [fast] [backlog] [flood] [day]

With no name it measures all five, in about ten minutes and with 1 GB of temporary files.
Latency is wall time, so measure it on an idle machine.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import service_traffic as traffic
from tables import print_headings, print_row

from support.programs import BIN
from support.rotating import RotatingLog
from support.sidecar import Sidecar, wait_for

SCRAPE_SECONDS = 15
WRITES_A_SECOND = 200
ROTATE_BYTES = 128 << 20


def report(what, figure, target=""):
    print_row(what, figure, target)


def megabytes(sidecar, field="VmRSS"):
    status = Path(f"/proc/{sidecar.process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def cpu_seconds(sidecar):
    return sidecar.metric("process_cpu_seconds_total")


def verdict_buckets(sidecar):
    return {float(s.labels["le"]): s.value for s in sidecar.samples("fedids_verdict_seconds_bucket")}


def at_pace(sidecar, lines, rate, seconds):
    """Write `rate` lines a second. Returns the share of a core used, and a bound on the p99 latency in ms."""
    log, before, cpu = RotatingLog(sidecar.eve), verdict_buckets(sidecar), cpu_seconds(sidecar)
    began = time.monotonic()
    for write in range(seconds * WRITES_A_SECOND):
        time.sleep(max(0, began + write / WRITES_A_SECOND - time.monotonic()))
        log.write(b"".join(islice(lines, rate // WRITES_A_SECOND)))
        if not write % (SCRAPE_SECONDS * WRITES_A_SECOND):
            sidecar.page()
    share = (cpu_seconds(sidecar) - cpu) / (time.monotonic() - began)
    counts = {bound: count - before[bound] for bound, count in verdict_buckets(sidecar).items()}
    return share, 1000 * min(bound for bound, count in counts.items() if count >= 0.99 * counts[float("inf")])


def pour(sidecar, blocks):
    """Write as fast as the service reads, rotating the log so that it stays small."""
    log, size = RotatingLog(sidecar.eve), 0
    total = sidecar.metric("fedids_lines_total")

    def catch_up():
        wait_for(lambda: sidecar.metric("fedids_lines_total") == total, "the backlog", 600)

    for block in blocks:
        log.write(block)
        size, total = size + len(block), total + block.count(b"\n")
        if size > ROTATE_BYTES:
            catch_up()
            log.path.unlink()
            log.hang_up()
            size = 0
    catch_up()
    time.sleep(3)


def steady(sidecar, hour):
    with hour.open("rb") as lines:
        pour(sidecar.start(), [b"".join(islice(lines, 50_000)) for _ in range(10)])  # Fills the windows.
        sidecar.stop()
        share, p99 = at_pace(sidecar.start(), lines, 200, 120)
    report("200 flows/s: share of one core", f"{share:.1%}", "3%")
    report(
        "200 flows/s: resident, and its peak",
        f"{megabytes(sidecar):.1f} MB, {megabytes(sidecar, 'VmHWM'):.1f} MB",
        "80 MB",
    )
    report("200 flows/s: line read to verdict, p99", f"under {p99:g} ms", "10 ms")
    report("200 flows/s: of that, private to the process", f"{megabytes(sidecar, 'RssAnon'):.1f} MB")
    small, large = ((sidecar.state_dir / f"{name}.npz").stat().st_size for name in ("checkpoint", "windows"))
    report("size of the checkpoint; of the windows", f"{small / 1e3:.0f} kB; {large / 1e6:.1f} MB")


def fast(sidecar, hour):
    with hour.open("rb") as lines:
        share, p99 = at_pace(sidecar.start(), lines, 20_000, 30)
    report("20,000 flows/s: share of one core", f"{share:.0%}")
    report("20,000 flows/s: line read to verdict, p99", f"under {p99:g} ms", "10 ms")


def backlog(sidecar, hour):
    def cpu_of(process):
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return usage.ru_utime + usage.ru_stime

    lines = sum(block.count(b"\n") for block in traffic.blocks(hour))
    scans, runs = [], []
    for attempt in range(3):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        scans.append(cpu_of(subprocess.Popen([BIN / "fedids", "scan", hour], **quiet)))
        sidecar.configure(eve=hour, from_start=True, state_dir=sidecar.state_dir / str(attempt))
        sidecar.start()
        while sidecar.metric("fedids_lines_total") < lines:
            time.sleep(1)
        flows = sidecar.metric("fedids_flows_total")
        sidecar.process.terminate()
        runs.append(cpu_of(sidecar.process))
    scan, run = statistics.median(scans), statistics.median(runs)
    report("backlog: flows per CPU second", f"{flows / run:,.0f}, {scan / run:.0%} of `scan`", "80%")


def flood(sidecar, _hour):
    pour(sidecar.start(), traffic.spoofed_flood(5_000_000))
    found = any(a["src_ip"] == traffic.SCANNER and a["fedids"]["family"] == "probe" for a in sidecar.alerts())
    report("5 million spoofed sources: peak resident", f"{megabytes(sidecar, 'VmHWM'):.0f} MB", "200 MB")
    report(
        "the scan among them",
        f"{'found' if found else 'MISSED'}; {len(sidecar.alerts())} alerts in all",
        "found",
    )


def day(sidecar, hour):
    sidecar.start()
    resident = []
    for number in range(24):
        pour(sidecar, traffic.later(hour, number))
        resident.append(megabytes(sidecar))
    figures = ", ".join(f"{resident[number - 1]:.1f}" for number in (1, 6, 12, 18, 24))
    report("resident after 1, 6, 12, 18 and 24 simulated hours", f"{figures} MB", "flat")


def main():
    parts = {part.__name__: part for part in (steady, fast, backlog, flood, day)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--log", type=Path, help="keep the generated hour of traffic here for the next run")
    args = parser.parse_args()
    if unknown := set(args.parts) - parts.keys():
        parser.error(f"no part is called {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        hour = (args.log or Path(scratch, "hour.json")).absolute()
        if not hour.exists():
            traffic.write_hour(hour)
        print_headings("what", "measured", "target")
        for name in args.parts or parts:
            with tempfile.TemporaryDirectory() as folder, closing(Sidecar(Path(folder))) as sidecar:
                parts[name](sidecar, hour)


if __name__ == "__main__":
    main()
