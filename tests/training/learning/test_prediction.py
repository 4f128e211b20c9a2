import numpy as np
import pytest
from numpy.testing import assert_allclose

from fedids.training.learning.gap import upper_cluster
from fedids.training.learning.prediction import Predictor, hessian_products


def curvature(random, size):
    root = random.normal(size=(size, size))
    return root @ root.T / size + np.eye(size)


@pytest.mark.parametrize("pairs", [1, 4, 10])
def test_the_compact_product_equals_dense_bfgs(pairs):
    random = np.random.default_rng(pairs)
    steps = random.normal(size=(pairs, 30))
    changes = np.array([curvature(random, 30) @ step for step in steps])
    dense = np.eye(30) * (changes[-1] @ steps[-1]) / (steps[-1] @ steps[-1])
    for s, y in zip(steps, changes, strict=True):
        dense = dense - np.outer(dense @ s, dense @ s) / (s @ dense @ s) + np.outer(y, y) / (y @ s)
    vectors = random.normal(size=(3, 30))
    assert_allclose(hessian_products(steps, changes, vectors), vectors @ dense, atol=1e-5)


def test_the_hessian_predicts_a_site_that_skipped_rounds():
    random = np.random.default_rng(0)
    hessian, weights, predictor = curvature(random, 6), random.normal(size=6), Predictor()
    for turn in range(8):
        delta = -0.1 * hessian @ weights
        predictor.record(weights, {"away": delta} if turn == 4 else {}, delta, delta)
        weights = weights + delta
    honest = {"away": -0.1 * hessian @ weights, "new": weights}
    errors = [predictor.residuals(weights, honest, used) for used in (True, False)]
    assert list(errors[0]) == ["away"]
    assert np.linalg.norm(errors[0]["away"]) < 0.1 * np.linalg.norm(errors[1]["away"])


def test_a_model_that_stands_still_gives_no_curvature():
    predictor, ones = Predictor(), np.ones(4, np.float32)
    for _ in range(3):
        predictor.record(ones, {"a": ones}, 0 * ones, ones)
    assert not predictor.residuals(ones, {"a": ones}, True)["a"].any()


def test_the_gap_statistic_tells_two_clusters_from_one():
    random = np.random.default_rng(0)
    scores = random.normal(1, 0.1, 100)
    assert not len(upper_cluster(scores, random))
    assert not len(upper_cluster(np.ones(10), random))
    scores[:28] += 2
    assert sorted(upper_cluster(scores, random)) == list(range(28))
