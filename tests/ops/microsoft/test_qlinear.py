import numpy as np
import pytest
from numpy.testing import assert_array_equal

import onnxstep
from tests.builders import f32, normal, parse, run_onnxruntime
from tests.ops.quantised import assert_agrees, codes, i8, i32, run_microsoft, scales, u8

both_types = pytest.mark.parametrize("dtype", [np.uint8, np.int8])

# With a scale of ln 2, exp turns the centred codes 0, 1, 2, 0 into the weights 1, 2, 4, 1.
POWERS_OF_TWO = {
    "x_scale": f32(np.log(2)),
    "x_zero": u8(10),
    "y_scale": f32(1 / 256),
    "y_zero": u8(0),
}
LOGITS = u8([[[10, 11], [12, 10]]])
# Before opset 13, axis 1 means all four together: 256 · (1, 2, 4, 1) / 8.
FLATTENED = [[[32, 64], [128, 32]]]
# From 13 it means each column: 256 · (1, 4) / 5 = 51.2, 204.8 and 256 · (2, 1) / 3 = 170.7, 85.3.
BY_COLUMN = [[[51, 171], [205, 85]]]


def qlinear_softmax(attributes, x, **parameters):
    kind = x.dtype.name
    return parse(
        f"""g ({kind}{list(x.shape)} x) => ({kind}{list(x.shape)} y) {{
            y = com.microsoft.QLinearSoftmax<{attributes}>(x, x_scale, x_zero, y_scale, y_zero)
        }}""",
        **parameters,
    )


@pytest.mark.parametrize(("opset", "expected"), [(11, FLATTENED), (13, BY_COLUMN)])
def test_qlinear_softmax_follows_the_opset_in_its_attribute(opset, expected):
    model = qlinear_softmax(f"axis=1, opset={opset}", LOGITS, **POWERS_OF_TWO)
    assert_array_equal(onnxstep.run(model, {"x": LOGITS})["y"], u8(expected), strict=True)


@pytest.mark.parametrize(("opset", "expected"), [(11, FLATTENED), (13, BY_COLUMN)])
def test_softmax_between_dequantise_and_quantise_follows_the_models_opset(opset, expected):
    text = """g (uint8[1, 2, 2] x) => (uint8[1, 2, 2] y) {
        real = DequantizeLinear(x, x_scale, x_zero)
        probabilities = Softmax<axis=1>(real)
        y = QuantizeLinear(probabilities, y_scale, y_zero)
    }"""
    y = onnxstep.run(parse(text, opset, **POWERS_OF_TWO), {"x": LOGITS})["y"]
    assert_array_equal(y, u8(expected), strict=True)


def test_a_certain_int8_softmax_saturates():
    x = i8([[127, -128]])  # the probabilities 1 and 0 are 256 - 128 and 0 - 128
    parameters = {"x_scale": f32(1), "x_zero": i8(0), "y_scale": f32(1 / 256), "y_zero": i8(-128)}
    y = onnxstep.run(qlinear_softmax("opset=13", x, **parameters), {"x": x})["y"]
    assert y.tolist() == [[127, -128]]


@both_types
@pytest.mark.parametrize(
    "attributes", ["opset=11", "opset=12, axis=1", "opset=13", "opset=17, axis=0"]
)
def test_qlinear_softmax_agrees_with_onnxruntime(dtype, attributes):
    x, lowest = codes(3, 4, 5, dtype=dtype), dtype(np.iinfo(dtype).min)
    parameters = {"x_scale": f32(0.02), "x_zero": dtype(7), "y_scale": f32(1 / 256)}
    model = qlinear_softmax(attributes, x, y_zero=lowest, **parameters)
    assert_array_equal(onnxstep.run(model, {"x": x})["y"], run_onnxruntime(model, {"x": x})[0])


@pytest.mark.parametrize(
    ("attributes", "message"),
    [("axis=1", "'opset' is required"), ("opset=13, beta=2", "'beta' is not supported")],
)
def test_qlinear_softmax_checks_its_attributes(attributes, message):
    with pytest.raises(onnxstep.Error, match=message):
        onnxstep.run(qlinear_softmax(attributes, LOGITS, **POWERS_OF_TWO), {"x": LOGITS})


def test_qlinear_add_broadcasts_requantises_and_saturates():
    # A is (1, 120) down the rows and B is (-10, 0, 4) along them. A sum s becomes 2s + 16.
    a, b = (u8([[12], [250]]), f32(0.5), u8(10)), (u8([0, 5, 7]), f32(2), u8(5))
    y = run_microsoft("QLinearAdd", *a, *b, f32(0.5), u8(16))
    assert y.tolist() == [[0, 18, 26], [236, 255, 255]]


# Powers of two make many exact ties, and an odd zero point shows on which side of it they round.
SCALES = pytest.mark.parametrize("scale", [(0.25, 0.5, 1), (0.0213, 0.0171, 0.0377)])


@both_types
@SCALES
@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearMul"])
@pytest.mark.parametrize("shape", [(3, 4, 50), (4, 1), ()])
def test_arithmetic_agrees_with_onnxruntime(op, dtype, scale, shape):
    a = codes(3, 4, 50, dtype=dtype), f32(scale[0]), dtype(71)
    b = codes(*shape, dtype=dtype, seed=1) // 16, f32(scale[1]), dtype(2)
    assert_agrees(op, *a, *b, f32(scale[2]), dtype(33))


