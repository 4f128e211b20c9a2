"""List, compare or export the rounds of a simulation or of a coordinator.

fedids-train history run
fedids-train history run --compare 10 60
fedids-train history run --export 10 --out round-10.onnx
"""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from fedids.sidecar.base.atomic import replacing
from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.text import table

if TYPE_CHECKING:
    from fedids.training.learning.history import History
    from fedids.training.learning.state import Round

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="DIR", help="simulate's --out, or a coordinator's --dir")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--compare", type=int, nargs=2, metavar="ROUND", help="show two rounds side by side")
    action.add_argument("--export", type=int, metavar="ROUND", help="write this round's model")
    action.add_argument("--json", action="store_true", help="list the rounds in full, one JSON object a line")
    parser.add_argument("--out", type=Path, metavar="FILE", help="for --export; default: round-ROUND.onnx")


def main(args: argparse.Namespace) -> None:
    import msgspec

    from fedids.training.learning.history import History

    history = History(args.run)
    if args.export is not None:
        _export(history, args.export, args.out or Path(f"round-{args.export}.onnx"))
    elif args.out:
        raise InputError("--out needs --export ROUND")
    elif args.compare:
        print(*_comparison(history, args.compare), sep="\n")
    elif args.json:
        print(msgspec.json.Encoder().encode_lines(history.rounds()).decode(), end="")
    else:
        rounds = history.rounds()
        log.info("Scores are on the coordinator's reference set. Step is the number of rounds in the model.")
        print(*_listing(rounds), sep="\n")


def _export(history: "History", number: int, path: Path) -> None:
    model = history.model(number)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file; give --out the name of one")
    with replacing(path) as file:
        file.write(model)
    log.info(f"Wrote {path}.")
    for removal in (removal for later in history.rounds() for removal in later.removals):
        earlier = [
            r for r in history.rounds() if r.number <= number < removal.round and removal.site in r.sites
        ]
        if earlier:
            log.warning(
                f"Warning: {removal.site} had trained by then, and was removed in round {removal.round}."
            )


def _listing(rounds: list["Round"]) -> list[str]:
    rows: list[tuple[object, ...]] = [
        ("round", "step", "sites", "rows", "accuracy", "macro-F1", "false alarms", "")
    ]
    for r in rounds:
        trained_on, s = sum(part.rows for part in r.sites.values()), r.scores
        scores = f"{s.binary_accuracy:.1%}", f"{s.family_macro_f1:.2f}", f"{s.false_alarm_rate:.1%}"
        removed = f"removed {', '.join(removal.site for removal in r.removals)}" if r.removals else ""
        rows.append((r.number, r.step, len(r.sites), f"{trained_on:,}", *scores, removed))
    return table(rows, right=range(7))


def _comparison(history: "History", numbers: list[int]) -> list[str]:
    import numpy as np

    from fedids.training.learning.onnx_file import read_model

    first, second = (read_model(history.model(number)).weights for number in numbers)
    by_number = {r.number: r for r in history.rounds()}
    pair = [by_number[number] for number in numbers]
    rows = [["", *(f"round {r.number}" for r in pair)], ["step", *(str(r.step) for r in pair)]]
    for name in pair[0].scores.__struct_fields__:
        rows.append([name.replace("_", " "), *(f"{getattr(r.scores, name):.3f}" for r in pair)])
    for site in sorted(pair[0].sites | pair[1].sites):
        parts = [r.sites.get(site) for r in pair]
        rows.append([site, *(f"{p.rows:,} rows, weight {p.share:.0%}" if p else "absent" for p in parts)])
    moved = np.linalg.norm(second - first) / np.linalg.norm(first)
    return [*table(rows, right=(1, 2)), f"The weights moved by {moved:.1%} of their length."]
