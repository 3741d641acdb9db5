"""Faults that onnxruntime 1.32 has only when it optimises, each in the middle of a larger model."""

import numpy as np
import onnxruntime
import pytest

import onnxstep
from tests.builders import f32, i64, normal, parse

# Each takes the 8×8 matrix `h` to `z`. The nodes that are named are those to blame.
FAULTS = {
    "GatherToSliceFusion extended": (
        "[p] r = Range(low, high, step)  [q] z = Gather(h, r)",
        {"step": i64(1)},
    ),
    "DivMulFusion basic": (
        """big = Mul(h, ten)  b = Cast<to=7>(big)  [p] t = Div(one, high)  [q] u = Mul(t, b)
        f = Cast<to=1>(u)  z = Add(f, h)""",
        {"one": i64(1), "ten": f32(10)},
    ),
    "LayerNormFusionL2 extended": (
        """[p] m = ReduceMean<axes=[-1]>(h)  [q] d = Sub(h, m)  [r] s = Pow(d, four)
        [s] v = ReduceMean<axes=[-1]>(s)  [t] e = Add(v, eps)  [u] r = Sqrt(e)  [v] n = Div(d, r)
        [w] g = Mul(n, gain)  [x] z = Add(g, bias)""",
        {"four": f32(4), "eps": f32(1e-5), "gain": normal(8), "bias": normal(8, seed=1)},
    ),
    "FuseReluClip basic": (
        "d = Cast<to=11>(h)  [p] r = Relu(d)  [q] c = Clip(r, lo, hi)  z = Cast<to=1>(c)",
        {"lo": np.float64(-2), "hi": np.float64(0.5)},
    ),
    "MatmulTransposeFusion extended": (
        "[p] t = Transpose<perm=[1,0]>(h)  [q] v = MatMul(t, vector)  z = Add(h, v)",
        {"vector": normal(8)},
    ),
    "DoubleQDQPairsRemover basic": (
        """[p] a = QuantizeLinear(h, coarse, zero)  [q] b = DequantizeLinear(a, coarse, zero)
        [r] c = QuantizeLinear(b, fine, zero)  [s] z = DequantizeLinear(c, fine, zero)""",
        {"coarse": f32(1), "fine": f32(1 / 32), "zero": np.uint8(128)},
    ),
}
INPUTS = {"x": normal(8, 8), "low": i64(-5), "high": i64(3)}


def planted(body, weights):
    text = f"""g (float[8,8] x, int64 low, int64 high) => (float[N,8] y) {{
        x1 = MatMul(x, w)  x2 = Add(x1, shift)  x3 = Relu(x2)  x4 = MatMul(x3, w)  h = Tanh(x4)
        {body}
        y1 = Sin(z)  y2 = MatMul(y1, w)  y3 = Add(y2, shift)  y = Sigmoid(y3) }}"""
    return parse(text, opset=14, w=normal(8, 8, seed=3) / 2, shift=normal(8, seed=4), **weights)


@pytest.mark.parametrize("key", FAULTS)
def test_the_nodes_the_level_and_the_cure_are_named(key):
    cure, level = key.split()
    model = planted(*FAULTS[key])
    [culprit] = onnxstep.compare(model, "onnxruntime", INPUTS).culprits
    assert list(culprit.nodes) == [node.name for node in model.graph.node if node.name]
    assert (culprit.level, culprit.optimizers) == (level, (cure,))
    cured = onnxruntime.InferenceSession(model.SerializeToString(), disabled_optimizers=[cure])
    [ours] = onnxstep.run(model, INPUTS).values()
    np.testing.assert_allclose(cured.run(None, INPUTS)[0], ours, atol=1e-5)


# As if every quantised product were wrong, as they are on some processors.
SKEWED = """
import onnx, onnxruntime
real = onnxruntime.InferenceSession

def skewed(path, options, *arguments, **keywords):
    options.optimized_model_filepath = options.optimized_model_filepath or f"{path}.optimised"
    session = real(path, options, *arguments, **keywords)
    nodes = onnx.load(options.optimized_model_filepath, "protobuf", False).graph.node
    if {"QLinearMatMul", "MatMulIntegerToFloat", "MatMulNBits"} & {each.op_type for each in nodes}:
        run = session.run
        session.run = lambda *given: [x // 2 for x in run(*given)]
    return session

onnxruntime.InferenceSession = skewed
"""


def test_a_fault_is_not_narrowed_into_another_fusion(tmp_path, monkeypatch):
    """Fewer of these nodes are wrong too, but as kernels that the whole model never runs."""
    (tmp_path / "sitecustomize.py").write_text(SKEWED)
    monkeypatch.syspath_prepend(tmp_path)
    text = """g (uint8[8,64] x) => (uint8[8,64] y) {
        [weights] v = DequantizeLinear(w, fine, none)  [values] h = DequantizeLinear(x, fine, mid)
        [product] p = MatMul(h, v)  [result] y = QuantizeLinear(p, coarse, mid) }"""
    scales = {"fine": f32(0.02), "coarse": f32(0.1), "none": np.int8(0), "mid": np.uint8(128)}
    model = parse(text, w=(normal(64, 64) * 15).astype(np.int8), **scales)
    found = onnxstep.compare(model, "onnxruntime", (normal(8, 64) * 30 + 128).astype(np.uint8))
    [culprit] = found.culprits
    assert culprit.nodes == ("weights", "values", "product", "result")
    assert "runs this as QLinearMatMul" in culprit.reason
    assert any("x64quantprecision" in note for note in found.notes)


def test_a_lower_level_is_clear_of_it():
    model = planted(*FAULTS["MatmulTransposeFusion extended"])
    assert onnxstep.compare(model, "onnxruntime:basic", INPUTS).verdict == "match"


# As if MatMulScaleFusion made the same mistake whenever MatmulTransposeFusion is gone.
STUBBORN = """
import onnxruntime
real = onnxruntime.InferenceSession

def stubborn(*arguments, disabled_optimizers, **options):
    names = set(disabled_optimizers)
    if "MatMulScaleFusion" not in names:
        names.discard("MatmulTransposeFusion")
    return real(*arguments, disabled_optimizers=names, **options)

onnxruntime.InferenceSession = stubborn
"""


def test_where_a_second_optimiser_steps_in_both_are_named(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(STUBBORN)
    monkeypatch.syspath_prepend(tmp_path)
    model = planted(*FAULTS["MatmulTransposeFusion extended"])
    [culprit] = onnxstep.compare(model, "onnxruntime", INPUTS).culprits
    assert set(culprit.optimizers) == {"MatmulTransposeFusion", "MatMulScaleFusion"}


def test_a_refusal_hides_no_other_fault():
    first, second = FAULTS["FuseReluClip basic"], FAULTS["MatmulTransposeFusion extended"]
    body = first[0].replace("z =", "k =") + " " + second[0].replace("(h", "(k").replace("] ", "2] ")
    found = onnxstep.compare(planted(body, first[1] | second[1]), "onnxruntime", INPUTS)
    cures = [each.optimizers for each in found.culprits]
    assert cures == [("FuseReluClip",), ("MatmulTransposeFusion",)]
