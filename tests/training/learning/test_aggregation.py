import numpy as np
import pytest
from numpy.testing import assert_allclose

from fedids.training.learning.aggregation import aggregate, clip, too_few

UPDATES = np.array([[1, 10], [2, 12], [3, 11], [7, 20], [100, -50]], np.float32)
SHARES = np.array([4.0, 3, 1, 1, 1])


@pytest.mark.parametrize(
    ("aggregator", "expected"),
    [
        ("fedavg", [(4 + 6 + 3 + 7 + 100) / 10, (40 + 36 + 11 + 20 - 50) / 10]),
        ("trimmed-mean", [(2 + 3 + 7) / 3, (10 + 11 + 12) / 3]),
        ("median", [3, 11]),
    ],
)
def test_worked_examples(aggregator, expected):
    assert_allclose(aggregate(aggregator, UPDATES, SHARES, UPDATES[0], 0.2), expected, rtol=1e-6)


def test_the_median_of_an_even_number_is_between_the_middle_two():
    assert_allclose(aggregate("median", UPDATES[:4], SHARES[:4], UPDATES[0], 0.2), [2.5, 11.5])


def test_krum_picks_the_update_nearest_to_its_two_neighbours():
    # Sums of squared distances: 1 + 9, 1 + 4, 4 + 9, 49 + 81, and far more.
    updates = np.array([[0], [1], [3], [10], [50]], np.float32)
    assert aggregate("krum", updates[::-1], SHARES, updates[0], 0.2).tolist() == [1]


def test_fltrust_rescales_updates_and_weighs_them_by_cosine():
    # Cosines are 1, 0.6 and -1, and the first two become (2, 0) and (1.2, 1.6).
    updates, reference = np.array([[10, 0], [3, 4], [-1, 0]], np.float32), np.array([2, 0], np.float32)
    expected = [(2 + 0.6 * 1.2) / 1.6, 0.6 * 1.6 / 1.6]
    assert_allclose(aggregate("fltrust", updates, np.ones(3), reference, 0.2), expected, rtol=1e-6)
    assert not aggregate("fltrust", updates[2:], np.ones(1), reference, 0.2).any()


def test_clipping_shortens_to_the_median_and_never_lengthens():
    updates = np.array([[0, 0], [3, 4], [60, 80]], np.float32)
    assert_allclose(clip(updates), [[0, 0], [3, 4], [3, 4]], rtol=1e-6)
    assert_allclose(clip(updates, 3), [[0, 0], [3, 4], [9, 12]], rtol=1e-6)
    assert_allclose(clip(updates[1:]), [[3, 4], [3, 4]], rtol=1e-6)


@pytest.mark.parametrize(
    ("aggregator", "trim", "needed"),
    [
        ("trimmed-mean", 0.2, 5),
        ("trimmed-mean", 0.34, 3),
        ("median", 0.2, 3),
        ("krum", 0.2, 5),
        ("fedavg", 0.2, 1),
    ],
)
def test_each_says_when_there_are_too_few_sites(aggregator, trim, needed):
    assert too_few(aggregator, needed, trim) is None
    assert f"at least {needed}" in too_few(aggregator, needed - 1, trim)
