"""Made-up rows in NSL-KDD's format."""

import random

from fedids.sidecar.features.schema import COLUMNS

_KINDS = {
    "normal": {"service": "http", "flag": "SF", "src_bytes": 300, "dst_bytes": 5000, "same_srv_rate": 1},
    "neptune": {"service": "private", "flag": "S0", "count": 200, "serror_rate": 1, "same_srv_rate": 0.05},
    "satan": {"service": "other", "flag": "REJ", "count": 400, "rerror_rate": 0.95, "diff_srv_rate": 1},
    "guess_passwd": {"service": "telnet", "flag": "RSTO", "src_bytes": 126, "num_failed_logins": 1, "hot": 1},
}
_KINDS["saint"] = _KINDS["satan"]


def kdd_cells(labels=("normal", "normal", "neptune", "satan", "guess_passwd"), repeat=4, seed=0):
    """Lists of 43 strings: the features, the label and the difficulty."""
    generator = random.Random(seed)
    rows = []
    for label in labels * repeat:
        row = {"protocol_type": "tcp", "dst_host_count": generator.randrange(256), **_KINDS[label]}
        rows.append([*(str(row.get(name, 0)) for name in COLUMNS), label, str(generator.randrange(22))])
    return rows


def kdd_text(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)
