"""Starting runs, and keeping their logs and the list of them in a folder."""

import csv
import gzip
import io
import subprocess
import sys
from pathlib import Path

from fedids.sidecar.base.atomic import replacing
from fedids.sidecar.base.errors import Failure, InputError
from fedids.sidecar.base.locks import locked
from fedids.training.recorder import sandbox
from fedids.training.recorder.plan import Scenario

LIST = "recordings.csv"
COLUMNS = ["name", "class", "attackers", "victims", "repository", "about"]
MOST_SECONDS = 180


def record(scenario: Scenario, seed: int, folder: Path) -> None:
    """Add NAME-SEED.eve.json.gz and its row to the folder. A run that fails changes nothing there."""
    command = [*sandbox.ENTER, sys.executable, "-m", "fedids.training.recorder.run", scenario.name, str(seed)]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=MOST_SECONDS,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"it took more than {MOST_SECONDS} s") from None
    if done.returncode:
        raise Failure(done.stderr.decode(errors="replace").strip() or f"it ended with code {done.returncode}")
    row = describe(scenario, seed)
    with locked(folder):
        rows = listed(folder) | {row["name"]: row}
        with replacing(folder / f"{row['name']}.eve.json.gz") as file:
            file.write(gzip.compress(done.stdout, 6))
        _write_list(folder, rows)


def describe(scenario: Scenario, seed: int) -> dict[str, str]:
    plan, settings = scenario.plan(seed)
    attack = scenario.label != "normal"
    drawn = ", ".join(f"{key}={value if value != '' else 'default'}" for key, value in settings.drawn.items())
    values = [
        f"{scenario.name}-{seed}",
        scenario.label,
        " ".join(settings.clients) if attack else "",
        " ".join(plan.victims or settings.servers) if attack else "",
        scenario.program,
        "; ".join(filter(None, [scenario.about, plan.outcome, drawn])),
    ]
    return dict(zip(COLUMNS, values, strict=True))


def listed(folder: Path) -> dict[str, dict[str, str]]:
    """The rows of the folder's list, by name."""
    path = folder / LIST
    try:
        with path.open(newline="", encoding="utf-8") as file:
            header, *rows = filter(any, csv.reader(file))
        if header != COLUMNS:
            raise ValueError
        return {row[0]: dict(zip(COLUMNS, row, strict=True)) for row in rows}
    except FileNotFoundError:
        return {}
    except (ValueError, csv.Error):
        raise InputError(f"{path} is not a list of recordings; move it, or choose another --out") from None


def _write_list(folder: Path, rows: dict[str, dict[str, str]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows[name] for name in sorted(rows))
    with replacing(folder / LIST) as file:
        file.write(text.getvalue().encode())
