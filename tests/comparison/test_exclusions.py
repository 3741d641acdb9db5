"""`nodes_to_exclude`, followed with onnxruntime's own quantisers."""

import re

import numpy as np
import pytest
from onnxruntime.quantization import QuantType

import onnxstep
from benchmarks.planting import erased
from tests.builders import normal, parse, run_onnxruntime
from tests.comparison.alignment.networks import named, with_weight
from tests.comparison.alignment.quantising import PICTURE, SEQUENCE, converted, encoder, residual

X = {"x": normal(16, 32, seed=9)}


def dense(second="b = Gemm<transB=1>(r, v, bias)"):
    """One huge weight of its second product meets only zeros, and spoils the others' scale."""
    text = f"""g (float[16,32] x) => (float[16,32] y) {{
        a = MatMul(x, u)  copy = Identity(a)  r = Relu(copy)  {second}  t = Tanh(b)
        y = MatMul(t, w) }}"""
    u, v, w = (normal(32, 32, seed=seed) / 6 for seed in range(3))
    u[:, 0], v[0, 0] = 0, 40
    return named(parse(text, u=u, v=v, w=w, bias=normal(32) / 8))


def unsigned(steps):
    """Options for one scale a tensor, and no sums of uint8 × int8, which can saturate."""
    static = {} if "dynamic" in steps else {"activation_type": QuantType.QUInt8}
    return {"weight_type": QuantType.QUInt8, "per_channel": False, **static}


def sqnr(model, copy, feed):
    [ours], [theirs] = run_onnxruntime(model, feed), run_onnxruntime(copy, feed)
    return 10 * np.log10(np.sum(ours**2) / max(np.sum((ours - theirs) ** 2), 1e-30))


def advice(model, copy, feed):
    with onnxstep.compare(model, copy, feed) as report:
        return report.nodes_to_exclude


@pytest.mark.parametrize(
    "steps, second, name",
    [
        ("dynamic", "b = Gemm<transB=1>(r, v, bias)", "B_MatMul"),
        ("qdq", "b = Gemm<transB=1>(r, v, bias)", "B"),
        ("qoperator", "b = Gemm<transB=1>(r, v, bias)", "B"),
        ("prepared-qdq", "m = MatMul(r, v)  b = Add(m, bias)", "M/MatMulAddFusion"),
        ("prepared-qoperator", "m = MatMul(r, v)  b = Add(m, bias)", "M/MatMulAddFusion"),
        ("prepared-dynamic", "m = MatMul(r, v)  b = Add(m, bias)", "M/MatMulAddFusion_MatMul"),
    ],
)
def test_the_first_name_cures_the_worst_layer(steps, second, name, tmp_path):
    model = dense(second)
    copy = converted(model, X, steps, tmp_path, **unsigned(steps))
    names = advice(model, copy, X)
    assert names[0] == name
    cured = converted(model, X, steps, tmp_path, nodes_to_exclude=names[:1], **unsigned(steps))
    assert sqnr(model, cured, X) > sqnr(model, copy, X) + 10
    if steps != "prepared-dynamic":  # without its names, nothing shows that a Gemm came and went
        assert advice(model, erased(copy), X)[0] == name


@pytest.mark.parametrize("steps", ["dynamic", "prepared-dynamic", "4bit", "qdq_products"])
def test_every_name_changes_the_file(steps, tmp_path):
    model = dense("m = MatMul(r, v)  b = Add(m, bias)")
    copy = converted(model, X, steps, tmp_path)
    names = advice(model, copy, X)
    assert len(names) == 3
    for name in names:
        other = converted(model, X, steps, tmp_path, nodes_to_exclude=[name])
        assert len(other.SerializeToString()) > len(copy.SerializeToString()) + 1000, name


