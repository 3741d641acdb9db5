import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal

import onnxstep
from tests.builders import f32, parse, run_op
from tests.ops.quantised import MICROSOFT, assert_agrees, codes, i8, i32, scales, u8

EIGHT_BITS = st.sampled_from([np.uint8, np.int8])


def test_large_products_dont_saturate_at_16_bits():
    # 255 · 127 + 255 · 127 = 64770, which a 16-bit sum of pairs would cut to 32767.
    y = run_op("MatMulInteger", u8([[255, 255]]), i8([[127, -128], [127, -128]]))
    assert_array_equal(y, i32([[64770, -65280]]), strict=True)


@pytest.mark.parametrize("length", [258, 259, 1001, 40_001])
def test_sums_beyond_float32_are_exact_and_wrap_only_at_32_bits(length):
    expected = np.int64(255 * 255 * length).astype(np.int32)
    full = np.full(length, 255, np.uint8)
    assert run_op("MatMulInteger", full[None], full[:, None]).item() == expected
    assert run_op("MatMulInteger", full, full).item() == expected
    assert run_op("ConvInteger", full[None, :, None], full[None, :, None]).item() == expected


def test_sums_that_cancel_only_at_the_end_are_exact():
    a, b = codes(3, 4000) | 0xE1, np.repeat(i8([[127, 125], [-127, -125]]), 2000, axis=0)
    assert_array_equal(run_op("MatMulInteger", a, b), a.astype(np.int64) @ b)


@given(
    shapes=st.sampled_from(
        [
            [(3, 700), (700, 4), (), ()],
            [(4, 4), (4, 4), (4,), (4,)],
            [(2, 3, 5), (5, 4), (2, 3, 1), (1,)],
            [(2, 1, 3, 900), (3, 900, 4), (), (3, 1, 4)],
            [(5,), (2, 5, 4), (), (4,)],
            [(0, 5), (5, 4), (), ()],
            [(3, 0), (0, 4), (), ()],
        ]
    ),
    left=EIGHT_BITS,
    right=EIGHT_BITS,
    seed=st.integers(0, 99),
)
def test_matmul_integer_is_the_plain_integer_product(shapes, left, right, seed):
    a, b, a_zero, b_zero = (
        codes(*shape, dtype=dtype, seed=seed + i)
        for i, (shape, dtype) in enumerate(zip(shapes, [left, right] * 2, strict=True))
    )
    by_row = a_zero[:, None] if a_zero.ndim == 1 else a_zero
    expected = (a.astype(np.int32) - by_row) @ (b.astype(np.int32) - b_zero)
    assert_array_equal(run_op("MatMulInteger", a, b, a_zero, b_zero), expected, strict=True)


def test_weights_are_centred_again_when_their_zero_point_changes():
    text = "g (uint8[1, 2] a, uint8 zero) => (int32[1, 1] y) { y = MatMulInteger(a, b, , zero) }"
    model = onnxstep.load(parse(text, b=u8([[10], [20]])))
    runs = [onnxstep.run(model, {"a": u8([[1, 1]]), "zero": u8(zero)})["y"] for zero in (0, 5)]
    assert [y.item() for y in runs] == [30, 20]


def test_qlinear_matmul_scales_each_row_and_column():
    a, b = u8([[11, 12], [23, 24]]), i8([[1, 2], [3, 4]])
    # Centred, A is [[1, 2], [3, 4]] and the product [[7, 10], [15, 22]]. The scales make that
    # [[7, 5], [30, 22]], and the output's halves it: 3.5 and 2.5 round to even.
    left, right = (a, f32([1, 2]), u8([10, 20])), (b, f32([1, 0.5]), i8([0, 0]))
    y = run_op("QLinearMatMul", *left, *right, f32(2), u8(1))
    assert y.tolist() == [[5, 3], [16, 12]]


@pytest.mark.parametrize("columns", [(), (6,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_qlinear_matmul_agrees_with_onnxruntime(dtype, columns):
    a = codes(2, 5, 40, dtype=dtype), scales(), codes(dtype=dtype)
    b = codes(40, 6, dtype=dtype, seed=1), scales(*columns), codes(*columns, dtype=dtype)
    assert_agrees("QLinearMatMul", *a, *b, f32(1.5), dtype(99), domain="", opset=21)


def test_conv_integer_pads_with_the_zero_point_and_centres_each_filter():
    x, w = u8([[[11, 12]]]), u8([[[1, 2]], [[5, 7]]])
    # Centred and padded, x is 0 1 2 0. The filters become (1, 2) and (0, 2).
    y = run_op("ConvInteger", x, w, u8(10), u8([0, 5]), pads=[1, 1])
    assert_array_equal(y, i32([[[2, 5, 2], [2, 4, 0]]]), strict=True)


GEOMETRIES = [
    {},
    {"pads": [1, 0, 2, 1], "strides": [2, 1]},
    {"group": 2, "dilations": [2, 1]},
    {"auto_pad": "SAME_LOWER", "strides": [2, 2]},
]


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_conv_integer_agrees_with_onnxruntime(geometry):
    x, w = codes(2, 4, 7, 6), codes(6, 4 // geometry.get("group", 1), 3, 2)
    assert_agrees("ConvInteger", x, w, u8(90), u8(140), domain="", opset=21, **geometry)


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    "form", [{"domain": "", "opset": 21}, {"domain": MICROSOFT, "channels_last": 1}]
)
def test_qlinear_conv_agrees_with_onnxruntime(geometry, dtype, form):
    shape = (2, 7, 6, 4) if "channels_last" in form else (2, 4, 7, 6)
    x = codes(*shape, dtype=dtype), scales(), dtype(70)
    w = codes(6, 4 // geometry.get("group", 1), 3, 2, dtype=dtype), scales(6), dtype([0] * 6)
    bias = i32(codes(6, dtype=np.int16))
    assert_agrees("QLinearConv", *x, *w, f32(0.4), dtype(31), bias, **geometry, **form)


def test_a_bias_beyond_float32_is_added_exactly():
    # The bias is -(2**24 + 1), which float32 can't hold. 259 · 255² = 2**24 + 64259.
    full, one = np.full((1, 259, 1), 255, np.uint8), (f32(1), u8(0))
    bias = i32([-(2**24) - 64259 + 6])
    assert run_op("QLinearConv", full, *one, full, *one, *one, bias).item() == 6


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([codes(2, 3), codes(4, 2)], "A's rows have 3 elements, but B's columns have 4"),
        ([codes(2, 3), codes(3, 4), codes(3)], "neither one number nor one for each row"),
        ([i32([[1]]), i32([[1]])], "must be int8 or uint8, not int32"),
    ],
)
def test_operands_that_dont_fit_are_refused(inputs, message):
    with pytest.raises(onnxstep.Error, match=message):
        run_op("MatMulInteger", *inputs)
