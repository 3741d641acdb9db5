"""Random operators and Dropout."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto

import onnxstep
from tests.builders import f32, i64, normal, one_node, run_op

MANY = 20_000


def test_distributions_have_their_moments():
    uniform = run_op("RandomUniform", shape=[MANY], low=2.0, high=6.0)
    assert uniform.dtype == np.float32
    assert_allclose([uniform.min(), uniform.mean(), uniform.max()], [2, 4, 6], atol=0.05)
    gauss = run_op("RandomNormalLike", np.zeros(MANY), mean=1.0, scale=3.0)
    assert gauss.dtype == np.float64
    assert_allclose([gauss.mean(), gauss.std()], [1, 3], atol=0.1)


@pytest.mark.parametrize("op", ["RandomUniformLike", "RandomNormalLike", "Bernoulli"])
def test_the_type_is_the_inputs_unless_it_is_given(op):
    x = np.zeros((), ml_dtypes.bfloat16)
    assert (run_op(op, x).dtype, run_op(op, x).shape) == (x.dtype, ())
    assert run_op(op, x, dtype=TensorProto.FLOAT).dtype == np.float32


def test_draws_follow_the_runs_seed_unless_the_node_has_one():
    def draw(run_seed, **attributes):
        model, _ = one_node("RandomNormal", shape=[4], **attributes)
        return onnxstep.run(model, {}, seed=run_seed)["y0"].tolist()

    assert draw(1) == draw(1) != draw(2)
    assert draw(1, seed=7.0) == draw(2, seed=7.0) != draw(1, seed=8.0)


def test_bernoulli_gives_one_with_the_probability():
    y = run_op("Bernoulli", np.tile(f32([0, 0.2, 1]), (MANY, 1)), dtype=TensorProto.BOOL)
    assert y.dtype == bool
    assert not y[:, 0].any() and y[:, 2].all()
    assert y[:, 1].mean() == pytest.approx(0.2, abs=0.01)


def test_multinomial_takes_unnormalised_logarithms():
    logits = f32([[500, 500 + np.log(3), -np.inf], [-np.inf, -np.inf, 0]])
    y = run_op("Multinomial", logits, sample_size=MANY)
    assert (y.dtype, y.shape) == (np.int32, (2, MANY))
    assert_allclose(np.bincount(y[0]) / MANY, [0.25, 0.75], atol=0.01)
    assert (y[1] == 2).all()


@pytest.mark.parametrize(
    ("opset", "attributes", "mask_type"),
    [
        (1, {"is_test": 1, "consumed_inputs": [0]}, np.float32),
        (6, {"is_test": 1}, np.float32),
        (7, {"ratio": 0.9}, np.float32),
        (10, {"ratio": 0.9}, bool),
        (12, {}, bool),
        (22, {}, bool),
    ],
)
def test_dropout_keeps_everything_in_inference(opset, attributes, mask_type):
    y, mask = run_op("Dropout", normal(2, 3), opset=opset, outputs=2, **attributes)
    assert_array_equal(y, normal(2, 3))
    assert_array_equal(mask, np.ones((2, 3), mask_type), strict=True)


def test_dropout_scales_what_it_keeps_in_training():
    x = normal(MANY)
    old = run_op("Dropout", x, opset=6, outputs=2, ratio=0.75)
    new = run_op("Dropout", x, f32(0.75), np.array(True), outputs=2)
    for y, mask in (old, new):
        assert_array_equal(y, 4 * x * mask)
        assert mask.mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("RandomUniformLike", [i64([1])], {}, "makes floats, not int64"),
        ("RandomNormal", [], {"shape": [10**8, 10**8]}, "of memory"),
        ("Bernoulli", [f32([0.5, 1.5])], {}, "one is 1.5"),
        ("Multinomial", [f32([[np.nan, 0]])], {}, "has NaN"),
        ("Dropout", [f32([1]), f32(1), np.array(True)], {}, "below 1, but is 1"),
    ],
)
def test_refusals(op, inputs, attributes, message):
    with pytest.raises(onnxstep.Error, match=message):
        run_op(op, *inputs, **attributes)
