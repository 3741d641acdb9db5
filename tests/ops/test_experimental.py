"""The experimental operators of old files."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto

import onnxstep
from tests.builders import f32, i64, normal, one_node, run_onnxruntime, run_op

X = normal(2, 3, 5, 6)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Affine", [X], {"alpha": 2.0, "beta": 0.5}),
        ("Scale", [X], {"scale": 3.0}),
        ("ScaledTanh", [X], {"alpha": 2.0, "beta": 0.5}),
        ("ParametricSoftplus", [100 * X], {"alpha": 2.0, "beta": 0.5}),
        ("ThresholdedRelu", [X], {}),
        ("ImageScaler", [X], {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("Crop", [X], {"border": [1, 2, 3, 0]}),
        ("Crop", [X], {"border": [1, 2, 0, 0], "scale": [2, 4]}),
        ("DynamicSlice", [X, i64([1, -3]), i64([9, -1]), i64([1, 3])], {}),
        ("MeanVarianceNormalization", [X], {}),
        ("MeanVarianceNormalization", [X], {"across_channels": 1}),
        ("MeanVarianceNormalization", [X], {"normalize_variance": 0}),
    ],
)
def test_agrees_with_onnxruntime(op, inputs, attributes):
    model, feed = one_node(op, *inputs, opset=8, **attributes)
    (expected,) = run_onnxruntime(model, feed)
    assert_allclose(onnxstep.run(model, feed)["y0"], expected, rtol=1e-5, atol=1e-6, strict=True)


def test_constant_fill():
    shaped = run_op("ConstantFill", i64([2, 1]), opset=8, input_as_shape=1, extra_shape=[3])
    assert_array_equal(shaped, np.zeros((2, 1, 3), np.float32), strict=True)
    like = run_op("ConstantFill", f32([0, 0]), opset=8, value=7.0, dtype=TensorProto.INT64)
    assert_array_equal(like, i64([7, 7]), strict=True)


def test_a_crop_must_fit():
    with pytest.raises(onnxstep.Error, match="doesn't fit in an image of 5×6"):
        run_op("Crop", X, opset=8, border=[3, 0, 0, 0], scale=[1, 4])
