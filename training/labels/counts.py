"""What a dataset holds, for the administrator to check before training."""

from collections import defaultdict

import numpy as np

from fedids.sidecar.base.text import counted, table
from fedids.training.labels.dataset import Dataset
from fedids.training.labels.kinds import kind_name
from fedids.training.labels.labels_file import LABELS_FILE

_BASES = {"presumed": "nothing against it", "signature": "signatures", "label": LABELS_FILE}


def counts_table(dataset: Dataset) -> list[str]:
    summary = dataset.summary
    rows: list[tuple[str, ...]] = [("CLASS", "FROM", "FLOWS", "TO LEARN", "TRAIN", "HELD OUT")]
    rows += [(kind, basis, *(f"{n:,}" for n in counts)) for (kind, basis), counts in _totals(dataset).items()]
    lines = table(rows, right=range(2, 6))
    lines += [f"Left out: {counted(flows, 'flow')} {why}." for why, flows in summary.left_out.items()]
    if set_aside := len(dataset.set_aside.flows):
        lines.append(
            f"Set aside: {counted(set_aside, 'labelled flow')} no longer trained on, "
            "because the sample is full, or a label or an option changed; the file keeps them."
        )
    if summary.dropped:
        lines.append(f"Deleted: {counted(summary.dropped, 'flow')} set aside earlier, for lack of room.")
    if summary.idle_lines:
        numbers = ", ".join(map(str, summary.idle_lines[:20])) + ", ..." * (len(summary.idle_lines) > 20)
        where = f"line{'s' * (len(summary.idle_lines) > 1)} {numbers}"
        lines.append(f"No flow matches {LABELS_FILE}, {where}: check the hosts, times and time zone.")
    return lines


def _totals(dataset: Dataset) -> dict[tuple[str, str], list[int]]:
    strata, held_out = dataset.summary.strata, dataset.is_held_out
    train, held = (
        np.bincount(dataset.examples.strata[p], minlength=len(strata)) for p in (~held_out, held_out)
    )
    counts = defaultdict(list)
    for stratum, flows, *sampled in zip(strata, dataset.summary.flows, train, held, strict=True):
        if flows:
            key = kind_name(stratum.kind), _BASES[stratum.basis]
            counts[key].append([flows, flows * stratum.corrective, *sampled])
    order = sorted(counts, key=lambda key: (key[0] != "clean", key[0]))
    return {key: np.sum(counts[key], axis=0).tolist() for key in order}
