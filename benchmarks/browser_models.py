"""Made-up models that are large in one way each."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


def residual_chain(folder: Path, size: int) -> Path:
    """Gated residual blocks of ten nodes, with no names to group them by, and one shared mask."""
    nodes, x = [], "x"
    for block in range(size // 10):
        n, q, k, v, s, m, p, a, o, y = (f"{letter}{block}" for letter in "nqkvsmpaoy")
        steps = [
            ("Tanh", [x], n),
            *(("MatMul", [n, "w"], name) for name in (q, k, v)),
            ("Mul", [q, k], s),
            ("Add", [s, "mask"], m),
            ("Softmax", [m], p),
            ("Mul", [p, v], a),
            ("MatMul", [a, "w"], o),
            ("Add", [o, x], y),
        ]
        nodes += [helper.make_node(op, inputs, [output]) for op, inputs, output in steps]
        x = y
    ends = [helper.make_tensor_value_info(name, 1, ["batch", 8]) for name in ("x", "mask", x)]
    weight = numpy_helper.from_array(np.eye(8, dtype=np.float32), "w")
    return _save(helper.make_graph(nodes, f"chain{size}", ends[:2], ends[2:], [weight]), folder)


def gigabyte(folder: Path) -> Path:
    """One Add, which broadcasts its two small inputs to 1 GB."""
    shapes = {"a": [16, 4096, 1], "b": [16, 1, 4096], "y": [16, 4096, 4096]}
    a, b, y = (helper.make_tensor_value_info(name, 1, shape) for name, shape in shapes.items())
    nodes = [helper.make_node("Add", ["a", "b"], ["y"])]
    return _save(helper.make_graph(nodes, "gigabyte", [a, b], [y]), folder)


def _save(graph: onnx.GraphProto, folder: Path) -> Path:
    path = folder / f"{graph.name}.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)
    return path
