"""A narrow or packed matrix is expanded a block at a time."""

import math

import numpy as np
import pytest

import onnxstep
from onnxstep.ops import linear
from onnxstep.tensors import memory
from tests.builders import normal, parse, run_op
from tests.ops.expecting import counting, refused, same
from tests.ops.quantised import assert_agrees, codes, i32, scales

ROWS, COLUMNS = 256, 1000


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(linear, "BLOCK_WEIGHTS", 40_000)


@pytest.fixture
def allocated(monkeypatch):
    """The bytes of each tensor of floats that is wider than float16."""
    sizes, empty = [], memory.empty

    def noting(shape, dtype):
        if np.dtype(dtype) in (np.float32, np.float64):
            sizes.append(math.prod(shape) * np.dtype(dtype).itemsize)
        return empty(shape, dtype)

    monkeypatch.setattr(memory, "empty", noting)
    return sizes


def whole_numbers(*shape):
    return (counting(*shape) % 3 - 1).astype(np.float16)


@pytest.mark.parametrize("left", [(ROWS,), (1, ROWS), (2, 3, ROWS), (0, ROWS)])
def test_matmul(left, allocated):
    a, b = whole_numbers(*left), whole_numbers(ROWS, COLUMNS)
    same(run_op("MatMul", a, b), a @ b)
    assert max(allocated) < b.nbytes / 2


@pytest.mark.parametrize("is_transposed", [0, 1])
def test_gemm(is_transposed, allocated):
    a, b, c = whole_numbers(3, ROWS), whole_numbers(ROWS, COLUMNS), whole_numbers(COLUMNS)
    stored = b.T.copy() if is_transposed else b
    same(run_op("Gemm", a, stored, c, transB=is_transposed, beta=2.0), a @ b + 2 * c)
    assert max(allocated) < b.nbytes / 2


def test_sizes_that_dont_fit_are_named_whole():
    with refused("3×5 can't be multiplied by 256×1000"):
        run_op("MatMul", whole_numbers(3, 5), whole_numbers(ROWS, COLUMNS))


@pytest.mark.parametrize(
    ("zero_points", "g_idx"),
    [
        (None, None),
        (codes(COLUMNS, 4, seed=1), None),
        (8 + normal(COLUMNS, 8), i32(np.arange(ROWS) % 8)),
    ],
)
def test_four_bits(zero_points, g_idx, allocated):
    inputs = normal(3, ROWS), codes(COLUMNS, 8, 16), scales(COLUMNS, 8), zero_points, g_idx
    assert_agrees("MatMulNBits", *inputs, K=ROWS, N=COLUMNS, block_size=32, tolerance=1e-4)
    assert max(allocated) < ROWS * COLUMNS


def embed_and_project(table):
    text = """g (int64[3] ids) => (float16[3, 1000] y) {
        [embed] x = Gather(table, ids)  [head] y = MatMul(x, w) }"""
    return parse(text, table=table, w=np.float16(normal(ROWS, COLUMNS, seed=1)))


@pytest.mark.parametrize("precision", ["fp32", "fp64"])
def test_a_wider_precision_widens_no_weight_whole(precision, allocated):
    table, ids = np.float16(normal(COLUMNS, ROWS)), np.int64([5, 0, 999])
    y = onnxstep.run(embed_and_project(table), {"ids": ids}, precision=precision)["y"]
    exact = np.float64(table[ids]) @ np.float64(np.float16(normal(ROWS, COLUMNS, seed=1)))
    assert y.itemsize * 8 == int(precision[2:])
    np.testing.assert_allclose(y, exact, atol=1000 * np.finfo(y.dtype).eps)
    assert max(allocated) < table.nbytes


def test_a_changed_weight_is_found_without_widening_it_whole(allocated):
    table = np.float16(normal(COLUMNS, ROWS))
    changed = table.copy()
    changed[999] *= 2
    found = onnxstep.compare(
        embed_and_project(table), embed_and_project(changed), {"ids": np.int64([5, 0, 999])}
    )
    assert found.culprits[0].nodes == ("embed",)
    assert "differs in 256 of 256,000 elements" in found.differences[0].message
    assert max(allocated) < table.nbytes
