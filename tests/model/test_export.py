"""Models, edited or not, go back to protobuf and to files."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import AttributeProto, helper

import onnxstep
from onnxstep.model import saving
from onnxstep.model.export import model_to_proto, node_to_proto
from onnxstep.model.graph import Node
from onnxstep.model.weights import array_weight, lazy_weight
from tests.builders import parse, run_onnxruntime
from tests.model.samples import B, W, X, assert_dense_runs, dense


def with_w(model, weight):
    initializers = {**model.graph.initializers, "w": weight}
    return replace(model, graph=replace(model.graph, initializers=initializers))


def test_functions_and_metadata_come_back_unchanged():
    proto = onnx.ModelProto(
        ir_version=10,
        producer_name="my tool",
        producer_version="1.2",
        domain="org.example",
        model_version=3,
        doc_string="About it",
        opset_import=[helper.make_opsetid("", 18), helper.make_opsetid("local", 1)],
        graph=helper.make_graph([], "g", [], [], doc_string="The graph"),
    )
    helper.set_model_props(proto, {"licence": "MIT"})
    node = helper.make_node("Elu", ["a"], ["b"], "elu")
    node.attribute.add(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
    defaults = [helper.make_attribute("slope", 0.5)]
    function = helper.make_function(
        "local", "F", ["a"], ["b"], [node], proto.opset_import, ["unused"], defaults, "Doc", "v2"
    )
    proto.functions.append(function)
    assert model_to_proto(onnxstep.load(proto)) == proto


def test_an_edited_graph_runs_in_onnxruntime():
    model = onnxstep.load(dense())
    last = Node("leaky", "LeakyRelu", "", 18, ("s",), ("y",), {"alpha": 2})
    model = replace(model, graph=replace(model.graph, nodes=(*model.graph.nodes[:2], last)))
    proto = model_to_proto(with_w(model, array_weight("w", -W)))
    onnx.checker.check_model(proto)
    sums = B - X @ W
    expected = np.where(sums < 0, 2 * sums, sums)
    np.testing.assert_allclose(run_onnxruntime(proto, {"x": X})[0], expected, atol=1e-4)


def test_a_plain_empty_list_takes_its_type_from_the_schema():
    node = Node("n", "LSTM", "", 18, (), (), {"activations": (), "activation_alpha": []})
    kinds = [each.type for each in node_to_proto(node).attribute]
    assert kinds == [AttributeProto.STRINGS, AttributeProto.FLOATS]


def test_old_files_stay_valid_when_they_gain_a_weight():
    proto = parse("g (float[2] x) => (float[2] y) { y = Add(x, w) }", 8, w=B[:2])
    proto.ir_version = 3
    assert model_to_proto(onnxstep.load(proto)).ir_version == 4


@pytest.fixture(params=["inline", "external"])
def files(request, monkeypatch):
    """The files that a first save makes."""
    if request.param == "inline":
        return ["m.onnx"]
    monkeypatch.setattr(saving, "MAX_INLINE_BYTES", 100)
    return ["m.onnx", "m.onnx.data"]


def test_a_model_can_be_saved_over_its_own_file(tmp_path, files):
    path = tmp_path / "m.onnx"
    saving.save(onnxstep.load(dense()), path)
    assert sorted(each.name for each in tmp_path.iterdir()) == files
    for _ in range(2):
        saving.save(onnxstep.load(path), path)
        assert len(list(tmp_path.iterdir())) == len(files)
        assert_dense_runs(path)
        assert_dense_runs(onnx.load(path))


def test_an_interrupted_save_leaves_the_old_model(tmp_path, files):
    def interrupt():
        raise KeyboardInterrupt

    model, path = onnxstep.load(dense()), tmp_path / "m.onnx"
    saving.save(model, path)
    with pytest.raises(KeyboardInterrupt):
        saving.save(with_w(model, lazy_weight("w", W.dtype, W.shape, interrupt)), path)
    assert sorted(each.name for each in tmp_path.iterdir()) == files
    assert_dense_runs(path)


def test_a_file_written_a_weight_at_a_time_is_what_protobuf_writes(tmp_path):
    large = ", ".join(map(str, range(300)))
    proto = parse(
        f"""g (bool flag) => (float[300] y) {{
            c = Constant<value = float[300] {{{large}}}>()
            y = If(flag) <
                then_branch = a () => (float[300] t) <float[300] k = {{{large}}}> {{ t = Abs(k) }},
                else_branch = b () => (float[300] e) {{ e = Add(c, w) }}>
        }}""",
        w=np.ones(300, np.float32),
        packed=np.ones(5001, ml_dtypes.int4),
        words=np.array(["word"] * 500, object),
    )
    model = onnxstep.load(proto)
    saving.save(model, tmp_path / "saved.onnx")
    assert (tmp_path / "saved.onnx").read_bytes() == model_to_proto(model).SerializeToString()
