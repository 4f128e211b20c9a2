"""Ways to make one update out of the sites' updates, which are the rows of a matrix."""

import numpy as np
from numpy.typing import NDArray

from fedids.sidecar.features.schema import Matrix
from fedids.training.learning.choices import Aggregator
from fedids.training.learning.network import Weights

Shares = NDArray[np.float64]


def too_few(aggregator: Aggregator, sites: int, trim: float) -> str | None:
    """Why the method would give no protection among this many sites, if so."""
    needed = {"trimmed-mean": max(3, int(np.ceil(1 / trim - 1e-9))), "median": 3, "krum": 5}.get(
        aggregator, 1
    )
    return f"{aggregator} needs at least {needed} sites, and there are {sites}" if sites < needed else None


def lower_median(values: NDArray[np.number]) -> float:
    """Of two values the smaller, so that one site of two cannot raise it."""
    return float(np.sort(values)[(len(values) - 1) // 2])


def cosines(updates: Matrix, direction: Weights) -> Weights:
    lengths = np.linalg.norm(updates, axis=1) * np.linalg.norm(direction)
    result: Weights = updates @ direction / np.maximum(lengths, 1e-20)
    return result


def clip(updates: Matrix, multiple: float = 1.0) -> Matrix:
    """Shorten each update to a multiple of the median length."""
    norms = np.maximum(np.linalg.norm(updates, axis=1), 1e-20)
    clipped: Matrix = updates * np.minimum(1, multiple * lower_median(norms) / norms)[:, None]
    return clipped


def fedavg(updates: Matrix, shares: Shares) -> Weights:
    mean: Weights = (shares / shares.sum()).astype(np.float32) @ updates
    return mean


def trimmed_mean(updates: Matrix, trim: float) -> Weights:
    """For each coordinate, the mean across sites without that share of the largest and of the smallest."""
    cut = int(len(updates) * trim + 1e-9)
    mean: Weights = np.sort(updates, axis=0)[cut : len(updates) - cut].mean(axis=0)
    return mean


def median(updates: Matrix) -> Weights:
    ordered = np.sort(updates, axis=0)
    middle: Weights = (ordered[(len(updates) - 1) // 2] + ordered[len(updates) // 2]) / 2
    return middle


def krum(updates: Matrix) -> Weights:
    """The update nearest to its n - f - 2 neighbours, for the most attackers f that n > 2f + 2 allows."""
    neighbours = len(updates) - (len(updates) - 3) // 2 - 2
    products = updates.astype(np.float64) @ updates.T
    squared = np.diag(products)[:, None] + np.diag(products) - 2 * products
    chosen: Weights = updates[np.sort(squared, axis=1)[:, 1 : neighbours + 1].sum(axis=1).argmin()]
    return chosen


def fltrust(updates: Matrix, shares: Shares, reference: Weights) -> Weights:
    """Updates at the length of the coordinator's own, weighted by how far they point the same way."""
    trust = np.maximum(cosines(updates, reference), 0) * shares
    if not trust.any():
        return np.zeros_like(reference)
    norms = np.maximum(np.linalg.norm(updates, axis=1, keepdims=True), 1e-20)
    return fedavg(updates / norms * np.linalg.norm(reference), trust)


def aggregate(
    aggregator: Aggregator, updates: Matrix, shares: Shares, reference: Weights, trim: float
) -> Weights:
    """The three methods that rank updates give every site one vote, and ignore `shares`."""
    match aggregator:
        case "fedavg":
            return fedavg(updates, shares)
        case "trimmed-mean":
            return trimmed_mean(updates, trim)
        case "median":
            return median(updates)
        case "krum":
            return krum(updates)
        case "fltrust":
            return fltrust(updates, shares, reference)
