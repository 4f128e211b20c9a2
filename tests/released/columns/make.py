"""Record a small real log in which every context column varies, and write what release 0.1.0 makes of it.

As root, with that release's Python and its `tests` folder on PYTHONPATH. A column that is added later
gets its line in context.csv from the code that adds it, once its values have been checked.
"""

import gzip
import subprocess
import tempfile
import time
from pathlib import Path

from fedids.sidecar.eve.decoder import Decoder
from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.features.extractor import Extractor
from support.lab import ATTACKER, CLIENT6, CLIENTS, SERVER, Lab, Suricata

HERE = Path(__file__).parent
PROBES = ("-sS -p 20-26,80,40000-40005", "-sU -p 53,137,1900", "-sA -g 80 -p 50000-50003")

with tempfile.TemporaryDirectory() as scratch:
    with Lab(Path(scratch)) as lab:
        suricata = Suricata(lab).start()
        for seed, source in enumerate([CLIENTS[0], CLIENT6]):
            subprocess.run(lab.traffic("use", source, seed, 5, 4), check=True)
        subprocess.run(lab.traffic("guess", ATTACKER, 12), check=True)
        for options in PROBES:
            lab.run("outside", "nmap", "-n", "-Pn", "-e", "eth0", "-S", ATTACKER, *options.split(), SERVER)
        time.sleep(1)
    lines = suricata.eve.read_bytes().splitlines(keepends=True)
log = b"".join(line for line in lines if b'"event_type":"stats"' not in line)
(HERE / "eve.json.gz").write_bytes(gzip.compress(log, mtime=0))
columns = zip(CONTEXT, Extractor().extract(Decoder().decode(log)).context.T, strict=True)
(HERE / "context.csv").write_text("".join(f"{n},{','.join(f'{v:.4g}' for v in c)}\n" for n, c in columns))
