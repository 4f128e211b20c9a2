import numpy as np
import pytest

from fedids.sidecar.errors import InputError
from fedids.sidecar.features.schema import VECTOR
from fedids.training.rows import Rows

ROWS = Rows.without_context(np.random.default_rng(0).random((3, len(VECTOR)), np.float32), np.array([0, 10, 0]))


def test_rows_survive_saving(tmp_path):
    ROWS.save(tmp_path / "rows.npz")
    loaded = Rows.load(tmp_path / "rows.npz")
    assert np.array_equal(loaded.vector, ROWS.vector)
    assert loaded.counts() == {"normal": 2, "neptune": 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "newer"),
        ({"context_names": ["other"]}, "other features"),
        ({"labels": [0, 99, 0]}, "unknown labels"),
        ({"labels": [0]}, "wrong shapes"),
        ({"labels": np.array([{}, {}, {}])}, "damaged"),
        ({"vector": ROWS.vector * np.nan}, "not finite"),
    ],
)
def test_an_unusable_file_is_refused_with_the_reason(tmp_path, change, message):
    path = tmp_path / "rows.npz"
    ROWS.save(path)
    with np.load(path) as stored:
        arrays = dict(stored) | change
    np.savez(path, **arrays)
    with pytest.raises(InputError, match=message):
        Rows.load(path)
