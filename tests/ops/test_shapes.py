"""Operators that make, reshape and reorder tensors."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import onnxstep
from tests.builders import f32, i64, normal, parse, run_op
from tests.ops.expecting import (
    INT64_MAX,
    INT64_MIN,
    close,
    counting,
    generators,
    matches_onnxruntime,
    random_shape,
    refused,
    same,
)


def test_shape_clamps_its_bounds():
    x = normal(2, 3, 4)
    same(run_op("Shape", x, start=-2, end=INT64_MAX), i64([3, 4]))
    same(run_op("Shape", x, start=2, end=1), i64([]))
    same(run_op("Size", x), i64(24))


def test_a_scalar_stays_rank_zero():
    text = """g (float[3] x) => (float total, int64[0] shape) {
        picked = Gather(x, last)  total = ReduceSum(picked)  shape = Shape(total) }"""
    outputs = onnxstep.run(parse(text, last=i64(-1)), {"x": f32([1, 2, 3])})
    same(outputs["total"], f32(3))
    same(outputs["shape"], i64([]))


def test_reshape_copies_a_0_and_infers_a_minus_1():
    same(run_op("Reshape", counting(2, 3, 4), i64([0, -1])), counting(2, 12))
    same(run_op("Reshape", counting(2, 3), opset=1, shape=[3, 2]), counting(3, 2))
    same(run_op("Reshape", f32([[5]]), i64([])), 5)
    assert run_op("Reshape", normal(0, 3), i64([3, 0]), allowzero=1).shape == (3, 0)
    assert run_op("Reshape", normal(0, 4), i64([-1, 2])).shape == (0, 2)


@pytest.mark.parametrize(
    "shape, words",
    [
        ([4, 2], "2×3 (6 elements) can't be reshaped to [4, 2]"),
        ([4, -1], "can't be reshaped to [4, -1]"),
        ([2**62, 4, -1], "can't be reshaped"),
        ([-1, -1], "may have one -1"),
        ([-2, 3], "no other negative size"),
        ([2, 3, 0], "copies an axis that the input lacks"),
        ([[2, 3]], "its shape must be a vector"),
    ],
)
def test_a_bad_reshape_is_explained(shape, words):
    with refused(words):
        run_op("Reshape", normal(2, 3), i64(shape))


@pytest.mark.parametrize("axis, shape", [(0, (1, 0)), (1, (2, 0)), (-1, (0, 3)), (3, (0, 1))])
def test_flatten_takes_any_axis_of_an_empty_tensor(axis, shape):
    assert run_op("Flatten", normal(2, 0, 3), axis=axis).shape == shape


def test_squeeze_and_unsqueeze():
    x = normal(1, 3, 1)
    assert run_op("Squeeze", x).shape == (3,)
    assert run_op("Squeeze", x, i64([])).shape == (1, 3, 1)
    assert run_op("Squeeze", x, opset=11, axes=[-1]).shape == (1, 3)
    assert run_op("Unsqueeze", normal(2, 3), i64([-1, 0, 2])).shape == (1, 2, 1, 3, 1)
    assert run_op("Unsqueeze", f32(1), opset=9, axes=[0]).shape == (1,)
    with refused("axis 1 has size 3, so it can't be squeezed"):
        run_op("Squeeze", x, i64([1]))
    with refused("name axis 4 twice"):
        run_op("Unsqueeze", x, i64([4, -1]))


def test_transpose():
    same(run_op("Transpose", counting(2, 3, 4)), counting(2, 3, 4).T)
    with refused("perm=[0, 0] must name each of the input's 2 axes once"):
        run_op("Transpose", normal(2, 2), perm=[0, 0])


def test_expand_broadcasts_both_ways():
    same(run_op("Expand", f32([[1], [2]]), i64([1, 1, 2])), [[[1, 1], [2, 2]]])
    same(run_op("Expand", f32([[1], [2]]), i64([0])), [[], []])
    with refused("negative size"):
        run_op("Expand", f32([1]), i64([-1]))


def test_tile():
    for rng in generators(15):
        x = counting(*random_shape(rng, (0, 3), (0, 3)))
        repeats = rng.integers(0, 4, x.ndim)
        same(run_op("Tile", x, repeats), np.tile(x, repeats))
    same(run_op("Tile", f32([[1, 2]]), f32(2), f32(1), opset=1), [[1, 2, 1, 2]])


@pytest.mark.parametrize(
    "op, inputs",
    [
        ("Expand", [f32([1]), i64([2**40, 2**40])]),
        ("Tile", [f32([1]), i64([2**50])]),
        ("Pad", [f32([1]), i64([0, 2**50])]),
        ("ConstantOfShape", [i64([2**50])]),
        ("Range", [i64(0), i64(INT64_MAX), i64(1)]),
        ("OneHot", [i64([1]), i64(2**50), f32([0, 1])]),
    ],
)
def test_a_result_that_cannot_fit_is_refused_before_it_is_made(op, inputs):
    with refused("of memory, and only"):
        run_op(op, *inputs)


@pytest.mark.parametrize("k", [INT64_MIN, -2, -1, 0, 1, 4, INT64_MAX])
def test_trilu_keeps_one_side_of_a_diagonal(k):
    x = np.full((2, 3, 4), np.inf, "f4")
    offsets = np.arange(4) - np.arange(3)[:, None]
    same(run_op("Trilu", x, i64(k)), np.where(offsets >= k, x, 0))
    same(run_op("Trilu", x, i64(k), upper=0), np.where(offsets <= k, x, 0))


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space_and_back(mode):
    x = counting(2, 18, 2, 3)
    matches_onnxruntime("DepthToSpace", x, opset=13, blocksize=3, mode=mode)
    y = run_op("DepthToSpace", x, blocksize=3, mode=mode)
    same(run_op("SpaceToDepth", y, blocksize=3, mode=mode), x)
    with refused("18 channels don't divide into blocks of 4"):
        run_op("DepthToSpace", x, blocksize=2, mode=mode)


def test_reverse_sequence_leaves_the_padding_in_place():
    x, lengths, expected = counting(3, 3), i64([0, 2, 3]), f32([[1, 2, 3], [5, 4, 6], [9, 8, 7]])
    same(run_op("ReverseSequence", x, lengths, batch_axis=0, time_axis=1), expected)
    same(run_op("ReverseSequence", x.T, lengths), expected.T)
    with refused("3 sequence lengths from 0 to 3"):
        run_op("ReverseSequence", x, lengths + 1)


def test_constant_of_shape():
    same(run_op("ConstantOfShape", i64([])), f32(0))
    for value in (i64([INT64_MAX]), np.array([1.5], "bfloat16"), np.array([-3], "int4")):
        y = run_op("ConstantOfShape", i64([2]), value=numpy_helper.from_array(value))
        same(y, value.repeat(2))


def test_integer_range_is_exact():
    for bounds in [
        (10, 3, -3),
        (3, 3, 1),
        (3, 0, 1),
        (2**60, 2**60 + 3, 2),
        (INT64_MIN, INT64_MAX, 2**62),
    ]:
        same(run_op("Range", *map(i64, bounds)), i64(list(range(*bounds))))
    with refused("can't count from 0 to 5 in steps of 0"):
        run_op("Range", i64(0), i64(5), i64(0))


def test_float_range_multiplies_and_so_does_not_drift():
    y = run_op("Range", f32(0), f32(1e5), f32(0.1))
    close(y, np.arange(10**6) * float(f32(0.1)), rtol=1e-7)
    same(
        run_op("Range", *np.float16([2046, 2052, 1])),
        np.float16([2046, 2047, 2048, 2048, 2050, 2052]),
    )


@pytest.mark.parametrize("k", [-5, -1, 0, 2, 5])
def test_eye_like(k):
    same(run_op("EyeLike", normal(4, 3), k=k, dtype=TensorProto.INT32), np.eye(4, 3, k, "int32"))


def test_one_hot_counts_from_the_end_only_from_opset_11():
    inputs = f32([1.9, -1, 3, -4]), f32([3]), i64([0, 7])
    same(run_op("OneHot", *inputs, opset=11), i64([[0, 7, 0], [0, 0, 7], [0, 0, 0], [0, 0, 0]]))
    same(run_op("OneHot", *inputs, opset=9), i64([[0, 7, 0], [0, 0, 0], [0, 0, 0], [0, 0, 0]]))


def test_one_hot_on_any_axis_and_of_any_type():
    for axis in range(-3, 3):
        matches_onnxruntime(
            "OneHot", i64([[0, 3, -2], [1, 9, 2]]), i64(4), f32([2, 5]), axis=axis, opset=11
        )
    words = np.array(["no", "yes"], object)
    same(run_op("OneHot", np.uint8(1), i64(3), words), ["no", "yes", "no"])
