import math
import statistics as exact
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays

from onnxstep.tensors.statistics import CHUNK, peak, statistics_of
from tests.builders import f32, normal

SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)


@given(arrays.arrays(st.sampled_from([np.float16, np.float32]), SHAPES))
def test_float_figures_agree_with_exact_arithmetic(x):
    found = statistics_of(x)
    finite = x[np.isfinite(x)].tolist()
    assert found.nans == np.isnan(x).sum()
    assert found.positive_infs == (x == np.inf).sum()
    assert found.negative_infs == (x == -np.inf).sum()
    assert found.zeros == (x == 0).sum()
    assert (found.min, found.max) == (min(finite, default=None), max(finite, default=None))
    np.testing.assert_equal(peak(x), float(np.abs(x).max(initial=0)))
    if finite:
        largest = max(map(abs, finite))
        assert abs(x[found.largest_at]) == largest
        assert found.mean == pytest.approx(exact.mean(finite), abs=largest * 1e-14)
        assert found.std == pytest.approx(exact.pstdev(finite), rel=1e-9)


@given(arrays.arrays(arrays.integer_dtypes(endianness="=") | st.just(np.uint64), st.integers(1, 9)))
def test_integer_figures_are_exact(x):
    found, values = statistics_of(x), x.tolist()
    assert (found.min, found.max) == (min(values), max(values))
    assert found.mean == sum(values) / len(values)
    assert found.std == pytest.approx(exact.pstdev(values), rel=1e-9)
    assert peak(x) == float(max(map(abs, values)))


def test_huge_neighbouring_integers_keep_their_spread():
    assert statistics_of(np.array([2**62 + 1, 2**62 + 3])).std == 1


@pytest.mark.parametrize("scale", [1e308, 1e-310])
def test_float64_at_its_limits_neither_overflows_nor_vanishes(scale):
    found = statistics_of(np.array([scale, scale, -scale, -scale]))
    assert (found.mean, found.std) == (0, scale)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float4_e2m1fn", "int4"])
def test_narrow_types_are_summed_widely(name):
    x = np.tile([1, -3], 4096).astype(getattr(ml_dtypes, name))
    found = statistics_of(x)
    assert (found.min, found.max, found.mean, found.std, peak(x)) == (-3, 1, -1, 2, 3)


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[::-1, ::2]])
def test_places_are_found_across_chunks_and_strides(view):
    x = view(normal(3, CHUNK * 3))
    x.flat[[CHUNK + 5, 2 * CHUNK + 1, 3 * CHUNK + 7, 4 * CHUNK]] = [np.inf, np.nan, -50, np.nan]
    found = statistics_of(x)
    assert found.first_inf == np.unravel_index(CHUNK + 5, x.shape)
    assert found.first_nan == np.unravel_index(2 * CHUNK + 1, x.shape)
    assert found.largest_at == np.unravel_index(3 * CHUNK + 7, x.shape)
    assert found.std == pytest.approx(x[np.isfinite(x)].std(dtype=float), rel=1e-12)
    assert math.isnan(peak(x))


def test_a_large_tensor_needs_no_large_temporary():
    x = np.broadcast_to(normal(1000), (10_000, 1000))
    tracemalloc.start()
    found = statistics_of(x)
    used = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.size == 10**7
    assert used < 3e6


def test_peak_looks_inside_any_value():
    assert peak([f32([1]), {"a": f32([-7, 2])}]) == 7
    assert peak([f32([np.inf]), f32([1])]) == math.inf
    assert math.isnan(peak([f32([np.inf]), f32([np.nan]), f32([1])]))
    assert peak(np.array([3 + 4j, 0])) == 5
    assert peak(np.array([False, True])) == 1
    assert [peak(value) for value in (None, [], np.array(["a"], object), f32([]))] == [0] * 4
