import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto

import onnxstep
from tests.builders import f32, normal, run_op
from tests.ops.quantised import MICROSOFT, assert_agrees, codes, i8, i32, scales, u8


def test_ties_round_to_even_before_an_odd_zero_point_is_added():
    # x / 2 is 0.5, 1.5, 2.5, -0.5, which round to 0, 2, 2, 0. Adding 3 first would give 4, 4, 6, 2.
    y = run_op("QuantizeLinear", f32([1, 3, 5, -1]), f32(2), u8(3))
    assert_array_equal(y, u8([3, 5, 5, 3]), strict=True)


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        (np.uint8, 0, 255),
        (np.int8, -128, 127),
        (np.uint16, 0, 65535),
        (np.int16, -32768, 32767),
        (ml_dtypes.uint4, 0, 15),
        (ml_dtypes.int4, -8, 7),
        (ml_dtypes.uint2, 0, 3),
        (ml_dtypes.int2, -2, 1),
        (ml_dtypes.float8_e4m3fn, -448, 448),
        (ml_dtypes.float8_e4m3fnuz, -240, 240),
        (ml_dtypes.float8_e5m2, -57344, 57344),
        (ml_dtypes.float8_e5m2fnuz, -57344, 57344),
        (ml_dtypes.float6_e2m3fn, -7.5, 7.5),
        (ml_dtypes.float6_e3m2fn, -28, 28),
        (ml_dtypes.float4_e2m1fn, -6, 6),
    ],
)
def test_every_type_saturates_even_beyond_int32_and_comes_back(dtype, low, high):
    zero = np.zeros((), dtype)
    y = run_op("QuantizeLinear", f32([-np.inf, -1e12, 2, 1e12, np.inf]), f32(2), zero)
    assert y.dtype == dtype
    back = run_op("DequantizeLinear", y, f32(2), zero)
    assert_array_equal(back, 2 * f32([low, low, 1, high, high]), strict=True)


def test_float8_without_saturation_overflows():
    zero = np.zeros((), ml_dtypes.float8_e5m2)
    y = run_op("QuantizeLinear", f32([1e6, 1]), f32(1), zero, saturate=0)
    assert y.astype(np.float32).tolist() == [np.inf, 1]


def test_a_float16_scale_narrows_the_division_only_from_opset_23():
    # 2000 / 0.3000488 is 6665.58. float16 has only multiples of 4 there, and the nearest is 6664.
    inputs = np.float16([2000]), np.float16(0.3), np.int16(0)
    assert run_op("QuantizeLinear", *inputs, opset=21).tolist() == [6666]
    assert run_op("QuantizeLinear", *inputs, opset=23).tolist() == [6664]
    assert run_op("QuantizeLinear", *inputs, precision=TensorProto.FLOAT).tolist() == [6666]


def test_blocks_share_a_scale_and_the_last_may_be_short():
    x, scale, zero = f32([[2, 4, 30, 60, 500]]), f32([[2, 10, 100]]), i8([[0, 1, -1]])
    y = run_op("QuantizeLinear", x, scale, zero, block_size=2)
    assert y.tolist() == [[1, 2, 4, 7, 4]]
    assert_array_equal(run_op("DequantizeLinear", y, scale, zero, block_size=2), x)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((), {"opset": 21}),
        ((1,), {"opset": 21}),
        ((5,), {"opset": 21}),
        ((3,), {"opset": 21, "axis": -3}),
        ((3, 2, 4), {"opset": 21, "block_size": 3}),
        ((3, 5, 2), {"opset": 21, "block_size": 2, "axis": -1}),
        ((), {"domain": MICROSOFT}),
        ((4,), {"domain": MICROSOFT, "axis": 2}),
    ],
)
def test_each_granularity_agrees_with_onnxruntime(dtype, shape, options):
    parameters, options = (scales(*shape), codes(*shape, dtype=dtype)), {"domain": "", **options}
    assert_agrees("QuantizeLinear", normal(3, 5, 4), *parameters, **options)
    x = codes(3, 5, 4, dtype=dtype, seed=1)
    assert_agrees("DequantizeLinear", x, *parameters, tolerance=0, **options)


def test_the_result_has_the_scales_type_unless_output_dtype_says_otherwise():
    assert run_op("DequantizeLinear", u8([3]), np.float16(0.5)).dtype == np.float16
    power_of_two = np.array(4, ml_dtypes.float8_e8m0fnu)
    y = run_op("DequantizeLinear", u8([3]), power_of_two, output_dtype=TensorProto.BFLOAT16)
    assert (y.dtype, y.tolist()) == (ml_dtypes.bfloat16, [12])


def test_an_int32_zero_point_is_subtracted_before_any_rounding():
    assert run_op("DequantizeLinear", i32([2**30 + 1]), f32(1), i32(2**30)).tolist() == [1]


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_scalars_and_empty_tensors_keep_their_shape(shape):
    y = run_op("QuantizeLinear", np.ones(shape, np.float32), f32([0.5]), u8([1]))
    assert_array_equal(y, np.full(shape, 3, np.uint8), strict=True)
    assert run_op("DequantizeLinear", y, f32([0.5]), u8([1])).shape == shape


def test_dynamic_quantisation_rounds_the_zero_point_and_the_values_to_even():
    # The range is 255, so the scale is 1. The zero point 2.5 becomes 2.
    y, scale, zero = run_op("DynamicQuantizeLinear", f32([-2.5, 0.5, 1.5, 252.5]), outputs=3)
    assert (y.tolist(), scale.tolist(), zero.tolist()) == ([0, 2, 4, 254], 1, 2)


@pytest.mark.parametrize("x", [normal(50, 40), abs(normal(9)), -abs(normal(9)), f32([0, 0])])
def test_dynamic_quantisation_agrees_with_onnxruntime(x):
    assert_agrees("DynamicQuantizeLinear", x, domain="", opset=11, outputs=3, tolerance=0)


@pytest.mark.parametrize(
    ("parameters", "options", "message"),
    [
        ([scales(4)], {}, "scale has shape 4, but one for each index along axis 1 makes 3"),
        ([scales(2, 3)], {"block_size": 2}, "each block of 2 along axis 1 makes 2×2"),
        ([f32(1), u8(0)], {"output_dtype": TensorProto.INT8}, "but the zero point is uint8"),
        ([f32(1)], {"precision": TensorProto.INT32}, "precision must be a float type"),
    ],
)
def test_parameters_that_dont_fit_are_refused(parameters, options, message):
    with pytest.raises(onnxstep.Error, match=message):
        run_op("QuantizeLinear", normal(2, 3), *parameters, **options)
