"""The reductions that make a large tensor fit a picture."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays

from onnxstep.tensors.channels import channel_statistics
from onnxstep.tensors.difference import difference_of
from onnxstep.tensors.distributions import highest, histogram, softmax_of
from onnxstep.tensors.shrinking import outline, shrink
from onnxstep.tensors.statistics import chunks, statistics_of
from tests.builders import f32, normal

PLANES = arrays.arrays(np.float32, arrays.array_shapes(min_dims=2, max_dims=2, max_side=12))
LINES = arrays.arrays(np.float32, st.integers(1, 60))


@given(PLANES, st.integers(1, 5), st.integers(1, 5))
def test_each_block_is_stood_for_by_its_most_extreme_element(plane, rows, columns):
    (values,), (height, width), (offsets,) = shrink(plane[None], rows, columns, 0)
    assert values.shape[0] <= rows and values.shape[1] <= columns
    assert values.shape == (-(-len(plane) // height), -(-plane.shape[1] // width))
    for (row, column), value in np.ndenumerate(values):
        block = plane[row * height :, column * width :][:height, :width]
        np.testing.assert_equal(block[divmod(offsets[row, column], width)], value)
        np.testing.assert_allclose(abs(value), abs(block).max(), atol=1e-44)


def test_shrinking_a_large_plane_keeps_a_nan_an_inf_and_a_low_outlier():
    plane = (normal(1500, 1001) + 100).astype(ml_dtypes.bfloat16).T
    plane[1000, 1499], plane[3, 700], plane[500, 2] = np.nan, -np.inf, 0
    values = shrink(plane[None], 40, 30, centre=100).values[0]
    assert (np.isnan(values[-1, -1]), np.isinf(values).sum(), (values == 0).sum()) == (True, 1, 1)


def test_a_stack_shrinks_as_its_planes_do():
    stack = normal(700, 21, 21)
    expected = abs(stack).reshape(700, 7, 3, 7, 3).max(axis=(2, 4))
    np.testing.assert_array_equal(abs(shrink(stack, 7, 7, 0).values), expected)


@given(LINES, st.integers(1, 6))
def test_an_outline_keeps_the_extremes_and_what_is_not_finite(line, buckets):
    kept = line[outline(line, buckets)]
    assert len(kept) <= 3 * buckets
    assert np.isnan(kept).any() == np.isnan(line).any()
    assert np.isfinite(kept).all() == np.isfinite(line).all()
    assert set(np.sort(line[np.isfinite(line)])[[0, -1]] if np.isfinite(line).any() else ()) <= set(
        kept
    )


def assert_channels_agree(x, group):
    found = channel_statistics(x, group)
    for start, figures in zip(range(0, len(x), group), found, strict=True):
        alone = statistics_of(x[start : start + group])
        for name in ("size", "min", "max", "nans", "positive_infs", "negative_infs"):
            assert getattr(figures, name) == getattr(alone, name)
        largest = max(abs(alone.min or 0), abs(alone.max or 0))
        assert figures.mean == pytest.approx(alone.mean, abs=largest * 1e-12)
        assert figures.std == pytest.approx(alone.std, rel=1e-9)


@given(
    arrays.arrays(st.sampled_from([bool, np.int64, np.uint64, np.float16, float]), (5, 2, 3)),
    st.integers(1, 3),
)
def test_channels_together_have_the_statistics_of_each_alone(x, group):
    assert_channels_agree(x, group)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_channels_of_a_large_tensor_along_any_axis(axis):
    x = normal(90, 100, 110) + 1000
    x[80, 90, 100] = np.nan
    assert_channels_agree(np.moveaxis(x, axis, 0), 7)


def test_a_histogram_counts_as_numpy_does():
    x = normal(200_000).astype(np.float64)
    x[:2] = np.nan, np.inf
    counts, edges = np.histogram(x[2:], 64)
    found = histogram(x, float(x[2:].min()), float(x[2:].max()), 64)
    assert found.counts == counts.tolist()
    np.testing.assert_allclose(found.edges, edges)


def test_histograms_at_the_ends_of_their_types():
    assert histogram(np.array([-1e308, 1e308, 1e308]), -1e308, 1e308, 2).counts == [1, 2]
    assert histogram(np.array([-(2**63), 2**63 - 1]), -(2**63), 2**63 - 1, 2).counts == [1, 1]
    assert histogram(np.array([-1, 1, 1], np.int8), -1, 1, 64) == ([-1, 0, 1, 2], [1, 0, 2])


@given(arrays.arrays(np.float32, st.integers(1, 30), elements=st.sampled_from([0, 1, 2, np.nan])))
def test_the_highest_rank_nan_first_and_equals_in_order(x):
    expected = np.argsort(-np.nan_to_num(x, nan=9), kind="stable")[:4]
    assert highest(np.array_split(x, 5), 4) == expected.tolist()


def test_softmax_of_the_highest_logits():
    logits = normal(150_000) + 1000
    top = highest(chunks(logits), 3)
    powers = np.exp(logits.astype(float) - 1000)
    found = softmax_of(logits[top], logits, float(logits.max()))
    np.testing.assert_allclose(found, np.sort(powers)[:-4:-1] / powers.sum())


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (
            f32([np.nan, np.inf, np.inf, 1]),
            f32([np.nan, np.inf, 0, np.nan]),
            [0, 0, np.inf, np.nan],
        ),
        (np.array([3], np.uint8), np.array([5], np.uint8), [-2]),
        (np.array([2**62 + 1, -(2**63)]), np.array([2**62, 2**62]), [1, -1.5 * 2**63]),
        (np.array([True, False]), np.array([True, True]), [0, -1]),
        (np.array(6e4, np.float16), np.array(-6e4, np.float16), 12e4),
        (normal(300, 400).T, np.ones((400, 300), np.float32), normal(300, 400).T - 1),
    ],
)
def test_a_difference_neither_wraps_nor_invents_nan(a, b, expected):
    np.testing.assert_array_equal(difference_of(a, b), expected)
