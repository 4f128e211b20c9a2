"""Write these files with release 0.1.0: a service stopped with open incidents and an installed model.

As root, with that release's Python and its `tests` folder on PYTHONPATH:

    unshare --mount python make.py

`state`, `alerts.json` and `before.json.gz` are what the stopped service left. `after.json.gz` is what
Suricata wrote next, and `expected.json` what the same release then reported.
"""

import gzip
import json
import shutil
import subprocess
from pathlib import Path

from fedids.sidecar.detection.model import BUNDLED
from fedids.training.learning.onnx_file import export, read_model
from support import records
from support.programs import run
from support.sidecar import Sidecar

HERE, FOLDER = Path(__file__).parent, Path("/var/log")
LOGIN = {"app_proto": "ssh", "packets": (13, 14), "size": (1711, 3055), "age": 2}

subprocess.run(["mount", "-t", "tmpfs", "none", FOLDER], check=True)
guesses = [
    records.flow(n * 2, "203.0.113.9", "10.0.0.22", 22, src_port=40000 + n, **LOGIN) for n in range(90)
]
slow = records.scan(0, "10.0.0.70", "10.0.0.7", ports=18, rate=0.15)  # An incident only with both its halves.
storm = [r for n in range(40) for r in records.scan(20 + n / 10, f"198.51.100.{n}", f"10.0.9.{n}", ports=25)]
owed = records.syn_flood(80, count=300)
made = [*records.browsing(count=200, rate=1), *guesses, *slow, *records.scan(5, ports=300, rate=2), *storm]
made = records.by_start(made + records.scan(900, "10.0.0.71", "10.0.0.8", ports=50))
cut = next(n for n, record in enumerate(made) if record["flow"]["start"] >= records.eve_time(78))
before, after = records.lines(made[:cut]), records.lines(made[cut:])

sidecar = Sidecar(FOLDER)
bundled = read_model(BUNDLED.read_bytes())
(FOLDER / "m.onnx").write_bytes(export(bundled.architecture, bundled.weights, "federation-60"))
run("fedids", "model", "install", FOLDER / "m.onnx", "--state-dir", sidecar.state_dir)
sidecar.eve.write_bytes(before)
sidecar.start("--from-start").wait_for_flows(cut)
sidecar.wait_for_alerts(32)
sidecar.stop()
sidecar.start()

# The flood's alert cannot be written, and stays in the outbox. The saved windows stay before the flood.
sidecar.alert_file.rename(FOLDER / "aside")
sidecar.alert_file.mkdir()
before += records.lines(owed)
with sidecar.eve.open("ab") as log:
    log.write(records.lines(owed))
sidecar.wait_to_say("Alerts are kept")
sidecar.stop()
sidecar.alert_file.rmdir()
(FOLDER / "aside").rename(sidecar.alert_file)

shutil.copytree(sidecar.state_dir, HERE / "state", dirs_exist_ok=True)
shutil.copy(sidecar.alert_file, HERE)
(HERE / "before.json.gz").write_bytes(gzip.compress(before, mtime=0))
(HERE / "after.json.gz").write_bytes(gzip.compress(after, mtime=0))
sidecar.eve.write_bytes(before + after)
sidecar.start().wait_for_flows(len(made) - cut)
sidecar.stop()
fields = ("id", "label", "first", "model")
opened = [[a["src_ip"], *map(a["fedids"].get, fields)] for a in sidecar.alerts() if not a["fedids"]["update"]]
(HERE / "expected.json").write_text("[\n" + ",\n".join(map(json.dumps, opened)) + "\n]\n")
