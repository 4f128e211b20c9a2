"""One run, within its sandbox: `python -m fedids.training.recorder.run NAME SEED`.

It writes Suricata's log to stdout. If the run did not do what its plan says, it says why on stderr.
"""

import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import msgspec

from fedids.sidecar.base.errors import Failure
from fedids.training.recorder import sandbox
from fedids.training.recorder.plan import Job, Plan, Server
from fedids.training.recorder.scenarios import SCENARIOS
from fedids.training.recorder.settings import Settings

MOST_PACKETS = 300_000
_START_SECONDS, _JOB_SECONDS = 60, 90
_SERVERS_OUTPUT, _CAPTURE = Path("servers.log"), Path("capture.pcap")


def record(plan: Plan, settings: Settings) -> list[bytes]:
    sandbox.isolate_files()
    sandbox.wire(settings.clients, settings.servers)
    sources = sorted({job.source for job in (*plan.jobs, *plan.afterwards) if job.source})
    users = {source: sandbox.user_at(source, number) for number, source in enumerate(sources)}
    _SERVERS_OUTPUT.touch()
    for server in plan.servers:
        _prepare(server)
        _start(server)
    _prepare(plan)
    with _capturing():
        _play(plan, users, settings)
    lines = _suricata_log()
    check(plan, lines, _SERVERS_OUTPUT.read_bytes() + _CAPTURE.read_bytes())
    return lines


def check(plan: Plan, lines: list[bytes], other_evidence: bytes) -> None:
    found = Counter(msgspec.json.decode(line)["event_type"] for line in lines)
    for kind, least in {"flow": 1, **plan.records}.items():
        if found[kind] < least:
            raise Failure(f"Suricata wrote {found[kind]} {kind} records, not {least} or more")
    evidence = other_evidence + b"".join(lines)
    for pattern, least in plan.shows.items():
        if (count := len(re.findall(pattern.encode(), evidence))) < least:
            raise Failure(f"'{pattern}' was seen {count} times, not {least} or more")


def _prepare(part: Plan | Server) -> None:
    for name, text in part.files.items():
        sandbox.write(name, text)
    for command in part.setup:
        sandbox.shell(command)


def _start(server: Server) -> None:
    command = [*sandbox.AMONG_SERVERS, "sh", "-c", server.command]
    with _SERVERS_OUTPUT.open("ab") as output:
        # Some servers signal their whole process group.
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    # Asking the kernel, since a trial connection would count as a visit.
    listening = [*sandbox.AMONG_SERVERS, "ss", "-Hlntu", f"sport = {server.port}"]
    _wait_for(lambda: bool(subprocess.check_output(listening)), process, _SERVERS_OUTPUT)


def _wait_for(ready: Callable[[], bool], process: subprocess.Popen[bytes], output: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline:
            raise Failure(f"{process.args!r} did not start: {output.read_text(errors='replace')[-600:]}")
        time.sleep(0.1)


@contextmanager
def _capturing() -> Iterator[None]:
    report = Path("tcpdump.log")
    command = (
        f"tcpdump -i eth0 -n -Z root --immediate-mode -s 1514 -B 32768 -c {MOST_PACKETS} -w {_CAPTURE} ip"
    )
    with report.open("wb") as output:
        process = subprocess.Popen(command.split(), stdout=output, stderr=output)
    _wait_for(lambda: "listening on" in report.read_text(), process, report)
    yield
    time.sleep(1)  # For the last connections to close.
    if process.poll() is not None:
        raise Failure(f"the capture ended early; it takes at most {MOST_PACKETS:,} packets")
    process.send_signal(signal.SIGINT)
    process.wait()
    if "\n0 packets captured" in report.read_text():
        raise Failure("nothing was sent")
    if "\n0 packets dropped by kernel" not in report.read_text():
        raise Failure("the capture lost packets; record when the machine is less busy")


def _play(plan: Plan, users: Mapping[str, int], settings: Settings) -> None:
    generator, began = settings.random("starts"), time.monotonic()
    jitter = generator.choice([0, 0.3, 1])
    starts = [
        (n + jitter * generator.random()) * plan.seconds / len(plan.jobs) for n in range(len(plan.jobs))
    ]

    def do_in_turn(job: Job, start: float) -> None:
        time.sleep(max(0, began + start - time.monotonic()))
        _do(job, users)

    with ThreadPoolExecutor(plan.parallel) as pool:
        list(pool.map(do_in_turn, plan.jobs, starts))
    for job in plan.afterwards:
        time.sleep(1)
        _do(job, users)


def _do(job: Job, users: Mapping[str, int]) -> None:
    command = ["timeout", "--signal=KILL", str(_JOB_SECONDS), "sh", "-c", job.command]
    with tempfile.TemporaryFile() as output:  # A pipe would wait for whatever the job leaves running.
        code = subprocess.call(command, stdout=output, stderr=output, user=users.get(job.source or ""))
        output.seek(0)
        said = output.read().decode(errors="replace")
    if code == -signal.SIGKILL:
        fault = f"took more than {_JOB_SECONDS} s"
    elif job.codes is not None and code not in job.codes:
        fault = f"ended with code {code}"
    elif not re.search(job.says, said):
        fault = f"did not say '{job.says}'"
    elif job.never_says and re.search(job.never_says, said):
        fault = f"said '{job.never_says}'"
    else:
        return
    raise Failure(f"`{job.command[:300]}` {fault}: {said.strip()[-600:]}")


def _suricata_log() -> list[bytes]:
    sandbox.shell(
        f"suricata -r {_CAPTURE} -l . -k none -S /dev/null --runmode single --set unix-command.enabled=no"
    )
    with open("eve.json", "rb") as log:
        return [line for line in log if b'"event_type":"stats"' not in line]


if __name__ == "__main__":
    try:
        sys.stdout.buffer.writelines(record(*SCENARIOS[sys.argv[1]].plan(int(sys.argv[2]))))
    except Failure as error:
        sys.exit(str(error))
