import math

import ml_dtypes
import numpy as np
import pytest

import onnxstep
from tests.builders import f32, i64, normal, parse, run_op
from tests.ops.expecting import (
    INT64_MAX,
    INT64_MIN,
    close,
    refused,
    same,
)

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


def extremes(dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return [n for n in (low, low + 1, -7, -2, -1, 0, 1, 2, 7, high - 1, high) if n >= low]


def wrapped(number, dtype):
    low = int(np.iinfo(dtype).min)
    return (number - low) % 2 ** np.iinfo(dtype).bits + low


@pytest.mark.parametrize("op, plain", [("Add", np.add), ("Div", np.divide), ("Less", np.less)])
@pytest.mark.parametrize(
    "left, right",
    [
        ((), ()),
        ((0, 3), (3,)),
        ((2, 1), (3,)),
        ((300, 1), (200,)),
        ((), (200, 300)),
        ((9000, 1), (0,)),
    ],
)
def test_small_and_large_inputs_broadcast_alike(op, plain, left, right):
    a, b = normal(*left), normal(*right, seed=1)
    same(run_op(op, a, b), plain(a, b))


def test_shapes_that_do_not_broadcast_are_named():
    with refused("the shapes 2×3 and 4 don't broadcast: axis -1 has sizes 3 and 4"):
        run_op("Mul", normal(2, 3), normal(4))


def test_a_broadcast_too_large_for_memory_is_refused():
    with refused("of memory"):
        run_op("Add", np.zeros((10**6, 1)), np.zeros(10**6))


def test_before_opset_7_axis_says_where_the_second_input_lines_up():
    a, b = f32([[1, 2], [3, 4]]), f32([10, 20])
    same(run_op("Add", a, b, opset=6, broadcast=1, axis=0), [[11, 12], [23, 24]])
    same(run_op("Add", a, b, opset=6, broadcast=1), [[11, 22], [13, 24]])


@pytest.mark.parametrize(
    "op", ["Sub", "Mul", "Div", "Pow", "Greater", "Less", "Equal", "And", "Or", "Xor"]
)
@pytest.mark.parametrize("opset", [1, 6])
def test_every_old_binary_operator_takes_an_axis(op, opset):
    a, b = np.ceil(abs(normal(3, 3, 3, 3))), np.ceil(abs(normal(3, 3, seed=1)))
    if op in ("And", "Or", "Xor"):
        a, b = a > 1, b > 1
    same(run_op(op, a, b, opset=opset, broadcast=1, axis=1), run_op(op, a, b[:, :, None]))


def test_old_broadcasting_must_be_asked_for_and_must_fit():
    with refused("unless broadcast=1"):
        run_op("Add", normal(2, 2), normal(2), opset=6)
    with refused("doesn't fit inside the first from axis 2"):
        run_op("Add", normal(2, 2), normal(2), opset=6, broadcast=1, axis=2)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_truncates_and_mod_follows_the_divisor(dtype):
    pairs = [(a, b) for a in extremes(dtype) for b in extremes(dtype) if b]
    quotients = [abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) for a, b in pairs]
    remainders = [a - q * b for (a, b), q in zip(pairs, quotients, strict=True)]
    left, right = np.array(pairs, dtype).T
    same(run_op("Div", left, right), [wrapped(q, dtype) for q in quotients], dtype)
    same(run_op("Mod", left, right), [a % b for a, b in pairs], dtype)
    same(run_op("Mod", left, right, fmod=1), remainders, dtype)


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_integer_division_by_zero_is_an_error(op):
    with refused("divides an integer by zero"):
        run_op(op, i64([4, 5]), i64([2, 0]))


def test_float_division_by_zero_is_a_result():
    same(run_op("Div", f32([1, -1, 0]), f32(0)), [np.inf, -np.inf, np.nan])


def test_an_integer_reciprocal_truncates_before_it_multiplies():
    text = "g (int64[2] a, int64[2] b) => (int64[2] y) { r = Div(one, a)  y = Mul(r, b) }"
    outputs = onnxstep.run(parse(text, one=i64(1)), {"a": i64([1, 2]), "b": i64([6, 6])})
    same(outputs["y"], [6, 0])


def test_integer_powers_are_exact():
    same(run_op("Pow", i64([3, -7, -2]), i64([39, 21, 63])), [3**39, -(7**21), INT64_MIN])
    same(run_op("Pow", i64([3, 10]), f32([39, 0.5])), i64([3**39, 3]))
    same(run_op("Pow", np.int32(-3), np.uint64(3)), np.int32(-27))


def test_a_negative_integer_power_truncates():
    same(run_op("Pow", i64([1, -1, -1, 2, -5]), i64([-3, -3, -4, -1, -1])), [1, -1, 1, 0, 0])
    with refused("0 to a negative power"):
        run_op("Pow", i64(0), i64(-1))


@pytest.mark.parametrize("exponent", [f32(2), f32([[3]]), f32([4]), i64(-1), np.float64(2.5)])
@pytest.mark.parametrize("size", [3, 20_000])
def test_a_float_power_keeps_the_type_of_its_base(exponent, size):
    x = abs(normal(size))
    y = run_op("Pow", x, exponent)
    assert y.dtype == np.float32
    close(y, x.astype(float) ** exponent)


def test_a_power_of_one_half_is_not_quite_a_square_root():
    y = run_op("Pow", f32([-np.inf, -0.0, 4]), f32(0.5))
    same(y, [np.inf, 0, 2])
    assert not np.signbit(y[1])


