import math

import numpy as np
import pytest

from tests.builders import f32, normal, run_op
from tests.ops.expecting import (
    close,
    generators,
    matches_onnxruntime,
    random_shape,
    refused,
    same,
)

# The exponentials of these are 1, 3, 2 and 4.
LOGS = np.log(f32([[[1, 3], [2, 4]]]))


@pytest.mark.parametrize(
    "options, expected",
    [
        # Before opset 13, axis 1 and all after it form one row: 1 + 3 + 2 + 4 = 10.
        ({"opset": 1}, [[[1 / 10, 3 / 10], [2 / 10, 4 / 10]]]),
        ({"opset": 12, "axis": -2}, [[[1 / 10, 3 / 10], [2 / 10, 4 / 10]]]),
        # From 13, axis 1 stands alone: 1 + 2 = 3 and 3 + 4 = 7.
        ({"opset": 13, "axis": 1}, [[[1 / 3, 3 / 7], [2 / 3, 4 / 7]]]),
        # The default became the last axis: 1 + 3 = 4 and 2 + 4 = 6.
        ({"opset": 13}, [[[1 / 4, 3 / 4], [2 / 6, 4 / 6]]]),
    ],
)
def test_the_opset_decides_which_values_share_a_total(options, expected):
    close(run_op("Softmax", LOGS, **options), expected)
    close(run_op("LogSoftmax", LOGS, **options), np.log(expected))


def test_hardmax_follows_the_same_rule_and_marks_the_first_of_equals():
    same(run_op("Hardmax", LOGS, opset=11), [[[0, 0], [0, 1]]])
    same(run_op("Hardmax", LOGS, opset=13, axis=1), [[[0, 0], [1, 1]]])
    same(run_op("Hardmax", LOGS, opset=13), [[[0, 1], [0, 1]]])
    same(run_op("Hardmax", f32([1, 5, 5])), [0, 1, 0])


def test_large_and_masked_inputs():
    x = f32([[1e4, 1e4, -np.inf], [-np.inf, -np.inf, -np.inf]])
    same(run_op("Softmax", x), [[0.5, 0.5, 0], [np.nan] * 3])
    close(run_op("LogSoftmax", x), [[-math.log(2), -math.log(2), -np.inf], [np.nan] * 3])


def test_a_near_certainty_keeps_its_tiny_logarithm():
    # -log(1 + e**-30) is -e**-30, though 1 + e**-30 is 1 in float32.
    close(run_op("LogSoftmax", f32([0, -30])), [-math.exp(-30), -30])


def test_a_long_leading_axis_still_sums_to_one():
    x = np.full((500_000, 2), -2.3, "f4")
    x[0] = 0
    close(run_op("Softmax", x, axis=0).astype(float).sum(0), [1, 1])


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [7, 11, 13])
def test_any_axis_agrees_with_onnxruntime(op, opset):
    for rng in generators(8):
        x = normal(*random_shape(rng))
        axis = int(rng.integers(-x.ndim if opset >= 11 else 0, x.ndim))
        matches_onnxruntime(op, x, opset=opset, axis=axis)
    same(run_op(op, normal(2, 0), opset=opset), normal(2, 0))
    with refused("axis 2 is out of range for a tensor of rank 2"):
        run_op(op, normal(2, 2), opset=opset, axis=2)


@pytest.mark.parametrize("shape", [(3, 1500, 17), (9000, 1), (2, 130, 600), (1, 70_000)])
def test_softmax_of_many_rows_matches_float64(shape):
    x = np.random.default_rng(0).normal(0, 8, shape).astype(np.float32)
    x[..., 1::3] = -np.inf
    terms = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    expected = terms / terms.sum(-1, keepdims=True)
    np.testing.assert_allclose(run_op("Softmax", x), expected, rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize("width", [40, 300, 3000])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_many_rows_far_from_zero_and_near_it(width, dtype):
    offsets = np.resize([0, -6, -15, -95, -1e4, 60, 85, 89, 700, 1e4], (250, 1))
    x = (normal(250, width) * 3 + offsets).astype(dtype)
    x[:, 1] = -np.inf
    exact = np.exp(np.float64(x) - x.max(1, keepdims=True))
    close(run_op("Softmax", x), exact / exact.sum(1, keepdims=True), rtol=3e-6)


def test_a_row_is_not_touched_by_its_neighbours():
    x = normal(300, 100)
    odd = x.copy()
    odd[0], odd[1, 0], odd[2, 0], odd[3] = -np.inf, np.inf, np.nan, -3e38
    y = run_op("Softmax", odd)
    same(y[4:], run_op("Softmax", x)[4:])
    assert np.isnan(y[:3]).all()
    close(y[3], np.full(100, 0.01))
