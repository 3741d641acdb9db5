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
    generators,
    random_axes,
    random_shape,
    refused,
    same,
)

DEFINITIONS = {
    "ReduceSum": math.fsum,
    "ReduceMean": lambda values: math.fsum(values) / len(values),
    "ReduceProd": math.prod,
    "ReduceMax": max,
    "ReduceMin": min,
    "ReduceL1": lambda values: math.fsum(map(abs, values)),
    "ReduceL2": lambda values: math.hypot(*values),
    "ReduceSumSquare": lambda values: math.fsum(each**2 for each in values),
    "ReduceLogSum": lambda values: math.log(math.fsum(values)),
    "ReduceLogSumExp": lambda values: math.log(math.fsum(map(math.exp, values))),
}


def plainly(op, x, axes, keepdims):
    axes = {axis % x.ndim for axis in axes}
    groups = {}
    for place in np.ndindex(x.shape):
        key = tuple(i for axis, i in enumerate(place) if axis not in axes)
        groups.setdefault(key, []).append(float(x[place]))
    shape = [
        1 if a in axes else size for a, size in enumerate(x.shape) if keepdims or a not in axes
    ]
    return np.reshape([DEFINITIONS[op](values) for values in groups.values()], shape)


@pytest.mark.parametrize("op", DEFINITIONS)
def test_any_axes_as_an_input_or_as_an_attribute(op):
    for rng in generators(20):
        dtype, tolerance = [("f4", 4e-6), ("f8", 1e-13)][rng.integers(2)]
        x = rng.uniform(0.5, 1.5, random_shape(rng)).astype(dtype)
        x *= 1 if op == "ReduceLogSum" else rng.choice([-1, 1], x.shape)
        axes, keepdims = random_axes(rng, x.ndim), int(rng.integers(2))
        y = run_op(op, x, axes, keepdims=keepdims)
        assert y.dtype == dtype
        close(y, plainly(op, x, axes, keepdims), tolerance, tolerance)
        same(run_op(op, x, opset=11, axes=axes.tolist(), keepdims=keepdims), y)


@pytest.mark.parametrize("op", DEFINITIONS)
def test_no_axes_means_all_unless_noop_and_then_the_other_steps_remain(op):
    x = f32([[2, 3]])
    close(run_op(op, x, opset=1), [[DEFINITIONS[op]([2, 3])]])
    close(run_op(op, x, i64([]), keepdims=0), DEFINITIONS[op]([2, 3]))
    alone = [[DEFINITIONS[op]([2]), DEFINITIONS[op]([3])]]  # so ReduceSumSquare gives 4 and 9
    close(run_op(op, x, noop_with_empty_axes=1), alone)
    close(run_op(op, f32(3)), DEFINITIONS[op]([3]))


@pytest.mark.parametrize(
    "op, dtype, identity",
    [
        ("ReduceSum", "f4", 0),
        ("ReduceL2", "f4", 0),
        ("ReduceProd", "f4", 1),
        ("ReduceMax", "f2", -np.inf),
        ("ReduceMin", "f8", np.inf),
        ("ReduceLogSumExp", "f4", -np.inf),
        ("ReduceMean", "f4", np.nan),
        ("ReduceMax", "int64", INT64_MIN),
        ("ReduceMin", "uint64", 2**64 - 1),
        ("ReduceMax", bool, False),
        ("ReduceMin", bool, True),
    ],
)
def test_an_empty_axis_gives_the_identity(op, dtype, identity):
    same(run_op(op, np.zeros((2, 0), dtype), i64([1]), keepdims=0), [identity] * 2, dtype)


@pytest.mark.parametrize("op", DEFINITIONS)
def test_nan_spreads(op):
    same(run_op(op, f32([1, np.nan, 2])), [np.nan])


def test_log_sum_exp_neither_overflows_nor_loses_an_infinity():
    x = f32([[1000, 1000], [np.inf, 1], [-np.inf, -np.inf], [-np.inf, 3]])
    close(
        run_op("ReduceLogSumExp", x, i64([1]), keepdims=0), [1000 + math.log(2), np.inf, -np.inf, 3]
    )


