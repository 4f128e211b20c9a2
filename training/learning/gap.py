"""FLDetector's published decision: the gap statistic, then 2-means."""

import numpy as np
from numpy.typing import NDArray

REFERENCE_SETS = 20


def _two_means(ordered: NDArray[np.float64]) -> tuple[int, float]:
    """The best split of sorted numbers, found exactly, and the sum of squares within its two parts."""
    count, left = len(ordered), np.cumsum(ordered)[:-1]
    sizes = np.arange(1, count)
    within = ordered @ ordered - left**2 / sizes - (ordered.sum() - left) ** 2 / (count - sizes)
    return int(within.argmin()) + 1, float(within.min())


def _log_dispersions(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """For one cluster and for two. Larger counts never change whether the answer is "one"."""
    dispersions = np.array([scores.var() * len(scores), _two_means(np.sort(scores))[1]])
    logs: NDArray[np.float64] = np.log(np.maximum(dispersions, 1e-12))
    return logs


def upper_cluster(scores: NDArray[np.float64], random: np.random.Generator) -> NDArray[np.intp]:
    """The indices of the high scores, if the scores form more than one cluster."""
    if len(scores) < 3 or not np.ptp(scores):
        return np.zeros(0, np.intp)
    scaled = (scores - scores.min()) / np.ptp(scores)
    references = np.array([_log_dispersions(random.random(len(scores))) for _ in range(REFERENCE_SETS)])
    one, two = references.mean(axis=0) - _log_dispersions(scaled)
    if one >= two - references[:, 1].std() * np.sqrt(1 + 1 / REFERENCE_SETS):
        return np.zeros(0, np.intp)
    return np.argsort(scaled)[_two_means(np.sort(scaled))[0] :]
