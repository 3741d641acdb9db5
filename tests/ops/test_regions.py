"""RoiAlign, MaxRoiPool and NonMaxSuppression."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onnxstep
from tests.builders import f32, i64, normal, one_node, run_onnxruntime, run_op


def random_boxes(count, seed):
    """Return corners on a 20×20 image, some of them beyond it."""
    corners = np.random.default_rng(seed).uniform(-4, 24, (count, 2, 2))
    return f32(np.sort(corners, 1).reshape(count, 4))


def assert_like_onnxruntime(op, *inputs, **options):
    model, feed = one_node(op, *inputs, **options)
    expected = run_onnxruntime(model, feed)[0]
    assert_allclose(onnxstep.run(model, feed)["y0"], expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
def test_roi_align_matches_onnxruntime(mode, sampling_ratio, coordinates):
    inputs = normal(2, 3, 10, 10), random_boxes(12, 0), i64([0, 1] * 6)
    options = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "opset": 16}
    options |= {"sampling_ratio": sampling_ratio, "coordinate_transformation_mode": coordinates}
    assert_like_onnxruntime("RoiAlign", *inputs, mode=mode, **options)


def test_roi_align_shifts_by_half_a_pixel_only_from_opset_16():
    inputs = f32([[[[0, 10, 20, 30]]]]), f32([[1, 0, 3, 1]]), i64([0])
    assert run_op("RoiAlign", *inputs, opset=10).item() == 20
    assert run_op("RoiAlign", *inputs, opset=16).item() == 15


def test_max_roi_pool_matches_onnxruntime():
    rois = np.hstack([f32([[0], [1]] * 6), random_boxes(12, 1)])
    options = {"pooled_shape": [2, 4], "spatial_scale": 0.5, "opset": 21}
    assert_like_onnxruntime("MaxRoiPool", normal(2, 3, 10, 10), rois, **options)


def test_a_region_on_a_missing_image_is_refused():
    with pytest.raises(onnxstep.Error, match="a region is on image 1, but the batch has 1"):
        run_op("RoiAlign", normal(1, 1, 4, 4), f32([[0, 0, 2, 2]]), i64([1]))


@pytest.mark.parametrize("seed", range(10))
def test_suppression_matches_onnxruntime(seed):
    boxes, scores = np.abs(random_boxes(60, seed)).reshape(2, 30, 4), normal(2, 3, 30, seed=seed)
    inputs = boxes, scores.round(1), i64([8]), f32([0.3]), f32([-0.5])
    assert_like_onnxruntime("NonMaxSuppression", *inputs, center_point_box=seed % 2, opset=11)


def test_suppression_without_a_limit_selects_nothing():
    selected = run_op("NonMaxSuppression", f32([[[0, 0, 1, 1]]]), f32([[[1]]]))
    assert_array_equal(selected, np.empty((0, 3), np.int64), strict=True)
