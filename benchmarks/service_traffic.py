"""The logs that benchmarks/service.py feeds to the service."""

import re
import subprocess
from datetime import datetime, timedelta

from support import records
from support.programs import BIN

SCANNER = "198.51.100.66"
_FLOOD_RATE = 20_000
_HOUR = re.compile(rb'"(\d{4}-\d\d-\d\dT\d\d)')


def write_hour(path):
    """An hour of a busy network at 200 flows/s, with three attacks, in a live Suricata's order."""
    attacks = [f"--attack={kind}" for kind in ("port-scan", "syn-flood", "login-guessing")]
    with path.open("wb") as log:
        command = [BIN / "fedids-train", "generate", "--minutes=60", "--rate=200", "--live", "--seed=61"]
        subprocess.run([*command, *attacks], stdout=log, check=True)


def blocks(path):
    with path.open("rb") as log:
        while block := log.read(8 << 20):
            yield block + log.readline()


def later(path, hours):
    """The same log that many hours later, with other local addresses, so that the service meets new hosts."""
    for block in blocks(path):
        for hour in sorted(set(_HOUR.findall(block)), reverse=True):
            moved = datetime.fromisoformat(hour.decode()) + timedelta(hours=hours)
            block = block.replace(hour, f"{moved:%Y-%m-%dT%H}".encode())
        yield block.replace(b'_ip":"10.', b'_ip":"%d.' % (10 + hours))


def spoofed_flood(count):
    """SYNs from `count` distinct addresses, with a scan of 1,000 ports of their victim among them."""
    syn = records.flow(
        0, "SOURCE", "10.0.0.80", src_port=12345, flags=("02", "00"), packets=(1, 0), size=(60, 0)
    )
    template = records.lines([syn]).replace(b"SOURCE", b"%d.%d.%d.%d").replace(b":12345,", b":%d,")
    seconds = count // _FLOOD_RATE
    scan = records.scan(0, SCANNER, "10.0.0.80", ports=1000, rate=1000 / seconds)
    ticks, per_tick = len(scan), count // len(scan)
    for tick in range(ticks):
        line = template.replace(records.eve_time(0).encode(), scan[tick]["flow"]["start"].encode())
        # Multiplying by an odd number visits each 32-bit address once.
        sources = (n * 2654435761 % 2**32 for n in range(tick * per_tick, (tick + 1) * per_tick))
        yield b"".join(line % (*source.to_bytes(4), 1024 + source % 64000) for source in sources)
        yield records.lines([scan[tick]])
