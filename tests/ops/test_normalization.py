"""Normalisation, with the arithmetic shown."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onnxstep
from tests.builders import f32, normal, one_node, run_op

# One channel, whose batch mean is 4 and whose batch variance is (9 + 1 + 1 + 9) / 4 = 5.
BATCH = f32([[[[1, 3]]], [[[5, 7]]]])
SCALE, BIAS, MEAN, VARIANCE = f32([2]), f32([10]), f32([1]), f32([12])
BY_STORED = (BATCH - 1) / np.sqrt(12 + 4) * 2 + 10  # 10, 11, 12, 13
BY_BATCH = (BATCH - 4) / np.sqrt(5 + 4) * 2 + 10
RUNNING_MEAN, RUNNING_VARIANCE = 1 * 0.75 + 4 * 0.25, 12 * 0.75 + 5 * 0.25


def batch_norm(**options):
    inputs = BATCH, SCALE, BIAS, MEAN, VARIANCE
    return one_node("BatchNormalization", *inputs, epsilon=4.0, momentum=0.75, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"opset": 1, "is_test": 1, "consumed_inputs": [0, 0, 0, 1, 1]},
        {"opset": 6, "is_test": 1},
        {"opset": 7},
        {"opset": 9},
        {"opset": 14},
        {"opset": 15},
    ],
)
def test_momentum_alone_never_turns_on_training(options):
    assert_array_equal(onnxstep.run(*batch_norm(**options))["y0"], BY_STORED)


@pytest.mark.parametrize(
    "options",
    [
        {"opset": 1, "outputs": 5, "consumed_inputs": [0, 0, 0, 1, 1]},
        {"opset": 6, "outputs": 5, "is_test": 0},
        {"opset": 7, "outputs": 5},
        {"opset": 9, "outputs": 5},
        {"opset": 14, "outputs": 3, "training_mode": 1},
        {"opset": 15, "outputs": 3, "training_mode": 1},
    ],
)
def test_training_normalises_by_the_batch_and_blends_the_running_statistics(options):
    y, *statistics = onnxstep.run(*batch_norm(**options)).values()
    assert_allclose(y, BY_BATCH, rtol=1e-6)
    expected = f32([[RUNNING_MEAN], [RUNNING_VARIANCE], [4], [5]])[: options["outputs"] - 1]
    assert_array_equal(np.stack(statistics), expected, strict=True)


@pytest.mark.parametrize("opset", [9, 15])
def test_omitted_outputs_do_not_turn_on_training(opset):
    model, feed = batch_norm(opset=opset)
    model.graph.node[0].output.extend(["", ""])
    assert_array_equal(onnxstep.run(model, feed)["y0"], BY_STORED)


def test_running_statistics_need_training_mode():
    with pytest.raises(onnxstep.Error, match="need training_mode=1"):
        onnxstep.run(*batch_norm(opset=15, outputs=3))


def test_spatial_0_has_statistics_for_each_activation():
    scale, bias, mean, variance = f32([[[[1, 2]]], [[[0, 10]]], [[[1, 3]]], [[[4, 16]]]])
    options = {"opset": 7, "spatial": 0, "epsilon": 0.0}
    y = run_op("BatchNormalization", BATCH, scale, bias, mean, variance, **options)
    assert_array_equal(y.reshape(2, 2), [[0, 10], [(5 - 1) / 2, (7 - 3) / 4 * 2 + 10]])
    outputs = run_op("BatchNormalization", BATCH, scale, bias, mean, variance, outputs=5, **options)
    assert_array_equal(outputs[3], [[[(1 + 5) / 2, (3 + 7) / 2]]])


def test_batch_norm_takes_one_axis_and_mixed_types():
    x = np.array([1, 3], np.float16)
    y = run_op(
        "BatchNormalization", x, SCALE, BIAS, np.ones(1), np.full(1, 12.0), epsilon=4.0, opset=15
    )
    assert_array_equal(y, np.array([10, 11], np.float16), strict=True)


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("SimplifiedLayerNormalization", {"opset": 14}),
        ("SimplifiedLayerNormalization", {"domain": "com.microsoft"}),
        ("RMSNormalization", {}),
    ],
)
def test_rms_normalisation_subtracts_no_mean(op, options):
    # The mean square is (1 + 4 + 9 + 16) / 4 = 7.5, so each x · scale is divided by √7.50001.
    y = run_op(op, f32([1, 2, 3, 4]), f32([0.5, 1.5, 2, 0.25]), **options)
    assert_allclose(y, [0.182574, 1.095444, 2.190889, 0.365148], atol=1e-6)


@pytest.mark.parametrize("opset", [11, 17])
def test_float16_layer_norm_takes_its_statistics_in_float32(opset):
    x, scale = np.array([[-900, 1100]], np.float16), np.array([2, 3], np.float16)  # variance 10⁶
    y, mean, inverse = run_op("LayerNormalization", x, scale, opset=opset, outputs=3)
    assert_array_equal(y, np.array([[-2, 3]], np.float16), strict=True)
    assert_array_equal(mean, f32([[100]]), strict=True)
    assert_allclose(inverse, f32([[0.001]]), rtol=1e-6, strict=True)


def standardised(x, axes, epsilon=0.25):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def test_float64_stays_float64():
    x = np.random.default_rng(0).normal(size=(2, 3, 4))
    y = run_op("LayerNormalization", x, x[0], x[1, 0], axis=1, epsilon=0.25)
    assert_allclose(y, standardised(x, (1, 2)) * x[0] + x[1, 0], atol=1e-14, rtol=0, strict=True)


def test_long_rows_far_from_zero_stay_accurate():
    x = normal(1, 2, 1_000_003) + 1000
    y = run_op("InstanceNormalization", x, f32([1, 1]), f32([0, 0]), epsilon=0.25)
    assert_allclose(y, standardised(x, 2), atol=1e-4)


def test_group_norm_scales_groups_at_18_and_channels_from_21():
    x, options = normal(2, 4, 3), {"num_groups": 2, "epsilon": 0.25}
    expected = standardised(x.reshape(2, 2, 6), 2).reshape(x.shape) * [[1], [1], [5], [5]]
    old = run_op("GroupNormalization", x, f32([1, 5]), f32([0, 0]), opset=18, **options)
    new = run_op("GroupNormalization", x, f32([1, 1, 5, 5]), f32([0] * 4), opset=21, **options)
    assert_allclose([old, new], [expected, expected], atol=1e-5)
    with pytest.raises(onnxstep.Error, match="its scale has 2 values, but there are 4 channels"):
        run_op("GroupNormalization", x, f32([1, 5]), f32([0, 0]), opset=21, **options)


def test_mean_variance_adds_epsilon_after_the_root():
    x = normal(2, 3, 4)
    y = run_op("MeanVarianceNormalization", x, axes=[-1, 0], epsilon=0.5, opset=29)
    expected = (x - x.mean((0, 2), keepdims=True)) / (x.std((0, 2), keepdims=True) + 0.5)
    assert_allclose(y, expected, atol=1e-6)


def test_lp_normalisation_leaves_zeros_alone():
    x = f32([[3, -4], [0, 0]])
    assert_array_equal(run_op("LpNormalization", x), f32([[0.6, -0.8], [0, 0]]))
    assert_array_equal(run_op("LpNormalization", x, p=1), f32([[3 / 7, -4 / 7], [0, 0]]))


def test_lrn_of_even_size_looks_further_ahead_than_back():
    y = run_op("LRN", f32([[[1], [2], [3]]]), size=2, alpha=2.0, beta=1.0, bias=1.0)
    assert_allclose(y.ravel(), [1 / (1 + 1 + 4), 2 / (1 + 4 + 9), 3 / (1 + 9)], rtol=1e-6)


@pytest.mark.parametrize("shape", [(0, 2, 2), (3, 2, 0)])
def test_empty_tensors(shape):
    x, two = normal(*shape), f32([1, 1])
    assert run_op("LayerNormalization", x, f32([1])).shape == shape
    assert run_op("RMSNormalization", x, f32([1])).shape == shape
    assert run_op("InstanceNormalization", x, two, two).shape == shape
    assert run_op("BatchNormalization", x, two, two, two, two).shape == shape


def test_a_scale_of_the_wrong_size_is_named():
    with pytest.raises(onnxstep.Error, match="its scale has shape 3, which doesn't fit"):
        run_op("LayerNormalization", normal(2, 4), normal(3))


def test_integers_are_refused_and_not_truncated():
    with pytest.raises(onnxstep.Error, match="its input must be of a float type, not int64"):
        run_op("LayerNormalization", np.array([1, 2, 4]), np.array([1, 1, 1]))


@pytest.mark.parametrize("width", [768, 5000])
def test_a_constant_row_normalises_to_zero(width):
    x = np.linspace(0.1, 250, 50, dtype=np.float32).repeat(width).reshape(1, 50, width)
    ones, zeros = np.ones(50, np.float32), np.zeros(50, np.float32)
    y, mean = run_op("LayerNormalization", x, np.ones(width, np.float32), epsilon=1e-12, outputs=2)
    assert not y.any()
    assert_array_equal(mean, x[..., :1])
    assert not run_op("InstanceNormalization", x, ones, zeros).any()
    assert not run_op("GroupNormalization", x, ones, zeros, num_groups=50).any()
    assert not run_op("MeanVarianceNormalization", x, axes=[2]).any()
    assert not run_op("BatchNormalization", x, ones, zeros, zeros, ones, training_mode=1).any()


def test_a_row_far_from_zero_is_as_accurate_as_its_neighbours():
    x = normal(3, 768) + f32([[0], [3000], [-1e5]])
    exact = x - x.mean(1, np.float64, keepdims=True)
    y = run_op("LayerNormalization", x, np.ones(768, np.float32), epsilon=0.0)
    assert_allclose(y, exact / exact.std(1, keepdims=True), atol=2e-6)