@pytest.mark.parametrize(
    "build, feed, steps",
    [
        (residual, PICTURE, "qdq"),
        (residual, PICTURE, "prepared-qdq_channels"),
        (residual, PICTURE, "prepared-qoperator"),
        (residual, PICTURE, "prepared-dynamic"),
        (encoder, SEQUENCE, "qdq"),
        (encoder, SEQUENCE, "qoperator"),
        (encoder, SEQUENCE, "prepared-qdq_products"),
        (encoder, SEQUENCE, "4bit"),
    ],
)
def test_all_the_names_leave_nothing_quantised(build, feed, steps, tmp_path):
    model = build()
    copy = converted(model, feed, steps, tmp_path)
    names = advice(model, copy, feed)
    assert sqnr(model, converted(model, feed, steps, tmp_path, nodes_to_exclude=names), feed) > 100
    assert not any(re.match("COPY|ACT|LIT|IN|FLAT|[QKV][ST]", name) for name in names)
    assert set(advice(copy, model, feed)) == set(names)


@pytest.mark.parametrize("steps", ["qdq", "qoperator"])
def test_a_rounding_goes_only_with_the_nodes_that_read_it(steps, tmp_path):
    """No quantiser knows Exp, whose few huge results leave no steps for the others."""
    text = """g (float[16,32] x) => (float[16,32] y) {
        e = Exp(x)  s = Transpose(e)  a = MatMul(u, s)  b = MatMul(v, s)  c = Sub(a, b)
        y = Transpose(c) }"""
    u, v, x = normal(32, 32), normal(32, 32, seed=1), normal(16, 32, seed=2)
    u[:, 0], v[:, 0], x[0, 0] = 0, 0, 7
    model, feed = named(parse(text, u=u, v=v)), {"x": x}
    copy = converted(model, feed, steps, tmp_path, **unsigned(steps))
    assert sqnr(model, copy, feed) < 10
    names = advice(model, copy, feed)
    assert sorted(names) == ["A", "B"]
    assert sqnr(model, converted(model, feed, steps, tmp_path, nodes_to_exclude=names), feed) > 100


@pytest.mark.parametrize("steps", ["dynamic", "prepared-qdq", "qoperator", "4bit", "branch"])
def test_the_note_on_unnamed_nodes_works_when_followed(steps, tmp_path):
    model = dense("b = MatMul(r, v)")
    if steps == "branch":
        model, steps = branching(), "dynamic"
    for node in model.graph.node:
        for each in (node, *(inner for a in node.attribute for inner in a.g.node)):
            each.ClearField("name")
    report = onnxstep.compare(model, converted(model, X, steps, tmp_path), X)
    assert report.nodes_to_exclude == []
    [note] = [each for each in report.notes if "nodes_to_exclude" in each]
    exec(note.split("`")[1], {"model": model})
    report = onnxstep.compare(model, converted(model, X, steps, tmp_path), X)
    assert not any("nodes_to_exclude" in each for each in report.notes)
    cured = converted(model, X, steps, tmp_path, nodes_to_exclude=report.nodes_to_exclude)
    assert sqnr(model, cured, X) > 100


def branching():
    text = """g (float[16,32] x) => (float[16,32] y) {
        [FIRST] a = MatMul(x, u)  total = ReduceSum<keepdims=0>(x)  go = Less(total, many)
        [IF] y = If(go) <then_branch = t () => (float[16,32] p) {
            [RELU] r = Relu(a)  [INNER] b = Gemm<transB=1>(r, v, bias)  [LAST] p = MatMul(b, w) },
            else_branch = e () => (float[16,32] q) { q = Neg(a) }> }"""
    model = parse(text, many=np.float32(1e6))
    model.graph.initializer.extend(dense().graph.initializer)
    return model


def test_a_node_in_a_branch_is_listed_by_the_name_that_the_quantiser_sees(tmp_path):
    model, options = branching(), unsigned("dynamic")
    copy = converted(model, X, "dynamic", tmp_path, **options)
    report = onnxstep.compare(model, copy, X)
    assert report.culprits[0].nodes == ("IF/then_branch/INNER",)
    assert report.nodes_to_exclude[0] == "INNER_MatMul"
    assert sorted(report.nodes_to_exclude) == ["FIRST", "INNER_MatMul", "LAST"]
    cured = converted(model, X, "dynamic", tmp_path, nodes_to_exclude=["INNER_MatMul"], **options)
    assert sqnr(model, cured, X) > sqnr(model, copy, X) + 10


def test_against_a_float_model_the_names_are_the_culprits_own():
    assert advice(dense(), with_weight(dense(), "w", lambda w: w * 2), X) == ["Y"]
