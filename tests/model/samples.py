"""Models and files that the tests of loading share."""

import numpy as np
import onnx
from onnx import TensorProto, helper

import onnxstep
from onnxstep.model.wire import field_head
from tests.builders import normal, parse

X, W, B = normal(2, 40), normal(40, 50, seed=1), normal(50, seed=2)  # W is large enough to skip
Y = np.maximum(X @ W + B, 0)


def dense():
    text = """dense (float[N, 40] x) => (float[N, 50] y) {
        [product] p = MatMul(x, w)
        [bias] s = Add(p, b)
        [relu] y = Relu(s)
    }"""
    return parse(text, w=W, b=B)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    is_model = isinstance(content, onnx.ModelProto)
    path.write_bytes(content.SerializeToString() if is_model else content)
    return path


def make_external(tensor, **entries):
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))


def external_dense(location):
    """Return the model with both weights in one other file, and that file's bytes."""
    model = dense()
    w, b = model.graph.initializer
    make_external(w, location=location, offset=0, length=W.nbytes)
    make_external(b, location=location, offset=W.nbytes, length=B.nbytes)
    return model, W.tobytes() + B.tobytes()


def assert_dense_runs(source):
    model = onnxstep.load(source)
    assert model.findings == ()
    np.testing.assert_allclose(onnxstep.run(model, {"x": X})["y"], Y, atol=1e-4)


def only_finding(source):
    [finding] = onnxstep.load(source).findings
    return finding


def nested_ifs(depth):
    """Return the bytes of a model that negates x, `depth` subgraphs down."""

    def field(number, payload):
        return field_head(number, len(payload)) + payload

    def graph(nodes, output):
        return helper.make_graph(nodes, "g", [], [helper.make_tensor_value_info(output, 1, [1])])

    inner = graph([helper.make_node("Neg", ["x"], ["y0"])], "y0").SerializeToString()
    other = graph([helper.make_node("Identity", ["x"], ["same"])], "same")
    for level in range(1, depth + 1):
        branch = onnx.AttributeProto(name="then_branch", type="GRAPH").SerializeToString()
        node = helper.make_node("If", ["go"], [f"y{level}"], else_branch=other).SerializeToString()
        node += field(5, branch + field(6, inner))
        inner = graph([], f"y{level}").SerializeToString() + field(1, node)
    shell = parse("main (float[1] x) => () {}", go=True)
    return shell.SerializeToString() + field(7, inner)
