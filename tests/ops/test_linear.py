import numpy as np
import pytest

import onnxstep
from tests.builders import f32, i64, normal, parse, run_op
from tests.ops.expecting import (
    close,
    counting,
    generators,
    matches_onnxruntime,
    refused,
    same,
)


@pytest.mark.parametrize(
    "left, right",
    [
        ((3,), (3,)),
        ((3,), (2, 3, 4)),
        ((2, 4, 3), (3,)),
        ((2, 5, 4, 3), (3, 2)),
        ((2, 1, 4, 3), (5, 3, 2)),
        ((4, 3), (2, 3, 2)),
        ((2, 0, 3), (3, 4)),
        ((2, 300, 0), (0, 400)),
    ],
)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "int32", "uint64"])
def test_matmul_of_vectors_matrices_and_batches(left, right, dtype):
    a, b = (counting(*left) % 7).astype(dtype), (counting(*right) % 5).astype(dtype)
    same(run_op("MatMul", a, b), a @ b)


@pytest.mark.parametrize("perm", ["0, 2, 1", "1, 0, 2", "2, 1, 0"])
@pytest.mark.parametrize("right", [(4,), (4, 4), (4, 4, 4)])
def test_matmul_reads_a_transposed_input(perm, right):
    a, b = counting(4, 4, 4), counting(*right)
    text = f"g (float[4, 4, 4] a) => (y) {{ t = Transpose<perm = [{perm}]>(a)  y = MatMul(t, b) }}"
    expected = a.transpose([int(axis) for axis in perm.split(",")]) @ b
    same(onnxstep.run(parse(text, b=b), {"a": a})["y"], expected)


@pytest.mark.parametrize("peak", [100, 2**22, 2**40])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_large_integer_products_are_exact_and_wrap(peak, dtype):
    a, b = np.random.default_rng(0).integers(-peak, peak, (2, 100, 100)).astype(dtype)
    same(run_op("MatMul", a, b), a @ b)


@pytest.mark.parametrize("rows", [1, 40])
def test_zero_times_infinity_is_nan_in_a_product(rows):
    b = np.ones((40, 40), "f4")
    b[3, 5] = np.inf
    assert np.isnan(run_op("MatMul", np.zeros((rows, 40), "f4"), b)).sum() == rows


def test_sizes_that_do_not_multiply_are_named():
    with refused("2×3 can't be multiplied by 4×5: the inner sizes 3 and 4 don't match"):
        run_op("MatMul", normal(2, 3), normal(4, 5))
    with refused("can't take a scalar"):
        run_op("MatMul", f32(1), normal(1))


def test_gemm_agrees_with_onnxruntime():
    for rng in generators(20):
        flip_a, flip_b = rng.integers(2, size=2).tolist()
        a, b = normal(*(2, 3)[:: -1 if flip_a else 1]), normal(*(3, 4)[:: -1 if flip_b else 1])
        c = normal(*[(), (4,), (2, 1), (2, 4)][rng.integers(4)])
        scales = {"alpha": rng.normal(), "beta": rng.normal()}
        matches_onnxruntime(
            "Gemm",
            a,
            b,
            c,
            opset=int(rng.choice([7, 9, 13])),
            transA=flip_a,
            transB=flip_b,
            **scales,
        )


def test_gemm_with_beta_0_ignores_even_a_nan():
    same(run_op("Gemm", f32([[2]]), f32([[3]]), f32(np.nan), beta=0.0), [[6]])


def test_integer_gemm_is_exact():
    a, b, c = i64([[2**30 + 1]]), i64([[2**30 + 1]]), i64([1])
    same(run_op("Gemm", a, b, c, alpha=2.0, beta=-3.0), [[2 * (2**30 + 1) ** 2 - 3]])
    same(run_op("Gemm", i64([[7]]), i64([[1]]), c, alpha=0.5, beta=0.5), i64([[4]]))


def test_gemm_takes_any_rank_only_from_opset_29():
    a, b = counting(2, 3, 4), counting(3, 5)
    same(run_op("Gemm", a, b, transA=1, opset=29), a.transpose(0, 2, 1) @ b)
    with refused("before opset 29 its first input must be a matrix"):
        run_op("Gemm", a, b, transA=1, opset=13)


def test_gemm_broadcasts_its_bias_one_way_and_at_first_only_on_request():
    a, c = f32([[1, 0], [0, 1]]), f32([10, 20])
    same(run_op("Gemm", a, a, c, opset=6, broadcast=1), [[11, 20], [10, 21]])
    with refused("or broadcast=1"):
        run_op("Gemm", a, a, c, opset=6)
    with refused("its bias of shape 2×2 doesn't broadcast to 1×2"):
        run_op("Gemm", a[:1], a, a)


def test_grouped_matmul_gives_each_row_its_chosen_experts():
    x, weights, bias, groups = (
        counting(2, 3),
        counting(3, 4, 3),
        counting(3, 4),
        i64([[2, 0], [2, 2]]),
    )
    expected = [[weights[g] @ x[m] + bias[g] for g in groups[m]] for m in range(2)]
    same(run_op("GroupedMatMul", x, weights, groups, bias, transB=1), expected)
    with refused("group index -1 is out of range for 3 groups"):
        run_op("GroupedMatMul", x, weights, groups - 1, transB=1)


def test_det():
    close(run_op("Det", f32([[1, 2], [3, 4]])), 1 * 4 - 2 * 3)
    same(run_op("Det", np.float16([[[2]], [[-3]]])), np.float16([2, -3]))
    with refused("square matrices"):
        run_op("Det", normal(2, 3))


@pytest.mark.parametrize(
    "equation, shapes",
    [
        ("bhqd, bhkd -> bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ba", [(2, 3)]),
        ("aB,Bc,A", [(2, 3), (3, 4), (5,)]),
        ("ii", [(3, 3)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("i...j,j...", [(2, 4, 1, 3), (3, 5)]),
        ("ij,ij->j", [(1, 3), (2, 3)]),
        (",->", [(), ()]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum_forms(equation, shapes):
    inputs = [counting(*shape, dtype=np.int64) for shape in shapes]
    same(run_op("Einsum", *inputs, equation=equation), np.einsum(equation, *inputs))


def test_a_diagonal_does_not_broadcast():
    with refused("the diagonal of 1×3 needs axes of one size"):
        run_op("Einsum", normal(1, 3), equation="ii->i")


def test_random_einsum_equations():
    sizes = dict(zip("abcde", (2, 3, 1, 4, 2), strict=True))
    for rng in generators(100):
        terms = [
            "".join(rng.choice(list(sizes), rng.integers(4))) for _ in range(rng.integers(1, 5))
        ]
        labels = rng.permutation(sorted(set("".join(terms))))
        equation = ",".join(terms) + "->" + "".join(labels[: rng.integers(4)])
        inputs = [rng.integers(-4, 5, [sizes[c] for c in term]).astype("f4") for term in terms]
        same(run_op("Einsum", *inputs, equation=equation), np.einsum(equation, *inputs))


@pytest.mark.parametrize(
    "equation, words",
    [
        ("ij", "is not an equation for 2 inputs"),
        ("i1,jk", "is not an equation for 2 inputs"),
        ("ijk,jk", "the term 'ijk' doesn't fit the shape 2×3"),
        ("ij,jk", "axes of sizes 3 and 2 share a label"),
        ("ij,ij->z", "each output label"),
    ],
)
def test_a_bad_equation_is_explained(equation, words):
    with refused(words):
        run_op("Einsum", normal(2, 3), normal(2, 3), equation=equation)
