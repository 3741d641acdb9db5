"""The optimisers after their first update, which is all that the node suite covers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import onnxstep
from tests.builders import f32, i64, run_op


def update(op, count, *values, **options):
    tensors = [np.array([value], float) for value in values]
    results = run_op(
        op, f32(0.5), i64(count), *tensors, domain="ai.onnx.preview.training", **options
    )
    return np.concatenate(results)


def test_adagrad_decays_its_rate():
    # The rate is 0.5 / (1 + 2 × 2) = 0.1, and the squares come to 16 + 3² = 25.
    results = update("Adagrad", 2, 1, 3, 16, outputs=2, decay_factor=2.0, epsilon=0.0)
    assert_allclose(results, [1 - 0.1 * 3 / 5, 25])


def test_adam_corrects_its_bias():
    # The mean is (2 + 4) / 2 = 3, and the squares 0.75 × 16 + 0.25 × 4² = 16.
    rate = 0.5 * np.sqrt(1 - 0.75**2) / (1 - 0.5**2)
    settings = {"alpha": 0.5, "beta": 0.75, "epsilon": 1.0, "norm_coefficient_post": 0.25}
    results = update("Adam", 2, 1, 4, 2, 16, outputs=3, **settings)
    assert_allclose(results, [0.75 * (1 - rate * 3 / (4 + 1)), 3, 16])


def test_momentum_scales_the_gradient():
    # The velocity is 0.5 × 2 + 0.25 × 8 = 3.
    settings = {"alpha": 0.5, "beta": 0.25, "norm_coefficient": 0.0, "mode": "nesterov"}
    results = update("Momentum", 1, 1, 8, 2, outputs=2, **settings)
    assert_allclose(results, [1 - 0.5 * (8 + 0.5 * 3), 3])


def test_inputs_must_come_in_whole_sets():
    with pytest.raises(onnxstep.Error, match="3 inputs for each tensor, but has 2"):
        update("Adagrad", 0, 1, 1, outputs=2)


def test_gradient_says_that_it_is_not_implemented():
    with pytest.raises(onnxstep.Error, match=r"'Gradient' .* is not implemented in onnxstep"):
        run_op("Gradient", f32(1), domain="ai.onnx.preview.training", xs=["x0"], y="x0")
