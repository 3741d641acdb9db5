"""Rounding is excused, however large it comes out. A small real fault is not."""

import numpy as np
import pytest

import onnxstep
from tests.builders import f32, i64, normal, one_node, parse, run_op
from tests.comparison.peers import Given


def verdict(model, inputs, **tensors):
    return onnxstep.compare(model, Given(**tensors), inputs).verdict


def verdict_on(op, *inputs, theirs, **attributes):
    return verdict(*one_node(op, *inputs, **attributes), y0=theirs)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
@pytest.mark.parametrize(
    ("dtype", "fine", "wrong"),
    [(np.float64, 1e-9, 1e-5), (np.float32, 2e-5, 5e-4), (np.float16, 1e-3, 3e-2)],
)
def test_tolerance_follows_type_and_scale(scale, dtype, fine, wrong):
    x = (normal(200) * (1 if dtype == np.float16 else scale)).astype(dtype)
    assert verdict_on("Add", x, x, theirs=2 * x * dtype(1 + fine)) == "match"
    assert verdict_on("Add", x, x, theirs=2 * x * dtype(1 + wrong)) == "mismatch"


def test_integers_are_exact():
    assert verdict_on("Neg", i64([10**9]), theirs=np.int32([-(10**9)])) == "match"
    assert verdict_on("Neg", i64([10**9]), theirs=i64([1 - 10**9])) == "mismatch"


def test_one_changed_weight_among_a_million_shows():
    x, w = normal(64, 1024), normal(1024, 1024, seed=1)
    changed = w.copy()
    changed[5, 7] += 0.05
    assert verdict_on("MatMul", x, w, theirs=x @ changed) == "mismatch"
    assert verdict_on("MatMul", x, w, theirs=f32(x.astype(np.float64) @ w)) == "match"


def test_a_wrong_epsilon_shows():
    x, gain = normal(8, 64) / 8, np.ones(64, np.float32)
    theirs = run_op("LayerNormalization", x, gain, epsilon=1e-12)
    assert verdict_on("LayerNormalization", x, gain, theirs=theirs, epsilon=1e-5) == "mismatch"


def test_a_huge_mask_hides_no_error():
    x, mask = normal(8, 8), f32([0] * 3 + [-3e38] * 5)
    assert verdict_on("Add", x, mask, theirs=x * f32(1.000001) + mask) == "match"
    assert verdict_on("Add", x, mask, theirs=x * f32(1.05) + mask) == "mismatch"


def test_cancellation_is_excused():
    half = normal(50, 200) * 1000
    x = np.concatenate([half, -half + normal(50, 200, seed=1) / 100], axis=1)
    naive = np.cumsum(x, axis=1)[:, -1:]
    model, inputs = one_node("ReduceSum", x, i64([1]))
    found = onnxstep.compare(model, Given(y0=naive), inputs)
    assert found.verdict == "match"
    assert found.by_name["y0"].local_db < 60
    assert verdict_on("ReduceSum", x, i64([1]), theirs=naive + 5) == "mismatch"


def test_a_large_phase_is_excused():
    model = parse("g (float[500] x) => (y) { p = Mul(x, k)  y = Sin(p) }", k=f32(31415.9))
    x = normal(500)
    exact = np.sin(x.astype(np.float64) * np.float32(31415.9))
    assert verdict(model, {"x": x}, y=f32(exact)) == "match"
    assert verdict(model, {"x": x}, y=f32(-exact)) == "mismatch"


def test_an_approximation_far_out_in_a_tail_is_excused():
    x = f32([-15, -16, -17])
    assert verdict_on("Sigmoid", x, theirs=f32([2.98e-7, 1.19e-7, 0])) == "match"
    assert verdict_on("Sigmoid", x, theirs=f32([1e-3, 0, 0])) == "mismatch"


def test_either_side_of_a_tie_may_be_picked_but_nothing_else():
    model = parse("g (float[3] x) => (y) { a = Exp(x)  y = ArgMax<keepdims=0>(a) }")
    inputs = {"x": f32([1, 1, 0])}
    assert verdict(model, inputs, y=i64(1)) == "match"
    assert verdict(model, inputs, y=i64(2)) == "mismatch"
    assert verdict(model, inputs, a=np.exp(inputs["x"]), y=i64(1)) == "match"
    assert verdict(model, inputs, a=np.exp(inputs["x"]), y=i64(2)) == "mismatch"


def test_a_threshold_may_decide_a_shape():
    model = parse(
        "g (float[3] x) => (y) { a=Sqrt(x)  b=Greater(a, two)  y=NonZero(b) }", two=f32(2)
    )
    assert verdict(model, {"x": f32([4, 9, 1])}, y=i64([[0, 1]])) == "match"
    assert verdict(model, {"x": f32([4, 9, 1])}, y=i64([[0, 1, 2]])) == "mismatch"


def test_quantisation_may_be_a_step_out_but_not_biased():
    inputs = normal(400), f32(0.03), np.int8(0)
    ours = run_op("QuantizeLinear", *inputs)
    rare = ours + (np.arange(400) == 7).astype(np.int8)
    floored = np.floor(inputs[0] / inputs[1]).clip(-128, 127).astype(np.int8)
    assert verdict_on("QuantizeLinear", *inputs, theirs=rare) == "match"
    assert verdict_on("QuantizeLinear", *inputs, theirs=rare + (rare - ours)) == "mismatch"
    assert verdict_on("QuantizeLinear", *inputs, theirs=floored) == "mismatch"


def test_given_tolerances_hold_every_element():
    model, inputs = one_node("Neg", f32([1, 100]))
    other = Given(y0=f32([-1.005, -100.5]))

    def with_(**tolerances):
        return onnxstep.compare(model, other, inputs, **tolerances).verdict

    assert [with_(), with_(rtol=0.01), with_(atol=0.6)] == ["mismatch", "match", "match"]
    assert with_(rtol=0, atol=0.1) == "mismatch"
    for bad in (-1, float("nan"), "0.1"):
        with pytest.raises(onnxstep.Error, match="rtol must be"):
            with_(rtol=bad)
