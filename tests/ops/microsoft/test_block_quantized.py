import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper

import onnxstep
from tests.builders import f32, i64, normal, one_node, run_onnxruntime
from tests.ops.quantised import MICROSOFT, assert_agrees, codes, i32, run_microsoft, scales, u8


def test_each_row_of_packed_zero_points_starts_on_a_new_byte():
    # Three blocks a row leave half a byte spare. Every code is 9, and A sums one from each block.
    b, zero_points = np.full((2, 3, 8), 0x99, np.uint8), u8([0x21, 0xF3, 0x54, 0xF6])
    a = f32([np.arange(48) % 16 == 0])
    scale = f32([[1, 10, 100]] * 2)
    y = run_microsoft("MatMulNBits", a, b, scale, zero_points, K=48, N=2, block_size=16)
    assert y.tolist() == [[8 + 70 + 600, 5 + 40 + 300]]


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("length", "block_size"), [(64, 32), (40, 16), (20, 128)])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_matmul_n_bits_agrees_with_onnxruntime(bits, length, block_size, has_zero_points):
    blocks = -(-length // block_size)
    b = codes(5, blocks, block_size * bits // 8)
    zero_points = codes(5, -(-blocks * bits // 8), seed=1) if has_zero_points else None
    inputs = normal(2, 3, length), b, scales(5, blocks), zero_points, None, normal(5)
    assert_agrees("MatMulNBits", *inputs, K=length, N=5, bits=bits, block_size=block_size)


@pytest.mark.parametrize("zero_points", [None, 8 + normal(5, 3)])
@pytest.mark.parametrize("g_idx", [None, i32(np.arange(48) % 3)])
def test_matmul_n_bits_with_float_zero_points_or_reordered_blocks(zero_points, g_idx):
    inputs = normal(4, 48), codes(5, 3, 8), scales(15), zero_points, g_idx
    assert_agrees("MatMulNBits", *inputs, K=48, N=5, block_size=16)


def test_reordered_blocks_use_their_packed_zero_points():
    # onnxruntime uses 8 here. Every code is 0 and every scale 1, so a weight is -zero_point.
    inputs = np.eye(3, 48, dtype=np.float32), np.zeros((1, 3, 8), np.uint8), f32([1, 1, 1])
    g_idx = i32([2, 0, 1] * 16)
    y = run_microsoft("MatMulNBits", *inputs, u8([0x21, 0x03]), g_idx, K=48, N=1, block_size=16)
    assert y.ravel().tolist() == [-3, -1, -2]


def test_matmul_n_bits_in_float16():
    inputs = np.float16(normal(4, 32)), codes(5, 2, 8), np.float16(scales(5, 2))
    assert_agrees("MatMulNBits", *inputs, K=32, N=5, block_size=16, tolerance=2e-3)


def test_an_empty_weight_leaves_only_the_bias():
    inputs = normal(1, 16), codes(0, 1, 8), scales(0), None, None, f32([1, 2])
    assert run_microsoft("MatMulNBits", *inputs, K=16, N=2, block_size=16).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"N": 4}, "B has shape 5×2×8, but K, N, bits and block_size make it 4×2×8"),
        ({"K": 31}, "A has shape 4×32"),
        ({"bits": 3}, "bits=3 is not supported"),
        ({"weight_prepacked": 1}, "weight_prepacked=1 is not supported"),
    ],
)
def test_matmul_n_bits_refuses_what_doesnt_fit(options, message):
    options = {"K": 32, "N": 5, "block_size": 16, **options}
    with pytest.raises(onnxstep.Error, match=message):
        run_microsoft("MatMulNBits", normal(4, 32), codes(5, 2, 8), scales(5, 2), **options)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_bnb4_agrees_with_onnxruntime(quant_type):
    inputs = normal(4, 21), codes(53), 50 * scales(7)
    assert_agrees("MatMulBnb4", *inputs, K=21, N=5, block_size=16, quant_type=quant_type)


def assert_gather_agrees(data, indices, *parameters, **options):
    """Only as weights can onnxruntime be given 4-bit and 8-bit float tensors."""
    inputs = data, indices, *parameters
    model, feed = one_node("GatherBlockQuantized", *inputs, domain=MICROSOFT, **options)
    del model.graph.input[:]
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in feed.items())
    (expected,) = run_onnxruntime(model, {})
    assert_allclose(onnxstep.run(model, {})["y0"], expected, 1e-6, strict=True)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 1), (1, 1), (2, 1), (-2, -1)])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gathering_4_bit_types(dtype, gather_axis, quantize_axis, has_zero_points):
    data, blocks = codes(4, 35, 20).astype(dtype), (4, 3, 20) if quantize_axis == 1 else (4, 35, 2)
    parameters = [scales(*blocks), codes(*blocks, seed=1).astype(dtype)][: 1 + has_zero_points]
    options = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": 16}
    assert_gather_agrees(data, i64([[3, -1], [0, -4]]), *parameters, **options)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gathering_packed_bytes(bits, has_zero_points):
    parameters = [scales(6, 3), codes(6, -(-3 * bits // 8), seed=1)][: 1 + has_zero_points]
    data = codes(6, 48 * bits // 8)
    assert_gather_agrees(data, i32([5, 1, -2]), *parameters, bits=bits, block_size=16)


@pytest.mark.parametrize("shape", [(6, 1), (1, 1)])
def test_gathering_float8_with_one_block_a_row(shape):
    data = normal(6, 20).astype(ml_dtypes.float8_e4m3fn)
    assert_gather_agrees(data, i64(4), scales(*shape), block_size=0)


def test_an_index_out_of_range_gathers_zeros():
    inputs = np.full((2, 16), 130, np.uint8), i64([1, 2, -3]), np.float16([[1], [3]])
    y = run_microsoft("GatherBlockQuantized", *inputs, bits=8, block_size=16)
    assert_array_equal(y, np.float16([[6] * 16, [0] * 16, [0] * 16]), strict=True)
