"""Dealing one set of rows out to sites."""

import numpy as np

from fedids.sidecar.base.errors import InputError
from fedids.training.data.rows import Rows
from fedids.training.learning.network import random_stream

SKEW = 0.5


def split(rows: Rows, sites: int, skew: float | None, seed: int) -> dict[str, Rows]:
    """Each class is shared out by a Dirichlet(skew) draw, so a smaller skew is more uneven. None is even."""
    if len(rows) < sites:
        raise InputError(f"{len(rows)} rows are too few for {sites} sites")
    random = random_stream("split", seed)
    owners = random.permutation(len(rows)) % sites
    if skew is not None:
        for label in np.unique(rows.labels):
            members = rows.labels == label
            owners[members] = random.choice(sites, members.sum(), p=random.dirichlet(np.full(sites, skew)))
        owners[random.choice(len(rows), sites, replace=False)] = np.arange(sites)  # No site is empty.
    return {f"site-{site + 1:0{len(str(sites))}}": rows[owners == site] for site in range(sites)}


def hold_out(rows: Rows, seed: int) -> tuple[Rows, Rows]:
    """Four fifths of each class for training, and the rest for testing."""
    order = random_stream("hold out", seed).permutation(len(rows))
    order = order[np.argsort(rows.labels[order], kind="stable")]
    held = np.arange(len(rows)) % 5 == 4
    return rows[order[~held]], rows[order[held]]
