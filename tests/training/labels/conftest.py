import numpy as np
import pytest

from fedids.sidecar.features.schema import VECTOR
from fedids.sidecar.model.classes import CLASS_INDEX, NORMAL
from fedids.training.learning.network import Architecture
from fedids.training.learning.onnx_file import export


@pytest.fixture(scope="session")
def flags_refusals(tmp_path_factory):
    """A model file that calls every refused connection a port scan, and all else ordinary."""
    architecture = Architecture(hidden=(1,), context=())
    first = np.eye(len(VECTOR))[VECTOR.index("flag=REJ")]
    classes = np.eye(len(architecture.classes))
    parts = [first, [0], 30 * classes[CLASS_INDEX["portsweep"]], 15 * classes[NORMAL]]
    path = tmp_path_factory.mktemp("model") / "refusals.onnx"
    path.write_bytes(export(architecture, np.concatenate(parts, dtype=np.float32), "refusals"))
    return path
