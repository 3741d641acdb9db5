import math

import numpy as np
import pytest

from tests.builders import f32, i64, normal, run_op
from tests.ops.expecting import (
    INT64_MAX,
    INT64_MIN,
    close,
    refused,
    same,
)


def logistic(x):
    return 1 / (1 + math.exp(-x))


def softplus(x):
    return math.log1p(math.exp(x))


def gelu_tanh(x):
    return x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


DEFINITIONS = [
    ("Relu", {}, lambda x: max(x, 0)),
    ("LeakyRelu", {"alpha": 0.25}, lambda x: x if x >= 0 else x / 4),
    ("LeakyRelu", {"alpha": -2.0}, lambda x: x if x >= 0 else -2 * x),
    ("ThresholdedRelu", {"alpha": 0.5}, lambda x: x if x > 0.5 else 0),
    (
        "Shrink",
        {"bias": 0.25, "lambd": 1.0},
        lambda x: x - math.copysign(0.25, x) if abs(x) > 1 else 0,
    ),
    ("Elu", {"alpha": 2.0}, lambda x: x if x >= 0 else 2 * math.expm1(x)),
    ("Selu", {"alpha": 2.0, "gamma": 3.0}, lambda x: 3 * x if x > 0 else 6 * math.expm1(x)),
    ("Celu", {"alpha": 2.0}, lambda x: max(0, x) + min(0, 2 * math.expm1(x / 2))),
    ("Sigmoid", {}, logistic),
    ("Swish", {"alpha": 0.5}, lambda x: x * logistic(x / 2)),
    ("HardSigmoid", {"alpha": 0.25, "beta": 0.5}, lambda x: max(0, min(1, x / 4 + 0.5))),
    ("HardSwish", {}, lambda x: x * max(0, min(1, x / 6 + 0.5))),
    ("Softplus", {}, softplus),
    ("Softsign", {}, lambda x: x / (1 + abs(x))),
    ("Mish", {}, lambda x: x * math.tanh(softplus(x))),
    ("Erf", {}, math.erf),
    ("Gelu", {}, lambda x: x / 2 * math.erfc(-x / math.sqrt(2))),
    ("Gelu", {"approximate": "tanh"}, gelu_tanh),
]


@pytest.mark.parametrize("op, attributes, definition", DEFINITIONS)
@pytest.mark.parametrize("dtype, rtol, atol", [("f4", 1e-6, 4e-7), ("f8", 1e-14, 1e-15)])
def test_each_follows_its_definition(op, attributes, definition, dtype, rtol, atol):
    x = np.concatenate([np.linspace(-9, 9, 40_001), [-200, -30, 30, 200]]).astype(dtype)
    y = run_op(op, x, **attributes)
    assert y.dtype == dtype
    close(y, [definition(each) for each in x.tolist()], rtol, atol)


@pytest.mark.parametrize("op, attributes, definition", DEFINITIONS)
def test_each_takes_scalars_empty_tensors_and_nan(op, attributes, definition):
    close(run_op(op, f32(-1.5), **attributes), definition(-1.5), atol=2e-7)
    same(run_op(op, normal(2, 0), **attributes), normal(2, 0))
    # A NaN fails the comparisons that define these two, so they give their "otherwise".
    same(
        run_op(op, f32([np.nan]), **attributes),
        [0 if op in ("Shrink", "ThresholdedRelu") else np.nan],
    )


@pytest.mark.parametrize("op", ["Relu", "LeakyRelu", "Elu", "Softplus", "Mish", "Swish", "Gelu"])
def test_a_huge_input_passes_through(op):
    same(run_op(op, f32([1e30, np.inf])), [1e30, np.inf])


def test_saturating_functions_reach_their_limits_exactly():
    x = f32([-np.inf, -1e30, 1e30, np.inf])
    same(run_op("Erf", x), [-1, -1, 1, 1])
    same(run_op("Sigmoid", x), [0, 0, 1, 1])
    assert abs(run_op("Erf", np.linspace(-5, 5, 100_000, dtype="f4"))).max() == 1


def test_small_results_keep_their_relative_accuracy():
    close(run_op("Erf", f32(1e-20)), 2e-20 / math.sqrt(math.pi))
    close(run_op("Elu", f32(-1e-10)), -1e-10)
    close(run_op("Sigmoid", f32(-60)), math.exp(-60))
    close(run_op("Softplus", f32(-60)), math.exp(-60))
    close(run_op("Gelu", np.float64(-10)), -5 * math.erfc(10 / math.sqrt(2)), rtol=1e-13)


def test_gelu_of_a_negative_input_is_never_positive():
    assert run_op("Gelu", -np.geomspace(1e-3, 1e38, 10_000).astype("f4")).max() <= 0


def test_integers_stay_exact():
    x = i64([INT64_MIN + 1, INT64_MAX])
    same(run_op("Relu", x), i64([0, INT64_MAX]))
    same(run_op("PRelu", x, i64(-1)), i64([INT64_MAX, INT64_MAX]))
    same(run_op("Shrink", x, bias=1.0), i64([INT64_MIN + 2, INT64_MAX - 1]))


def test_prelu_has_a_slope_for_each_channel_before_opset_7():
    x, slope = -np.ones((1, 2, 2), "f4"), f32([2, 3])
    same(run_op("PRelu", x, slope, opset=6), [[[-2, -2], [-3, -3]]])
    same(run_op("PRelu", x, slope, opset=7), [[[-2, -3], [-2, -3]]])
    with refused("its slope of shape 3 doesn't broadcast to 1×2×2"):
        run_op("PRelu", x, f32([1, 2, 3]))


def test_selu_had_rounder_defaults_at_opset_1():
    close(run_op("Selu", f32(1), opset=1), 1.0507, rtol=1e-7)
    close(run_op("Selu", f32(1), opset=6), 1.05070102, rtol=1e-7)


@pytest.mark.parametrize(
    "op, gate, attributes",
    [("SwiGLU", "Swish", {"alpha": 2.0}), ("GeGLU", "Gelu", {"approximate": "tanh"})],
)
def test_a_gated_unit_multiplies_and_does_not_broadcast(op, gate, attributes):
    a, b = normal(2, 3), normal(2, 3, seed=1)
    same(run_op(op, a, b, **attributes), run_op(gate, a, **attributes) * b)
    with refused("must have one shape"):
        run_op(op, a, b[0])


def test_an_unknown_approximation_is_an_error():
    with refused("approximate='sigmoid' is not supported"):
        run_op("Gelu", f32(1), approximate="sigmoid")