@pytest.mark.parametrize("repeats", [1, 5000])
def test_an_exponent_for_each_row_means_the_same_at_any_length(repeats):
    y = run_op("Pow", np.tile(f32([-np.inf, -0.0, 4]), (2, repeats)), f32([[0.5], [1]]))
    expected = np.tile(f32([[np.inf, 0, 2], [-np.inf, -0.0, 4]]), repeats)
    same(y, expected)
    same(np.signbit(y), np.signbit(expected))


def test_float16_is_rounded_between_nodes_but_not_inside_one():
    # float16 counts in twos from 2048, so 2048 + 1 rounds back to 2048.
    text = """g (float16 a, float16 b) => (float16 twice, float16 once) {
        t = Add(a, b)  twice = Add(t, b)  once = Sum(a, b, b) }"""
    outputs = onnxstep.run(parse(text), {"a": np.array(2048, "f2"), "b": np.array(1, "f2")})
    same(outputs["twice"], np.float16(2048))
    same(outputs["once"], np.float16(2050))


def test_variadic_operators_broadcast_and_keep_nan():
    inputs = f32([[1], [np.nan]]), f32([0, 5]), f32(2)
    for op, row in {"Sum": [3, 8], "Mean": [1, 8 / 3], "Max": [2, 5], "Min": [0, 1]}.items():
        same(run_op(op, *inputs), [row, [np.nan, np.nan]])
        same(run_op(op, f32(7)), 7)


def test_clip_takes_attributes_before_opset_11():
    x = f32([-3, 0.5, 3])
    same(run_op("Clip", x, opset=6, min=-1.0, max=2.0), [-1, 0.5, 2])
    same(run_op("Clip", x, opset=1, max=2.0), [-3, 0.5, 2])
    same(run_op("Clip", x, None, f32(2), opset=11), [-3, 0.5, 2])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_an_omitted_bound_of_clip_is_the_largest_finite_value(dtype):
    x = np.array([-np.inf, np.nan, np.inf], dtype)
    same(run_op("Clip", x, np.array(0, dtype)), [0, np.nan, ml_dtypes.finfo(dtype).max], dtype)


def test_clip_is_exact_for_integers_and_max_wins_over_min():
    same(run_op("Clip", i64([0, INT64_MAX]), i64(2**60 + 1)), [2**60 + 1, INT64_MAX])
    same(run_op("Clip", normal(100), f32(1), f32(-1)), [-1] * 100)


@pytest.mark.parametrize(
    "op", ["Acos", "Asinh", "Atanh", "Cos", "Exp", "Expm1", "Log1p", "Sqrt", "Tanh"]
)
def test_float64_keeps_its_precision(op):
    y = run_op(op, np.float64(0.3))
    assert y.dtype == np.float64
    close(y, getattr(math, op.lower())(0.3), rtol=1e-15)


def test_round_goes_to_the_even_neighbour():
    same(run_op("Round", f32([0.5, 1.5, 2.5, -4.5, np.inf])), [0, 2, 2, -4, np.inf])


def test_comparisons_are_exact_and_nan_equals_nothing():
    same(run_op("Equal", i64(2**53), i64(2**53 + 1)), np.False_)
    same(run_op("Equal", np.array(["a", "b"], object), np.array("b", object)), [False, True])
    for op in ("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"):
        same(run_op(op, f32(np.nan), f32([np.nan, 1])), np.array([False, False]))


def test_is_inf_can_look_for_one_sign():
    x = np.array([-np.inf, np.nan, np.inf], ml_dtypes.float8_e5m2)
    same(run_op("IsInf", x, detect_negative=0), np.array([False, False, True]))
    same(run_op("IsInf", x, detect_positive=0), np.array([True, False, False]))
    same(run_op("IsNaN", x), np.array([False, True, False]))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_shift_out_of_range_leaves_only_the_sign(dtype):
    width = np.iinfo(dtype).bits
    pairs = [(x, n) for x in extremes(dtype) for n in (*extremes(dtype), width - 1, width)]
    x, counts = np.array(pairs, dtype).T.copy()
    effective = [(x, n if 0 <= n < width else width) for x, n in pairs]
    same(run_op("BitShift", x, counts, direction="RIGHT"), [x >> n for x, n in effective])
    left = [wrapped(x << n, dtype) for x, n in effective]
    same(run_op("BitShift", x, counts, direction="LEFT"), left)


@pytest.mark.parametrize("dtype", [bool, "int8", "f2", "f4", "f8", "complex128", object])
@pytest.mark.parametrize("size", [3, 5000])
def test_where_picks_values_of_any_type(dtype, size):
    a, b = (normal(size) * 9).astype(dtype), np.array([[1], [0]]).astype(dtype)
    if dtype is object:
        a, b = a.astype(str).astype(object), b.astype(str).astype(object)
    condition = normal(2, size, seed=1) > 0
    same(run_op("Where", condition, a, b), np.where(condition, a, b))


def test_where_ignores_a_nan_that_it_does_not_pick():
    condition = normal(20_000) > 0
    same(
        run_op("Where", condition, f32(np.nan), f32(-np.inf)),
        np.where(condition, f32(np.nan), -np.inf),
    )


@pytest.mark.parametrize("op", ["Sqrt", "Sigmoid", "Softmax", "Exp", "GlobalAveragePool"])
def test_integers_are_refused_where_the_result_would_be_cut(op):
    with refused("must be of a float type, not int64"):
        run_op(op, i64([[[1, 2]]]))
