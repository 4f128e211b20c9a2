import json

import numpy as np
import onnx
import pytest

from fedids.sidecar.detection.model import BUNDLED, Model
from fedids.sidecar.errors import InputError
from fedids.sidecar.features.extractor import Extractor
from support import records


def rewritten(path, change):
    model = onnx.load(BUNDLED)
    (entry,) = (entry for entry in model.metadata_props if entry.key == "fedids")
    info = json.loads(entry.value)
    entry.value = json.dumps(info | change(info))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda info: {"format": 99, "classes": "of a new shape"}, "format 99 is newer"),
        (lambda info: {"features": info["features"][::-1]}, "other features"),
        (lambda info: {"context": ["phase_of_the_moon"]}, "other context features"),
        (lambda info: {"classes": info["classes"][::-1]}, "fixed order"),
        (lambda info: {"classes": info["classes"][:23]}, "cannot use"),
        (lambda info: {"thresholds": {"flow": 4.2}}, "thresholds.flow"),
    ],
)
def test_an_unfit_model_is_refused_with_the_reason(tmp_path, change, reason):
    with pytest.raises(InputError, match=reason):
        Model(rewritten(tmp_path / "model.onnx", change))


def test_a_missing_or_cut_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        Model(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").write_bytes(BUNDLED.read_bytes()[:9000])
    with pytest.raises(InputError, match="cannot use the model"):
        Model(tmp_path / "model.onnx")


def test_workers_give_the_same_scores():
    _, _, vector, context = Extractor().extract(
        records.columns(records.browsing() + records.scan(ports=3000))
    )
    pool = Model(workers=3)
    np.testing.assert_array_equal(pool.score(vector, context), Model().score(vector, context))
