"""The figures for a pair of values."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, strategies as st

from onnxstep.tensors.metrics import measure, sqnr
from tests.builders import f32, i64, normal


@given(st.lists(st.integers(1, 70), min_size=1, max_size=3), st.booleans(), st.booleans())
def test_figures_agree_with_their_definitions(shape, transposed, masked):
    a = normal(*shape).T if transposed else normal(*shape)
    b = a + normal(*a.shape, seed=1) / 100
    mask = (np.arange(a.shape[-1]) % 3 == 0) if masked else None
    keep = np.broadcast_to(True if mask is None else mask, a.shape)
    x, y = a[keep].astype(np.float64), b[keep].astype(np.float64)
    found = measure(a, b, mask, rtol=0.01, atol=0.001)
    norm = np.linalg.norm
    assert found.sqnr_db == pytest.approx(20 * np.log10(norm(x) / norm(x - y)), abs=1e-3)
    assert found.max_abs == pytest.approx(abs(x - y).max())
    assert found.max_rel == pytest.approx((abs(x - y) / abs(x)).max())
    assert found.cosine == pytest.approx(x @ y / norm(x) / norm(y), abs=1e-12)
    assert found.out_of_tolerance == np.mean(abs(x - y) > 0.001 + 0.01 * abs(x))
    assert abs(a - b)[found.worst_index] == pytest.approx(found.max_abs)


@pytest.mark.parametrize(
    ("ours", "theirs", "db"),
    [
        (f32([1, np.nan, -np.inf]), f32([1, np.nan, -np.inf]), 300),
        (f32([]), f32([]), 300),
        (f32([1, 2]), f32([1, np.nan]), -300),
        (f32([np.inf]), f32([-np.inf]), -300),
        (f32([1, 2]), f32([[1, 2]]), -300),
        ([f32([1])], [f32([1]), f32([1])], -300),
        (f32([0]), f32([1]), 0),
        (f32([1]), f32([0]), 0),
        (f32([1e-30]), f32([1]), -299.9),
        (f32([3e38, 0]), f32([3e38, 1]), 299.9),
        (f32([1e-30]), f32([1.1e-30]), 20),
        (np.array([1e200]), np.array([1.1e200]), 20),
        (np.uint8([200]), np.uint8([220]), 20),
        ({"a": f32(10)}, {"a": 11.0}, 20),
        (np.array(["a"] * 100, object), np.array(["a"] * 99 + ["b"]), 20),
    ],
)
def test_sqnr_at_the_edges(ours, theirs, db):
    assert sqnr(ours, theirs) == pytest.approx(db, abs=1e-3)


def test_large_integers_keep_their_last_digit():
    assert measure(i64([2**62]), i64([2**62 + 1])).max_abs == 1


def test_ulps_are_those_of_the_coarser_type():
    assert measure(f32([1]), f32([1 + 3 * 2.0**-23])).max_ulps == 3
    found = measure(f32([1]), np.array([1 + 2.0**-6], ml_dtypes.bfloat16))
    assert (found.max_ulps, found.differences) == (2, ("type: float32 against bfloat16",))


def test_shapes_and_nans_are_named():
    assert measure(f32([1, 2]), f32([1])).differences == ("shape: float32 2 against float32 1",)
    found = measure(f32([1, 2, 3]), f32([1.5, np.nan, 3]))
    assert found.differences == ("NaN: 0 only in ours, 1 only in theirs",)
    assert (found.max_abs, found.worst_index) == (0.5, (1,))


def test_no_temporary_is_as_large_as_the_tensors():
    a = normal(2000, 2000).T
    b = a * np.float32(1.01)
    tracemalloc.start()
    found = measure(a, b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.sqnr_db == pytest.approx(40, abs=0.01)
    assert peak < a.nbytes / 2
