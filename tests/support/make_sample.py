"""Record the sample that `fedids scan --sample` reads: two minutes of a small office, and one port scan.

As root: PYTHONPATH=tests python -m support.make_sample sidecar/sample.eve.json.gz
"""

import gzip
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.lab import CLIENT6, CLIENTS, Lab, Suricata


def record(folder):
    with Lab(folder) as lab:
        suricata = Suricata(lab).start()
        clients = [
            subprocess.Popen(lab.traffic("use", source, seed, 15 + 5 * seed, 110))
            for seed, source in enumerate([*CLIENTS, CLIENT6])
        ]
        time.sleep(60)
        lab.scan()
        assert not any(client.wait(180) for client in clients)
    return suricata.eve.read_bytes().splitlines(keepends=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = [line for line in record(Path(scratch)) if b'"event_type":"stats"' not in line]
    Path(sys.argv[1]).write_bytes(gzip.compress(b"".join(lines), mtime=0))
