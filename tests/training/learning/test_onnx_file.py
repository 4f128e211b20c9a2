import numpy as np
import pytest
from numpy.testing import assert_allclose

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.features.schema import UNAVAILABLE, VECTOR
from fedids.sidecar.model.session import Model
from fedids.training.data.rows import Rows
from fedids.training.learning.network import KDD_ARCHITECTURE, Architecture, initial_weights, probabilities
from fedids.training.learning.onnx_file import export, read_model
from fedids.training.learning.reference_set import reference_set_for
from fedids.training.learning.state import Settings

SHAPES = [KDD_ARCHITECTURE, Architecture(), Architecture(hidden=(16,), all_columns=True)]


@pytest.mark.parametrize("architecture", SHAPES)
def test_the_sidecar_scores_like_pytorch(tmp_path, architecture):
    weights = np.random.default_rng(0).normal(0, 0.2, architecture.size).astype(np.float32)
    rows = reference_set_for(Settings())[::10]
    rows = Rows(rows.vector + 3 * np.isin(VECTOR, UNAVAILABLE).astype(np.float32), rows.context, rows.labels)
    (tmp_path / "model.onnx").write_bytes(export(architecture, weights, "test"))
    scored = Model(tmp_path / "model.onnx").score(rows.vector, np.ascontiguousarray(rows.context))
    assert_allclose(scored, probabilities(architecture, weights, rows), atol=1e-5)


@pytest.mark.parametrize("architecture", SHAPES)
def test_weights_read_back_exactly(architecture):
    weights = initial_weights(architecture, 1)
    trained = read_model(export(architecture, weights, "test"))
    assert trained.architecture == architecture
    assert np.array_equal(trained.weights, weights)


@pytest.mark.parametrize("all_columns", [False, True])
def test_columns_that_flow_records_lack_count_only_on_request(all_columns):
    architecture = Architecture(all_columns=all_columns)
    weights = np.random.default_rng(0).normal(0, 0.1, architecture.size).astype(np.float32)
    rows = reference_set_for(Settings())[:5]
    filled = Rows(rows.vector + np.isin(VECTOR, UNAVAILABLE), rows.context, rows.labels)
    assert np.array_equal(*(probabilities(architecture, weights, r) for r in (rows, filled))) != all_columns


def test_the_reference_network_has_its_published_shape():
    assert KDD_ARCHITECTURE.shapes == [(122, 64), (64, 32), (32, 23)]


@pytest.mark.parametrize(
    "content",
    [b"", b"not a model", export(KDD_ARCHITECTURE, initial_weights(KDD_ARCHITECTURE, 0), "x")[:900]],
)
def test_a_broken_file_is_refused(content):
    with pytest.raises(InputError, match="cannot train from this model"):
        read_model(content)
