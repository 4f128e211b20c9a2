"""Cut a small log of logins and requests from recordings, and write its values of the columns that need one.

python make_logins.py RECORDINGS    # with the `tests` folder on PYTHONPATH
"""

import gzip
import json
import sys
from pathlib import Path

from fedids.sidecar.eve.flows import join
from fedids.sidecar.eve.logs import read_flows
from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.features.extractor import Extractor
from support import records

HERE = Path(__file__).parent
RUNS = (
    "ssh-key-true ssh-hydra ssh-medusa http-basic-curl http-basic-hydra http-form-hydra web-curl-paths "
    "smtp-curl ftp-hydra smb-jobs ping-flood nmap-connect"
)

# No recording lasts days, or looks up the name of its server, or has a server outside.
answer = {
    "event_type": "dns",
    "src_ip": "10.0.0.1",
    "src_port": 5000,
    "dest_ip": "10.0.0.53",
    "dest_port": 53,
}
log = [answer | {"dns": {"answers": [{"rrtype": "A", "rdata": "10.0.0.2"}]}}]
log += [records.flow(hour * 3600, port=22) for hour in range(0, 48, 8)]
log += records.with_records(
    records.flow(5, dest="203.0.113.9"), "http", [records.http("/login", 200, "POST")] * 3
)
log.append(records.flow(6, flags=("16", "12"), packets=(3, 1)))  # A scanner's reset.
for run in RUNS.split():
    lines = gzip.decompress(Path(sys.argv[1], f"{run}-1.eve.json.gz").read_bytes()).splitlines()
    recorded = list(map(json.loads, lines))
    flows = records.by_start(record for record in recorded if record["event_type"] == "flow")[:4]
    ids = {flow["flow_id"] for flow in flows}
    log += [r for r in recorded if r["event_type"] not in ("flow", "fileinfo") and r.get("flow_id") in ids][
        :30
    ]
    log += flows
(HERE / "logins.eve.json.gz").write_bytes(gzip.compress(records.lines(log), mtime=0))
pinned = {line.partition(",")[0] for line in (HERE / "context.csv").read_text().splitlines()}
context = Extractor().extract(join(list(read_flows([HERE / "logins.eve.json.gz"])))).context
columns = [(name, column) for name, column in zip(CONTEXT, context.T, strict=True) if name not in pinned]
(HERE / "logins.csv").write_text("".join(f"{n},{','.join(f'{v:.4g}' for v in c)}\n" for n, c in columns))
