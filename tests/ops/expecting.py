"""What the operator tests expect of a result, in a line."""

import re

import numpy as np
import pytest

import onnxstep
from tests.builders import one_node, run_onnxruntime, run_op

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1


def same(actual, expected, dtype=None):
    """Require the same shape and values, and the type of `expected` if it is an array."""
    dtype = dtype or getattr(expected, "dtype", actual.dtype)
    expected = np.asarray(expected, dtype)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype.name.startswith(("float", "bfloat")):  # NumPy can't see a narrow type's NaN
        actual, expected = actual.astype(float), expected.astype(float)
    np.testing.assert_array_equal(actual, expected)


def close(actual, expected, rtol=1e-6, atol=0.0):
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual.astype(float), expected, rtol, atol)


def refused(words):
    return pytest.raises(onnxstep.Error, match=re.escape(words))


def matches_onnxruntime(op, *inputs, **options):
    ours = run_op(op, *inputs, **options)
    theirs = run_onnxruntime(*one_node(op, *inputs, **options))
    for actual, expected in zip(ours if len(theirs) > 1 else [ours], theirs, strict=True):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, 2e-5, 2e-6, strict=True)
        else:
            same(actual, expected)


def counting(*shape, dtype=np.float32):
    """Return 1, 2, 3, ... in a shape, so that a misplaced element shows."""
    return np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape).astype(dtype)


def random_shape(rng, ranks=(1, 4), sizes=(1, 5)):
    rank = rng.integers(*ranks, endpoint=True)
    return tuple(rng.integers(*sizes, size=rank, endpoint=True).tolist())


def random_axes(rng, rank):
    """Return some distinct axes in any order, about half of them counted from the end."""
    axes = rng.permutation(rank)[: rng.integers(1, rank + 1)]
    return axes - rank * rng.integers(0, 2, len(axes))


def generators(count):
    return (np.random.default_rng(seed) for seed in range(count))
