"""Pooling, against a plain definition and onnxruntime."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onnxstep
from tests.builders import f32, i64, normal, one_node, run_onnxruntime, run_op


def random_case(seed):
    rng = np.random.default_rng(seed)
    rank = rng.integers(1, 4)
    kernel, dilations = rng.integers(1, 20 if rank == 1 else 4, rank), rng.integers(1, 3, rank)
    sizes = (kernel - 1) * dilations + rng.integers(2, 6, rank)
    attributes = {
        "kernel_shape": kernel.tolist(),
        "strides": rng.integers(1, 4, rank).tolist(),
        "dilations": dilations.tolist(),
        "pads": rng.integers(0, np.tile((kernel + 1) // 2, 2)).tolist(),
        "ceil_mode": int(rng.integers(2)),
    }
    return normal(2, 2, *sizes, seed=seed), attributes


def plain_windows(size, kernel, stride, dilation, before, after, ceil_mode):
    """List the elements of each window along one axis."""
    last = size + after - (kernel - 1) * dilation - 1 + (stride - 1 if ceil_mode else 0)
    starts = range(-before, min(last, size - 1) + 1, stride)
    windows = [range(start, start + kernel * dilation, dilation) for start in starts]
    return [[i for i in window if 0 <= i < size] for window in windows]


def plain_pool(reduce, x, kernel_shape, strides, dilations, pads, ceil_mode):
    rank = x.ndim - 2
    settings = zip(x.shape[2:], kernel_shape, strides, dilations, pads, pads[rank:], strict=False)
    axes = [plain_windows(*each, ceil_mode) for each in settings]
    windows = [x[..., *np.ix_(*box)].reshape(2, 2, -1) for box in itertools.product(*axes)]
    return np.stack([reduce(each, axis=2) for each in windows], 2).reshape(2, 2, *map(len, axes))


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize(
    ("op", "reduce"), [("MaxPool", np.max), ("AveragePool", np.mean), ("LpPool", np.linalg.norm)]
)
def test_pools_match_their_definition_in_float64(op, reduce, seed):
    x, attributes = random_case(seed)
    x = x.astype(np.float64)
    expected = plain_pool(reduce, x, **attributes)
    assert_allclose(run_op(op, x, **attributes), expected, atol=1e-13, strict=True)


@pytest.mark.parametrize("seed", range(30))
def test_indices_match_onnxruntime_ties_included(seed):
    x, attributes = random_case(seed)
    options = {"opset": 22, "outputs": 2, "storage_order": seed % 2, **attributes}
    model, feed = one_node("MaxPool", x.round(), **options)
    assert_array_equal(onnxstep.run(model, feed)["y1"], run_onnxruntime(model, feed)[1])


@pytest.mark.parametrize("seed", range(30))
def test_counting_the_padding_matches_onnxruntime(seed):
    x, attributes = random_case(seed)
    model, feed = one_node("AveragePool", x, opset=22, count_include_pad=1, **attributes)
    assert_allclose(onnxstep.run(model, feed)["y0"], run_onnxruntime(model, feed)[0], atol=1e-6)


def test_average_counts_declared_padding_but_not_the_overhang():
    options = {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    y = run_op("AveragePool", f32([[[3, 6, 9, 12]]]), count_include_pad=1, **options)
    assert_array_equal(y, [[[(0 + 3 + 6) / 3, (6 + 9 + 12) / 3, (12 + 0) / 2]]])


def test_same_padding_counts_the_dilated_window_and_never_wins():
    x = np.array([[[-4, -3, -2, -1]]], np.int8)
    y = run_op("MaxPool", x, kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER")
    assert_array_equal(y, np.array([[[-3, -2, -1, -2]]], np.int8), strict=True)


def test_ceil_mode_drops_a_window_that_starts_in_the_end_padding():
    options = {"kernel_shape": [2], "strides": [2], "pads": [0, 1], "ceil_mode": 1}
    assert_array_equal(run_op("MaxPool", f32([[[1, 2, 3, 4]]]), **options), [[[2, 4]]])


def test_max_pool_passes_on_nan_and_minus_infinity():
    x = f32([[[1, np.nan, -np.inf, -np.inf]]])
    y, indices = run_op("MaxPool", x, kernel_shape=[2], strides=[2], outputs=2)
    assert_array_equal(y, [[[np.nan, -np.inf]]])
    assert_array_equal(indices, [[[1, 2]]])


def test_long_averages_stay_accurate():
    x = np.full((1, 1, 200_000, 2), 0.1, np.float32)
    assert_allclose(run_op("AveragePool", x, kernel_shape=[200_000, 1]), 0.1, rtol=1e-6)
    assert_allclose(run_op("GlobalAveragePool", x), 0.1, rtol=1e-6)


def test_global_pools():
    x = f32([[[[3, -4]], [[0, 0]]]])
    assert_array_equal(run_op("GlobalMaxPool", x), [[[[3]], [[0]]]])
    assert_array_equal(run_op("GlobalLpPool", x), f32([[[[5]], [[0]]]]), strict=True)
    assert_allclose(run_op("GlobalLpPool", x * f32(1e30))[0, 0], 5e30, rtol=1e-6)
    assert_allclose(run_op("GlobalLpPool", x, p=0.5, opset=1)[0, 0], (3**0.5 + 2) ** 2, rtol=1e-6)


def test_max_unpool_puts_each_maximum_back():
    x, options = f32([[[1, 5, 7, 2, 0]], [[4, 3, 1, 6, 0]]]), {"kernel_shape": [2], "strides": [2]}
    peaks, indices = run_op("MaxPool", x, outputs=2, **options)
    y = run_op("MaxUnpool", peaks, indices, i64(x.shape), **options)
    assert_array_equal(y, [[[0, 5, 7, 0, 0]], [[4, 0, 0, 6, 0]]])
    with pytest.raises(onnxstep.Error, match="an index lies outside the output, which is 2×1×4"):
        run_op("MaxUnpool", peaks, indices, **options)


def test_an_empty_batch_and_a_window_that_is_too_large():
    y, indices = run_op("MaxPool", normal(0, 2, 4), kernel_shape=[2], outputs=2)
    assert y.shape == indices.shape == (0, 2, 3)
    with pytest.raises(onnxstep.Error, match="its window spans 5 on axis 2"):
        run_op("AveragePool", normal(1, 2, 4), kernel_shape=[5])
