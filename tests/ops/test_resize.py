"""Resize, Upsample and GridSample."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onnxstep
from tests.builders import f32, i64, normal, one_node, run_onnxruntime, run_op

COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
HALF = Fraction(1, 2)
ROUNDINGS = {
    "round_prefer_floor": lambda point: math.ceil(point - HALF),
    "round_prefer_ceil": lambda point: math.floor(point + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}
SOURCES = {
    "half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF,
    "half_pixel_symmetric": lambda i, old, new: (i + HALF) * old / new - HALF,
    "tf_half_pixel_for_nn": lambda i, old, new: (i + HALF) * old / new,
    "align_corners": lambda i, old, new: Fraction(i * (old - 1), max(new - 1, 1)),
    "asymmetric": lambda i, old, new: Fraction(i * old, new),
}


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize_matches_onnxruntime(mode, seed):
    rng = np.random.default_rng(seed)
    x = normal(2, 2, *rng.integers(4, 9, 2), seed=seed)
    # Lengths must change: onnxruntime copies its input whenever the shape stays the same.
    scales = f32([1, 1, *rng.choice([0.5, 0.625, 0.75, 1.25, 1.5, 2, 3], 2)])
    targets = [scales] if seed % 2 else [None, i64(x.shape * scales)]
    attributes = {"coordinate_transformation_mode": str(rng.choice(COORDINATES))}
    if mode == "cubic":
        attributes |= {"exclude_outside": int(rng.integers(2)), "cubic_coeff_a": -0.5}
    model, feed = one_node("Resize", x, None, *targets, mode=mode, opset=19, **attributes)
    expected = run_onnxruntime(model, feed)[0]
    assert_allclose(onnxstep.run(model, feed)["y0"], expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", SOURCES)
def test_nearest_matches_exact_arithmetic(coordinates, rounding):
    options = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    for old, new in np.random.default_rng(0).integers(1, 30, (30, 2)).tolist():
        points = [SOURCES[coordinates](i, old, new) for i in range(new)]
        expected = np.clip(list(map(ROUNDINGS[rounding], points)), 0, old - 1)
        y = run_op("Resize", np.arange(old), None, None, i64([new]), **options)
        assert_array_equal(y, expected)


def test_opset_10_is_asymmetric_and_later_ones_centre_the_pixels():
    x, scales = f32([0, 4]), f32([2])
    assert_array_equal(run_op("Resize", x, scales, mode="linear", opset=10), [0, 2, 4, 4])
    assert_array_equal(run_op("Resize", x, None, scales, mode="linear"), [0, 1, 3, 4])


def test_nearest_breaks_exact_halves_downward():
    x = f32([0, 1, 2, 3])  # the samples fall at 0.5 and 2.5
    assert_array_equal(run_op("Resize", x, f32([]), f32([0.5]), opset=11), [0, 2])
    # 14 into 3 puts the middle sample at exactly 6.5, though 3 / 14 is no float.
    for rounding, middle in (("round_prefer_floor", 6), ("round_prefer_ceil", 7)):
        y = run_op("Resize", np.arange(14), None, None, i64([3]), nearest_mode=rounding)
        assert y[1] == middle


def test_old_versions_floor_when_enlarging_and_ceil_when_shrinking():
    x = f32([0, 1, 2, 3, 4])
    assert_array_equal(run_op("Upsample", x, scales=[1.5], opset=7), [0, 0, 1, 2, 2, 3, 4])
    assert_array_equal(run_op("Upsample", x, f32([1.5]), opset=9), [0, 0, 1, 2, 2, 3, 4])
    assert_array_equal(run_op("Resize", x, f32([0.6]), opset=10), [0, 2, 4])
    assert run_op("Resize", np.arange(10), f32([1.2]), opset=10)[6] == 5


def test_the_first_upsample_has_a_scale_for_each_side():
    options = {"height_scale": 1.0, "width_scale": 2.0, "mode": "bilinear", "opset": 1}
    assert_array_equal(run_op("Upsample", f32([[[[0, 4]]]]), **options), [[[[0, 2, 4, 4]]]])


def test_antialias_widens_the_filter():
    y = run_op("Resize", f32([0, 0, 8, 0, 0, 0]), None, f32([0.5]), mode="linear", antialias=1)
    assert_allclose(y, [1, 3, 0])  # the weights are 1, 3, 3 and 1 eighths


def test_crop_and_resize_extrapolates():
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    y = run_op(
        "Resize", f32([0, 2, 4]), f32([0.25, 1.25]), None, i64([3]), mode="linear", **options
    )
    assert_array_equal(y, [1, 3, 9])


def test_a_neighbour_of_no_weight_spreads_no_nan():
    y = run_op("Resize", f32([1, np.inf, 3]), f32([2]), mode="linear", opset=10)
    assert_array_equal(y, [1, np.inf, np.inf, np.inf, 3, 3])


def test_integers_round_and_saturate_and_nearest_copies_any_type():
    y = run_op("Resize", np.array([0, 0, 255, 255], np.uint8), None, f32([2]), mode="cubic")
    assert_array_equal(y, np.array([0, 0, 0, 58, 197, 255, 255, 255], np.uint8), strict=True)
    for x in (i64([2**62 + 1, 3]), np.array(["a", "b"], object), np.array([True, False])):
        assert_array_equal(run_op("Resize", x, None, f32([2])), x.repeat(2), strict=True)


def test_empty_tensors():
    assert run_op("Resize", normal(0, 3), None, f32([1, 2]), mode="linear").shape == (0, 6)
    assert run_op("Resize", normal(0, 3), None, None, i64([0, 6])).shape == (0, 6)
    assert run_op("Resize", normal(2, 3), None, f32([0.1, 2]), mode="cubic").shape == (0, 6)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ([f32([2])], "scales has 1 values, but this input needs 2"),
        ([f32([1, 0])], "each must be positive"),
        ([f32([1, 1]), i64([2, 2])], "either scales or sizes"),
        ([f32([1e6, 1e6])], "of memory"),
        ([None, i64([2, -1])], "negative size"),
    ],
)
def test_bad_targets_are_named(targets, message):
    with pytest.raises(onnxstep.Error, match=message):
        run_op("Resize", normal(2, 2), None, *targets)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "rank"), [("nearest", 2), ("linear", 3), ("cubic", 2)])
def test_grid_sample_matches_onnxruntime(mode, rank, padding_mode, align_corners):
    x, grid = normal(2, 3, *[4, 5, 3][:rank]), 2 * normal(2, *[4] * rank, rank, seed=1)
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    model, feed = one_node("GridSample", x, grid, opset=20, **attributes)
    assert_allclose(onnxstep.run(model, feed)["y0"], run_onnxruntime(model, feed)[0], atol=2e-5)


def test_grid_sample_at_points_that_are_not_finite():
    x, grid = f32([[[1, 2]]]), f32([[[np.nan], [np.inf], [-1e30]]])
    assert_array_equal(run_op("GridSample", x, grid), [[[np.nan, 0, 0]]])
    assert_array_equal(run_op("GridSample", x, grid, padding_mode="border"), [[[np.nan, 2, 1]]])


def test_an_identity_affine_grid_samples_the_image_itself():
    x = normal(1, 2, 3, 4)
    grid = run_op("AffineGrid", f32([[[1, 0, 0], [0, 1, 0]]]), i64(x.shape))
    assert_allclose(run_op("GridSample", x, grid), x, atol=1e-6)
