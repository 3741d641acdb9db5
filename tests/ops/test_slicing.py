"""Slice, Split, Concat and the padding operators."""

import numpy as np
import pytest

from tests.builders import f32, i64, normal, run_op
from tests.ops.expecting import (
    INT64_MAX,
    INT64_MIN,
    counting,
    generators,
    matches_onnxruntime,
    random_axes,
    random_shape,
    refused,
    same,
)


def sliced_positions(size, start, end, step):
    """The clamping rules, as the specification words them."""
    start, end = (n + size if n < 0 else n for n in (start, end))
    if step > 0:
        return range(min(max(start, 0), size), min(max(end, 0), size), step)
    return range(min(max(start, 0), size - 1), min(max(end, -1), size - 1), step)


def test_slice_follows_the_clamping_rules():
    bounds, strides = (
        [INT64_MIN, *range(-7, 8), INT64_MAX],
        [INT64_MIN, -2, -1, -1, 1, 1, 3, INT64_MAX],
    )
    for rng in generators(300):
        x = expected = counting(*random_shape(rng, (1, 2), (0, 5)))
        axes = random_axes(rng, x.ndim)
        starts, ends, steps = (rng.choice(pool, len(axes)) for pool in (bounds, bounds, strides))
        for axis, *cut in np.stack([axes, starts, ends, steps], 1).tolist():
            expected = expected.take(i64(list(sliced_positions(x.shape[axis], *cut))), axis)
        same(run_op("Slice", x, starts, ends, axes, steps), expected)


@pytest.mark.parametrize(
    "start, end, expected",
    [(INT64_MAX, INT64_MIN, [3, 2, 1]), (-1, INT64_MAX, []), (-1, -1, []), (-9, INT64_MIN, [1])],
)
def test_slicing_backward(start, end, expected):
    same(run_op("Slice", f32([1, 2, 3]), i64([start]), i64([end]), None, i64([-1])), expected)


def test_slice_takes_attributes_before_opset_10():
    same(
        run_op("Slice", counting(2, 3), opset=9, starts=[1], ends=[99], axes=[1]), [[2, 3], [5, 6]]
    )
    same(run_op("Slice", counting(2, 3), opset=1, starts=[1], ends=[INT64_MAX]), [[4, 5, 6]])


def test_a_bad_slice_is_explained():
    x, one = normal(3), i64([1])
    with refused("a step can't be 0"):
        run_op("Slice", x, one, one, None, i64([0]))
    with refused("must have one length"):
        run_op("Slice", x, one, i64([1, 2]))
    with refused("its starts must be of an integer type"):
        run_op("Slice", x, f32([1]), f32([2]))


@pytest.mark.parametrize(
    "inputs, options, sizes",
    [
        ([], {"opset": 18, "num_outputs": 4}, [3, 3, 3, 1]),
        ([], {"opset": 13}, [5, 5]),
        ([i64([7, 0, 3])], {"opset": 13}, [7, 0, 3]),
        ([], {"opset": 11, "split": [1, 9], "axis": -1}, [1, 9]),
        ([], {"opset": 1, "split": [1, 9]}, [1, 9]),
        ([f32([4, 6])], {"opset": 1}, [4, 6]),
    ],
)
def test_split_at_each_version(inputs, options, sizes):
    parts = run_op("Split", counting(10), *inputs, outputs=len(sizes), **options)
    assert [len(part) for part in parts] == sizes
    same(np.concatenate(parts), counting(10))


def test_a_bad_split_is_explained():
    with refused("axis 0 of size 10 doesn't split evenly in 3"):
        run_op("Split", counting(10), outputs=3, opset=13)
    with refused("axis 0 of size 10 can't be split into [4, 4]"):
        run_op("Split", counting(10), i64([4, 4]), outputs=2)


def test_concat():
    a, b = f32([[1], [2]]), f32([[3], [4]])
    same(run_op("Concat", a, normal(2, 0), b, axis=-1), [[1, 3], [2, 4]])
    same(run_op("Concat", a, b, opset=1), [[1, 3], [2, 4]])
    with refused("2×1 and 3×1 can't be joined along axis 1"):
        run_op("Concat", a, normal(3, 1), axis=1)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_crops_and_then_pads_by_any_amount(mode):
    for rng in generators(40):
        x = counting(*random_shape(rng, (1, 3), (3, 5)))
        axes = random_axes(rng, x.ndim)
        pads = rng.choice([-1, -1, 0, 1, 2, 9], (2, len(axes)))
        margins = np.zeros((x.ndim, 2), int)
        margins[axes] = pads.T
        kept = [
            slice(max(-a, 0), n + min(b, 0)) for n, (a, b) in zip(x.shape, margins, strict=True)
        ]
        expected = np.pad(x[tuple(kept)], margins.clip(0), mode)
        same(run_op("Pad", x, pads.ravel(), None, axes, mode=mode), expected)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
def test_pad_agrees_with_onnxruntime(mode):
    for rng in generators(20):
        x = counting(*random_shape(rng, (1, 3), (4, 6)))
        matches_onnxruntime("Pad", x, rng.integers(-1, 3, 2 * x.ndim), f32(9), mode=mode, opset=13)


def test_pad_takes_attributes_before_opset_11():
    same(run_op("Pad", f32([1, 2]), opset=2, pads=[1, -1], value=0.5), [0.5, 1])
    same(run_op("Pad", f32([1, 2]), opset=1, paddings=[0, 1], mode="edge"), [1, 2, 2])


def test_pad_fills_any_type():
    same(run_op("Pad", np.array(["a"], object), i64([1, 0])), ["", "a"])
    same(run_op("Pad", i64([1]), i64([0, 1]), i64(INT64_MAX)), [1, INT64_MAX])
    same(run_op("Pad", np.array([True]), i64([0, 1])), [True, False])


def test_pad_with_nothing_left_of_the_input():
    same(run_op("Pad", f32([1, 2]), i64([-3, 3]), f32(7)), [7, 7])
    same(run_op("Pad", normal(0, 1), i64([1, 0, 0, 1]), f32(7)), [[7, 7]])
    with refused("mode 'edge' has no values to repeat"):
        run_op("Pad", f32([]), i64([1, 0]), mode="edge")
    with refused("pads of -2 and -1 crop more than axis 0's 2 values"):
        run_op("Pad", f32([1, 2]), i64([-2, -1]))


def test_center_crop_pad_leans_to_the_start():
    same(run_op("CenterCropPad", counting(1, 5), i64([4, 2])), [[0, 0], [2, 3], [0, 0], [0, 0]])
    same(run_op("CenterCropPad", counting(1, 2), i64([3]), axes=[-1]), [[1, 2, 0]])
