"""The bundled model with a flaw added after its output, which is `p` in the graphs below."""

import numpy as np
import onnx
import onnx.parser

from fedids.sidecar.model.session import BUNDLED

_FLAWS = {
    "NaN": """
        unit = Constant<value_float = 1.0>()
        rest = Sub(unit, features)
        root = Sqrt(rest)
        sum = ReduceL1(root)
        zero = Sub(sum, sum)
        probabilities = Add(p, zero)""",
    "two rows": """
        shape = Shape<start = 1>(p)
        two = Constant<value_ints = [2]>()
        wanted = Concat<axis = 0>(two, shape)
        probabilities = Reshape(p, wanted)""",
    "one answer": """
        first = Constant<value_ints = [0]>()
        two = Constant<value_ints = [2]>()
        probabilities = Slice(p, first, two)""",
    "fails on 200 rows": """
        rows = Shape<end = 1>(p)
        bad = Constant<value_ints = [200]>()
        unlucky = Equal(rows, bad)
        nan = Constant<value_float = nan>()
        probabilities = Where(unlucky, nan, p)""",
    "1 GB": """
        rows = Shape<end = 1>(p)
        most = Constant<value_ints = [1]>()
        least = Min(rows, most)
        many = Constant<value_ints = [250000000]>()
        size = Mul(least, many)
        zeros = ConstantOfShape(size)
        zero = ReduceL1(zeros)
        probabilities = Add(p, zero)""",
    "endless": """
        turns = Constant<value_int = 4000000000000000000>()
        probabilities = Loop<body = turn (int64 i, bool on, float[n, m] x) => (bool go, float[n, m] y) {
            go = Identity(on)
            y = Abs(x)
        }>(turns, , p)""",
    "outside file": "probabilities = Add(p, outside)",
}


def flawed(folder, flaw):
    model = onnx.load(BUNDLED)
    model.graph.node[-1].output[0] = "p"
    model.graph.node.extend(onnx.parser.parse_graph(f"flaw () => () {{ {_FLAWS[flaw]} }}").node)
    if flaw == "outside file":
        tensor = onnx.numpy_helper.from_array(np.zeros(1, "f4"), "outside")
        (folder / "outside.bin").write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, "outside.bin")
        tensor.ClearField("raw_data")
        model.graph.initializer.append(tensor)
    (folder / "flawed.onnx").write_bytes(model.SerializeToString())
    return folder / "flawed.onnx"
