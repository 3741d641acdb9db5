"""Gathering, scattering and picking by value."""

import math
from fractions import Fraction

import numpy as np
import pytest

import onnxstep
from tests.builders import f32, i64, normal, parse, run_op
from tests.ops.expecting import (
    INT64_MAX,
    INT64_MIN,
    counting,
    generators,
    matches_onnxruntime,
    random_shape,
    refused,
    same,
)

REDUCTIONS = {
    "none": lambda values: values[-1],
    "add": sum,
    "mul": math.prod,
    "max": max,
    "min": min,
    "mean": lambda values: Fraction(sum(values), len(values)),
}


def element_indices(rng, shape):
    axis = int(rng.integers(-len(shape), len(shape)))
    sizes = [rng.integers(1, size + 1) for size in shape]
    sizes[axis] = rng.integers(1, 7)
    return axis, rng.integers(-shape[axis], shape[axis], sizes)


def tuple_indices(rng, sizes, outer):
    return rng.integers(-i64(sizes), i64(sizes), (*outer, len(sizes)))


def scattered(x, writes, reduction):
    groups = {place: [int(x[place])] for place in np.ndindex(x.shape)}
    for place, value in writes:
        groups[tuple(np.mod(place, x.shape))].append(int(value))
    results = [REDUCTIONS[reduction](values) for values in groups.values()]
    return np.reshape(list(map(math.floor if x.dtype.kind == "i" else float, results)), x.shape)


def test_gathers_agree_with_onnxruntime():
    for rng in generators(40):
        x = counting(*random_shape(rng))
        axis, indices = element_indices(rng, x.shape)
        matches_onnxruntime("GatherElements", x, indices, axis=axis, opset=13)
        anywhere = rng.integers(-x.shape[axis], x.shape[axis], random_shape(rng, (0, 2), (0, 3)))
        matches_onnxruntime("Gather", x, anywhere.astype("int32"), axis=axis, opset=13)
        batch = int(rng.integers(x.ndim))
        sizes = x.shape[batch : rng.integers(batch, x.ndim) + 1]
        tuples = tuple_indices(rng, sizes, x.shape[:batch] + random_shape(rng, (0, 2)))
        matches_onnxruntime("GatherND", x, tuples, batch_dims=batch, opset=13)


def test_gather_wraps_a_range_from_negative_to_positive_and_reads_views():
    text = """g (float[2, 3] x) => (y) {
        t = Transpose(x)  indices = Range(start, limit, one)  y = Gather(t, indices) }"""
    model = parse(text, start=i64(-1), limit=i64(2), one=i64(1))
    same(onnxstep.run(model, {"x": counting(2, 3)})["y"], [[3, 6], [1, 4], [2, 5]])


@pytest.mark.parametrize("dtype", [object, "bfloat16", "int4", bool])
def test_gathering_one_element_of_any_type(dtype):
    x = np.array(["a", "b"] if dtype is object else [0, 1], dtype)
    same(run_op("Gather", x, i64(1)), x[1, ...])
    same(run_op("GatherND", x, i64([1])), x[1, ...])


@pytest.mark.parametrize("index", [3, -4, INT64_MIN])
@pytest.mark.parametrize(
    "op", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"]
)
def test_an_index_out_of_range_is_named(op, index):
    indices = i64([[0], [index]] if op.endswith("ND") else [0, index])
    updates = [normal(2)] if op.startswith("Scatter") else []
    with refused(f"index {index} is out of range for axis 0 of size 3"):
        run_op(op, normal(3), indices, *updates)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("dtype", ["f4", "int64"])
def test_scatters_apply_every_update(reduction, dtype):
    for rng in generators(20):
        x = rng.integers(-4, 5, random_shape(rng, (1, 3), (1, 3))).astype(dtype)
        axis, indices = element_indices(rng, x.shape)
        updates = rng.integers(-4, 5, indices.shape).astype(dtype)
        a = axis % x.ndim
        writes = [((*p[:a], indices[p], *p[a + 1 :]), u) for p, u in np.ndenumerate(updates)]
        y = run_op("ScatterElements", x, indices, updates, axis=axis, reduction=reduction)
        same(y, scattered(x, writes, reduction), dtype)

        depth, outer = rng.integers(x.ndim + 1), random_shape(rng, (0, 2), (0, 3))
        tuples = tuple_indices(rng, x.shape[:depth], outer)
        updates = rng.integers(-4, 5, outer + x.shape[depth:]).astype(dtype)
        q = len(outer)
        writes = [((*tuples[p[:q]], *p[q:]), u) for p, u in np.ndenumerate(updates)]
        y = run_op("ScatterND", x, tuples, updates, reduction=reduction)
        same(y, scattered(x, writes, reduction), dtype)