@pytest.mark.parametrize("perm, axis", [("0, 1", 0), ("1, 0", 1)])
def test_a_long_sum_is_accurate_in_any_layout(perm, axis):
    # Added one at a time in float32, a million tenths come to 100958.
    text = f"""g (float[N, 2] x) => (float[2] y) {{
        t = Transpose<perm = [{perm}]>(x)  y = ReduceSum<keepdims = 0>(t, axes) }}"""
    outputs = onnxstep.run(parse(text, axes=[axis]), {"x": np.full((10**6, 2), 0.1, "f4")})
    close(outputs["y"], [1e5, 1e5])


def test_narrow_floats_are_summed_in_float32():
    same(run_op("ReduceSum", np.ones(4096, ml_dtypes.bfloat16)), [4096], ml_dtypes.bfloat16)
    same(run_op("ReduceMean", np.full(4, 60000, "f2")), [60000], "f2")


def test_integer_reductions_are_exact():
    same(run_op("ReduceSum", i64([2**62, 1])), [2**62 + 1])
    same(run_op("ReduceProd", i64([3**20, 3**19])), [3**39])
    same(run_op("ReduceL2", np.int32([30000, 40000])), np.int32([50000]))


def test_an_integer_mean_truncates_and_does_not_overflow():
    x = i64([[-7, 0], [7, 0], [-3, -1], [INT64_MAX, INT64_MAX - 2], [INT64_MIN, INT64_MIN]])
    same(run_op("ReduceMean", x, i64([1]), keepdims=0), [-3, 3, -2, INT64_MAX - 1, INT64_MIN])
    same(run_op("ReduceMean", np.uint64([2**64 - 1, 2**64 - 2])), np.uint64([2**64 - 2]))


def test_arg_max_takes_the_first_of_equals_unless_told_otherwise():
    x = f32([[5, 1, 5, 1]])
    same(run_op("ArgMax", x, axis=-1), i64([[0]]))
    same(run_op("ArgMax", x, axis=1, select_last_index=1, keepdims=0), i64([2]))
    same(run_op("ArgMin", x[0], select_last_index=1, keepdims=0), i64(3))
    same(run_op("ArgMin", x, opset=1), i64([[0, 0, 0, 0]]))
    with refused("axis 1 is empty"):
        run_op("ArgMax", normal(2, 0), axis=1)


@pytest.mark.parametrize(
    "exclusive, reverse, sums, products",
    [
        (0, 0, [2, 2 + 3, 2 + 3 + 4], [2, 2 * 3, 2 * 3 * 4]),
        (1, 0, [0, 2, 2 + 3], [1, 2, 2 * 3]),
        (0, 1, [2 + 3 + 4, 3 + 4, 4], [2 * 3 * 4, 3 * 4, 4]),
        (1, 1, [3 + 4, 4, 0], [3 * 4, 4, 1]),
    ],
)
@pytest.mark.parametrize("dtype", ["f2", "f4", "int32"])
def test_running_totals_in_all_four_modes(exclusive, reverse, sums, products, dtype):
    row, modes = np.array([[2, 3, 4]], dtype), {"exclusive": exclusive, "reverse": reverse}
    same(run_op("CumSum", row, i64(-1), **modes), [sums], dtype)
    same(run_op("CumSum", row.T, np.int32(-2), **modes).T, [sums], dtype)
    same(run_op("CumProd", row, i64(-1), **modes), [products], dtype)
    same(run_op("CumSum", row[:, :0], i64(1), **modes), [[]], dtype)


def test_an_exclusive_sum_never_sees_its_own_element():
    same(run_op("CumSum", f32([1, np.inf, 1]), i64(0), exclusive=1), [0, 1, np.inf])


def test_a_long_running_sum_does_not_drift():
    close(run_op("CumSum", np.full(10**6, 0.1, "f4"), i64(0))[-1], 1e5)


def test_log_cum_sum_exp_is_stable():
    x = f32([-np.inf, -1000, 1000, 1000, np.inf, np.inf, np.nan, 0])
    expected = [-np.inf, -1000, 1000, 1000 + math.log(2), np.inf, np.inf, np.nan, np.nan]
    close(run_op("LogCumSumExp", x), expected)