@both_types
@SCALES
def test_elementwise_operators_agree_with_onnxruntime_on_every_code(dtype, scale):
    x = np.arange(256).astype(dtype), f32(scale[0]), dtype(71)
    other, y = (x[0][::-1], f32(scale[1]), dtype(4)), (f32(scale[2]), dtype(33))
    assert_agrees("QLinearSigmoid", *x, f32(1 / 256), dtype(3))
    assert_agrees("QLinearLeakyRelu", *x, *y)
    assert_agrees("QLinearLeakyRelu", *x, *y, alpha=0.5)
    assert_agrees("QLinearConcat", *y, *x, *other, x[0], *y, axis=-1)
    assert_agrees("QLinearWhere", normal(3, 256) > 0, *x, *other, *y)


@both_types
@SCALES
@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(
    ("op", "window"),
    [
        ("QLinearGlobalAveragePool", {}),
        ("QLinearAveragePool", {"kernel_shape": [2, 2]}),
        ("QLinearAveragePool", {"kernel_shape": [4, 4]}),
        ("QLinearAveragePool", {"kernel_shape": [2, 2], "pads": [1, 0, 1, 1]}),
        ("QLinearAveragePool", {"kernel_shape": [2, 2], "pads": [1] * 4, "count_include_pad": 1}),
        ("QLinearAveragePool", {"kernel_shape": [2, 2], "strides": [3, 3], "ceil_mode": 1}),
        ("QLinearAveragePool", {"kernel_shape": [2, 2], "auto_pad": "SAME_UPPER"}),
    ],
)
def test_average_pools_agree_with_onnxruntime(op, window, dtype, scale, channels_last):
    x = codes(60, 4, 4, 4, dtype=dtype), f32(scale[0]), dtype(71)
    assert_agrees(op, *x, f32(scale[2] / 4), dtype(33), channels_last=channels_last, **window)


def test_adding_a_constant_that_lands_on_ties_agrees_with_onnxruntime():
    # As in a quantised Gelu: 1 is 127.5 steps of 2 / 255, so rounding errors decide every code.
    x, one = (u8(range(256)), f32(2 / 255), u8(128)), (u8(255), f32(1 / 255), u8(0))
    y = run_microsoft("QLinearAdd", *x, *one, f32(2 / 255), u8(0))
    assert np.abs(y - (np.arange(256) - 0.5)).max() == 0.5
    assert_agrees("QLinearAdd", *x, *one, f32(2 / 255), u8(0))


def test_a_zero_point_of_another_type_is_refused():
    with pytest.raises(onnxstep.Error, match="a uint8 input has a zero point of type int8"):
        run_microsoft("QGemm", codes(2, 2), f32(1), i8(-100), codes(2, 2), f32(1), u8(0))


def test_qlinear_reduce_mean():
    # The rows are (1, 3) and (5, 10), with means 2 and 7.5. In steps of 0.5 from 3: 7 and 18.
    x = u8([[11, 13], [15, 20]]), f32(1), u8(10)
    y = run_microsoft("QLinearReduceMean", *x, f32(0.5), u8(3), axes=[-1], keepdims=0)
    assert_array_equal(y, u8([7, 18]), strict=True)


@pytest.mark.parametrize("columns", [(), (6,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_products_to_float_agree_with_onnxruntime(dtype, columns):
    b = codes(40, 6, dtype=dtype) // 2  # with all 8 bits of int8, onnxruntime's sums may saturate
    b_scale, b_zero = scales(*columns), codes(*columns, dtype=dtype)
    assert_agrees("DynamicQuantizeMatMul", normal(2, 5, 40), b, b_scale, b_zero, normal(6))
    assert_agrees("DynamicQuantizeMatMul", normal(40), b, b_scale)
    a = codes(2, 6, 40, seed=1)
    assert_agrees("MatMulIntegerToFloat", a, b, f32(0.1), b_scale, u8(99), b_zero, normal(6))
    assert_agrees("MatMulIntegerToFloat", a, b, b_scale, f32(0.1))
    assert_agrees("MatMulIntegerToFloat", a, b[:, :1], scales(2, 6, 1), f32(0.1))


@pytest.mark.parametrize("output", [(), (f32(0.9), u8(131))])
@pytest.mark.parametrize("options", [{}, {"transA": 1, "alpha": 0.5}, {"transB": 1}])
@pytest.mark.parametrize("bias_shape", [(6,), (6, 1), (6, 6), ()])
def test_qgemm_agrees_with_onnxruntime(output, options, bias_shape):
    a, b = (codes(6, 6), scales(), u8(120)), (codes(6, 6, seed=1), scales(6), u8(range(125, 131)))
    assert_agrees("QGemm", *a, *b, i32(codes(*bias_shape, dtype=np.int16)), *output, **options)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("per_channel", [(), (16,)])
@pytest.mark.parametrize("lengths", [None, [5, 3]])
def test_dynamic_quantize_lstm_agrees_with_onnxruntime(direction, per_channel, lengths):
    count = 2 if direction == "bidirectional" else 1
    w, r = codes(count, 3, 16), codes(count, 4, 16, seed=1)
    quantisation = scales(count, *per_channel) / 4, np.full((count, *per_channel), 131, np.uint8)
    state = normal(count, 2, 4, seed=2), normal(count, 2, 4, seed=3)
    rest = normal(count, 32), lengths and i32(lengths), *state, normal(count, 12)
    inputs = normal(5, 2, 3), w, r, *rest, *quantisation, *quantisation
    # The batch shares one scale, and which padded rows it covers is each runtime's own choice.
    options = {"direction": direction, "hidden_size": 4, "tolerance": 5e-3 if lengths else 1e-5}
    assert_agrees("DynamicQuantizeLSTM", *inputs, outputs=3, **options)