def test_scatter_is_the_old_name_of_scatter_elements():
    same(run_op("Scatter", f32([[1, 2]]), i64([[1]]), f32([[9]]), axis=1, opset=9), [[1, 9]])


def test_scattered_sums_neither_stall_nor_overflow():
    ones = np.ones(4096, "f2")
    y = run_op("ScatterElements", ones[:1] * 0, i64([0] * 4096), ones, reduction="add")
    same(y, np.float16([4096]))
    y = run_op(
        "ScatterElements", i64([INT64_MAX]), i64([0]), i64([INT64_MAX - 1]), reduction="mean"
    )
    same(y, [INT64_MAX - 1])


def test_updates_do_not_broadcast():
    with refused("its updates must have shape 2×3, not 3"):
        run_op("ScatterND", normal(4, 3), i64([[0], [1]]), normal(3))


def test_tensor_scatter_writes_each_row_at_its_own_index():
    cache, update = np.zeros((2, 3), "f4"), counting(2, 2)
    same(run_op("TensorScatter", cache, update, axis=1), [[1, 2, 0], [3, 4, 0]])
    y = run_op("TensorScatter", cache, update, i64([1, 5]), axis=1, mode="circular")
    same(y, [[0, 1, 2], [4, 0, 3]])
    with refused("2 entries from index 2 don't fit a cache of 3"):
        run_op("TensorScatter", cache, update, i64([1, 2]), axis=1)


def test_compress_drops_what_its_condition_does_not_reach():
    same(run_op("Compress", counting(2, 3), np.array([False, True]), axis=-1), [[2], [5]])
    same(run_op("Compress", counting(2, 3), np.array([True, False, False, True])), [1, 4])


def test_non_zero():
    same(run_op("NonZero", f32([[0, np.nan], [2, -0.0]])), i64([[0, 1], [1, 0]]))
    assert run_op("NonZero", f32(5)).shape == (0, 1)
    assert run_op("NonZero", normal(2, 0)).shape == (2, 0)


@pytest.mark.parametrize("order", [0, 1])
def test_unique_agrees_with_onnxruntime(order):
    for rng in generators(20):
        x = rng.integers(-1, 2, random_shape(rng, (1, 3), (1, 4))).astype("f4")
        where = {"axis": int(rng.integers(-x.ndim, x.ndim))} if rng.integers(3) else {}
        matches_onnxruntime("Unique", x, outputs=4, opset=11, sorted=order, **where)


def test_unique_strings_nans_and_nothing():
    rows = np.array([["b", "a"], ["a", "z"], ["b", "a"]], object)
    same(run_op("Unique", rows, axis=0), [["a", "z"], ["b", "a"]])
    same(run_op("Unique", f32([np.nan, 1, np.nan])), [1, np.nan])
    same(run_op("Unique", normal(0, 2), axis=0), normal(0, 2))


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("length", [9, 300])
@pytest.mark.parametrize(
    "pool",
    [
        f32([-np.inf, -2, -0.0, 0, 1e-40, 3, np.inf, np.nan]),
        i64([INT64_MIN, -1, 0, INT64_MAX]),
        np.arange(200, dtype="u1"),
    ],
)
def test_top_k_puts_the_lower_index_first_among_equals(largest, length, pool):
    x = np.random.default_rng(0).choice(pool, (length, 3))
    values, indices = run_op("TopK", x, i64([5]), axis=0, largest=largest, outputs=2)
    for column, found in zip(x.T.tolist(), indices.T, strict=True):
        keys = [(1, 0) if math.isnan(value) else (0, value) for value in column]
        same(found, i64(sorted(range(length), key=keys.__getitem__, reverse=bool(largest))[:5]))
    same(values, np.take_along_axis(x, indices, 0))


def test_top_k_takes_an_attribute_before_opset_10_and_checks_k():
    same(run_op("TopK", f32([1, 3, 2]), opset=9, k=2, outputs=2)[1], [1, 2])
    same(run_op("TopK", f32([1, 3, 2]), i64([0]), outputs=2)[0], [])
    with refused("k=4 is out of range for axis 0 of size 3"):
        run_op("TopK", f32([1, 3, 2]), i64([4]), outputs=2)
