import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onnxstep
from tests.builders import f32, normal, run_op
from tests.ops.quantised import assert_agrees, codes, run_microsoft


def test_gelu_has_three_forms():
    x = 1.5
    exact = x * (1 + math.erf(x / math.sqrt(2))) / 2  # 1.399789
    by_tanh = x * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2  # 1.399572
    by_sigmoid = x / (1 + math.exp(-1.702 * x))  # 1.391662
    assert_allclose(run_microsoft("BiasGelu", f32([1]), f32([0.5])), [exact], 1e-6)
    assert_allclose(run_microsoft("FastGelu", f32([1]), f32([0.5])), [by_tanh], 1e-6)
    assert_allclose(run_microsoft("QuickGelu", f32([x])), [by_sigmoid], 1e-6)


def test_the_gelus_agree_with_onnxruntime():
    x = 3 * normal(2, 3, 40)
    assert_agrees("Gelu", x)
    assert_agrees("BiasGelu", x, normal(40))
    assert_agrees("FastGelu", x)
    assert_agrees("FastGelu", x, normal(40))
    assert_agrees("QuickGelu", x, alpha=1.0)


def test_fused_conv_adds_its_fourth_input_before_the_activation():
    # 2x + 1 + z is (-2, 3, 9), and Clip's parameters bound that to [0, 6].
    inputs = f32([[[-1, 1, 3]]]), f32([[[2]]]), f32([1]), f32([[[-1, 0, 2]]])
    y = run_microsoft("FusedConv", *inputs, activation="Clip", activation_params=[0.0, 6.0])
    assert y.tolist() == [[[0, 3, 6]]]


@pytest.mark.parametrize(
    "activation",
    [
        {},
        {"activation": "Relu"},
        {"activation": "Tanh"},
        {"activation": "Sigmoid"},
        {"activation": "HardSwish"},
        {"activation": "LeakyRelu", "activation_params": [0.2]},
        {"activation": "Clip", "activation_params": [-0.5, 1.0]},
        {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
    ],
)
def test_fused_conv_agrees_with_onnxruntime(activation):
    inputs = normal(2, 4, 6, 5), normal(6, 2, 3, 3), normal(6), normal(2, 6, 3, 5)
    assert_agrees("FusedConv", *inputs, group=2, pads=[1] * 4, strides=[2, 1], **activation)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        *[(name, "") for name in ["Relu", "Tanh", "Sigmoid", "Softplus", "Softsign"]],
        *[(name, "alpha") for name in ["LeakyRelu", "Elu", "ThresholdedRelu"]],
        *[(name, "alpha beta") for name in ["HardSigmoid", "ScaledTanh", "ParametricSoftplus"]],
        ("Selu", "alpha gamma"),
    ],
)
def test_fused_gemm_agrees_with_onnxruntime(activation, parameters):
    named = {f"activation_{name}": 0.3 + i for i, name in enumerate(parameters.split())}
    options = {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0, "activation": activation}
    assert_agrees("FusedGemm", normal(4, 3), normal(5, 4), normal(5), **options, **named)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": "Mystery"}, "the activation 'Mystery' is not supported"),
        ({"activation": "Clip", "activation_params": [1.0]}, "'Clip' takes low and high"),
    ],
)
def test_an_activation_that_we_cant_apply_is_refused(options, message):
    with pytest.raises(onnxstep.Error, match=message):
        run_microsoft("FusedConv", normal(1, 1, 3), normal(1, 1, 1), **options)


@pytest.mark.parametrize("flags", range(16))
def test_fused_matmul_agrees_with_onnxruntime_under_every_transposition(flags):
    names = ["transA", "transB", "transBatchA", "transBatchB"]
    options = {name: flags >> i & 1 for i, name in enumerate(names)}
    a, b = normal(3, 3, 3, 3), normal(3, 3, 3, 3, seed=1)
    assert_agrees("FusedMatMul", a, b, alpha=0.25, **options)


def test_fused_matmul_leaves_vectors_untransposed_and_keeps_float64():
    assert_agrees("FusedMatMul", normal(4), normal(2, 5, 4), transA=1, transB=1)
    y = run_microsoft("TransposeMatMul", np.array([[1 + 1e-12]]), np.array([[1.0]]), alpha=2.0)
    assert_array_equal(y, np.array([[2 + 2e-12]]), strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_nhwc_max_pool_agrees_with_onnxruntime(dtype):
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1], "ceil_mode": 1}
    assert_agrees("NhwcMaxPool", codes(2, 8, 7, 3, dtype=dtype), **window)


def test_a_layout_made_for_one_cpu_is_refused_with_advice():
    with pytest.raises(onnxstep.Error, match="again with ORT_ENABLE_EXTENDED"):
        run_op("ReorderInput", normal(1, 8, 2, 2), domain="com.microsoft.nchwc")


# onnxruntime has no CPU kernels for the rest, so they are checked against what they fuse.


def test_channels_last_convolutions():
    x, w, b, last = normal(2, 3, 6, 5), normal(4, 3, 3, 2), normal(4), (0, 2, 3, 1)
    y = run_op("Conv", x, w, b, strides=[2, 1]).transpose(last)
    x = x.transpose(last)
    assert_allclose(run_microsoft("NhwcConv", x, w.transpose(last), b, strides=[2, 1]), y)
    fused = run_microsoft("NhwcFusedConv", x, w, b, y, strides=[2, 1], activation="Relu")
    assert_allclose(fused, np.maximum(2 * y, 0))


@pytest.mark.parametrize(("shape", "is_inner"), [((2, 1, 4, 5), 1), ((1, 3, 4, 5), 0), ((4, 5), 0)])
def test_bias_softmax(shape, is_inner):
    x, bias = normal(2, 3, 4, 5), normal(*shape, seed=1)
    y = run_microsoft("BiasSoftmax", x, bias, axis=2, is_inner_broadcast=is_inner)
    assert_allclose(y, run_op("Softmax", x + bias, axis=2, opset=11), 1e-6)


def test_the_diffusion_and_gemm_fusions():
    x, w, bias = normal(2, 3, 8), normal(8, 8), normal(8, seed=1)
    assert_allclose(run_microsoft("BiasAdd", x, bias, 2 * x), x + bias + 2 * x)
    left, right = np.split(x + bias, 2, axis=-1)
    assert_allclose(run_microsoft("BiasSplitGelu", x, bias), left * run_op("Gelu", right), 1e-6)
    expected = run_op("Gelu", x @ w + bias, approximate="tanh")
    assert_allclose(run_microsoft("GemmFastGelu", x, w, bias), expected, 1e-5, 1e-6)
