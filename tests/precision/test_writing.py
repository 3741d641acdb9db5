"""The mixed model that `onnxstep precision -o` writes."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import onnxstep
from onnxstep_app.examples import find_example
from tests.builders import f32, i64, normal, parse, run_onnxruntime


@pytest.fixture
def write(study, tmp_path):
    """Return the report and the file's model, which must be valid and keep its interface."""

    def run(model, feed, *options):
        report = study(model, feed, "-o", tmp_path / "mixed.onnx", *options)
        mixed = onnx.load(tmp_path / "mixed.onnx")
        onnx.checker.check_model(mixed, full_check=True)
        assert mixed.graph.input == model.graph.input
        assert mixed.graph.output == model.graph.output
        assert report["mixed_sqnr_db"] >= 40
        assert report["saved"] == str(tmp_path / "mixed.onnx")
        assert_no_needless_casts(onnxstep.load(mixed))
        return report, mixed

    return run


@pytest.fixture(autouse=True)
def _without_onnxruntime(request, monkeypatch):
    """Its child process takes seconds to start, so only one test checks that figure."""
    if "onnxruntime" not in request.node.name:
        monkeypatch.setattr("onnxstep.runtimes.adapter.find_spec", lambda name: None)


def assert_no_needless_casts(model):
    for graph in model.graph.walk():
        casts = [node for node in graph.steps if node.op == "Cast"]
        assert len({(node.inputs, node.attributes["to"]) for node in casts}) == len(casts)
        for node in casts:
            assert graph.producers.get(node.inputs[0]) not in casts
            assert node.outputs[0] in (*graph.consumers, *graph.outputs)


def assert_runs_elsewhere(original, mixed, feed):
    pairs = zip(run_onnxruntime(original, feed), run_onnxruntime(mixed, feed), strict=True)
    for exact, rough in pairs:
        np.testing.assert_allclose(rough, exact, rtol=0.01, atol=0.01)


def test_the_example_is_halved_and_checked_in_onnxruntime(write):
    example = find_example("overflow")
    feed = dict(np.load(example.inputs))
    report, mixed = write(onnx.load(example.model), feed)
    file = report["written"]
    assert file["file_bytes"] == mixed.ByteSize() < 0.55 * example.model.stat().st_size
    assert file["casts"] == 5  # two inputs, one output, and into and out of the kept pair
    assert file["onnxruntime_db"] > 40
    policy = "fp16" + "".join(f",node:{name}=fp32" for name in report["keep_fp32"])
    simulated = onnxstep.run(example.model, feed, precision=policy)["result"]
    np.testing.assert_array_equal(onnxstep.run(mixed, feed)["result"], simulated)


def test_the_models_own_casts_go_straight_to_the_type_that_is_read(write):
    model = parse(
        """g (int64[2] n, float[2] x) => (float[2] y, int64[2] whole, float[2] z) {
            a = Cast <to = 1> (n) b = Mul(a, a) c = Cast <to = 1> (b) y = Sqrt(c)
            whole = Cast <to = 7> (x)
            z = Cast <to = 1> (n)
        }"""
    )
    feed = {"n": i64([300, 2]), "x": f32([4097, 1])}
    report, mixed = write(model, feed)
    assert report["written"]["casts"] == 2
    assert_runs_elsewhere(model, mixed, feed)


@pytest.mark.parametrize("flag", [True, False])
def test_subgraphs_and_functions(write, flag):
    model = parse(
        """g (float[4] x, bool flag) => (float[4] y, float[3,4] rows) <int64 n = {3}> {
            y, rows = Loop(n, "", x) <
                body = b (int64 i, bool go, float[4] a) => (bool go, float[4] c, float[4] c) {
                    s = local.Size(a)
                    c = If(flag) <
                        then_branch = t () => (float[4] p) { p = Add(s, w) },
                        else_branch = e () => (float[4] q) <float[1] k = {2}> { q = Mul(s, k) }>
                }>
        }
        <domain: "local", opset_import: ["": 18]> Size (x) => (y) { s = Mul(x, x) y = Sqrt(s) }""",
        w=normal(4),
    )
    feed = {"x": f32([300, -2, 1, 0]), "flag": np.array(flag)}
    report, mixed = write(model, feed)
    assert len(report["keep_fp32"]) == 2
    floats = {each.data_type for each in mixed.graph.initializer} - {TensorProto.INT64}
    assert floats == {TensorProto.FLOAT16}
    for each in (True, False):
        assert_runs_elsewhere(model, mixed, {**feed, "flag": np.array(each)})


def test_a_branch_that_neither_ran_nor_can_be_inferred(write):
    model = parse(
        """g (float[4] x, bool flag) => (float[4] y) {
            y = If(flag) <
                then_branch = t () => (float[4] p) { p = Relu(x) },
                else_branch = e () => (float[4] q) {
                    g = com.microsoft.Gelu(x) s = Shape(g) r = Reshape(g, s) q = Add(r, x)
                }>
        }"""
    )
    _, mixed = write(model, {"x": normal(4), "flag": np.array(True)}, "--override", "op:Add=fp32")
    assert_runs_elsewhere(model, mixed, {"x": normal(4), "flag": np.array(False)})


def test_sequences_fixed_inputs_and_odd_outputs(write):
    model = parse(
        """g (float[1,4] x) => (float[2,8] y, float[1,4] x, float[2] s, seq(float[1,4]) both)
        <float[2] s = {1, 2}> {
            n = Neg(x)
            both = SequenceConstruct(x, n)
            joined = ConcatFromSequence <axis = 0> (both)
            y = Resize(joined, "", s)
        }"""
    )
    _, mixed = write(model, feed := {"x": normal(1, 4)})
    assert_runs_elsewhere(model, mixed, feed)


def test_a_large_weight_read_in_two_types_is_stored_once(write):
    model = parse(
        "g (float[1,99] x) => (float[1,99] y) { h = MatMul(x, w) [last] y = MatMul(h, w) }",
        w=normal(99, 99),
    )
    _, mixed = write(model, {"x": normal(1, 99)}, "--override", "node:last=fp32")
    assert len(mixed.graph.initializer) == 1


@pytest.mark.parametrize(("opset", "stored"), [(18, TensorProto.FLOAT), (22, TensorProto.BFLOAT16)])
def test_bfloat16_is_written_only_where_the_opset_allows_it(write, opset, stored):
    text = "g (float[1,1,9] x) => (float[1,1,7] y) { c = Conv(x, w) y = Relu(c) }"
    model = parse(text, opset=opset, w=f32([[[1, 2, 1]]]))
    _, mixed = write(model, {"x": np.abs(normal(1, 1, 9))}, "--to", "bf16")
    assert mixed.graph.initializer[0].data_type == stored
