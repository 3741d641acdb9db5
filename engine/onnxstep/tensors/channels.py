"""Statistics for each channel of a tensor, all taken in the same two passes.

Taking them a channel at a time would, for a last axis, miss the cache at every element.
"""

from collections.abc import Iterator

import numpy as np

from onnxstep.tensors import dtypes
from onnxstep.tensors.statistics import CHUNK, Statistics, real_numbers
from onnxstep.tensors.values import DType, Tensor


def channel_statistics(x: Tensor, group: int) -> list[Statistics]:
    """Return the range, moments and NaN and Inf counts of every `group` positions of axis 0."""
    count = -(-len(x) // group)
    with np.errstate(all="ignore"):
        low, high, (sizes, nans, above, below) = _extremes(x, group, count)
        finite = sizes - nans - above - below
        means, stds = _moments(x, group, low, high, finite)
    figures = {"min": low, "max": high, "mean": means, "std": stds}
    return [
        Statistics(
            size=int(sizes[i]),
            nans=int(nans[i]),
            positive_infs=int(above[i]),
            negative_infs=int(below[i]),
            **{name: each[i].item() for name, each in figures.items() if finite[i]},
        )
        for i in range(count)
    ]


def _pieces(x: Tensor, group: int, first: int = 0) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield small matrices of channels by values, in memory's order, with each row's group."""
    if x.size <= 4 * CHUNK:
        yield real_numbers(x).reshape(len(x), -1), np.arange(first, first + len(x)) // group
        return
    axis = max(range(x.ndim), key=lambda axis: (x.shape[axis] > 1, abs(x.strides[axis])))
    half = x.shape[axis] // 2
    head, tail = np.split(x, [half], axis)
    yield from _pieces(head, group, first)
    yield from _pieces(tail, group, first if axis else first + half)


def _extremes(x: Tensor, group: int, count: int) -> tuple[Tensor, Tensor, Tensor]:
    dtype: DType = real_numbers(x[:0]).dtype
    least, most = dtypes.limits(dtype)
    low, high = np.full(count, most, dtype), np.full(count, least, dtype)
    counts = np.zeros((4, count), np.int64)
    for piece, groups in _pieces(x, group):
        np.add.at(counts[0], groups, piece.shape[1])
        finite: Tensor | bool = np.isfinite(piece)
        if np.all(finite):
            finite = True
        else:
            for row, found in enumerate([np.isnan(piece), piece == np.inf, piece == -np.inf], 1):
                np.add.at(counts[row], groups, found.sum(axis=1))
        np.minimum.at(low, groups, piece.min(axis=1, where=finite, initial=most))
        np.maximum.at(high, groups, piece.max(axis=1, where=finite, initial=least))
    return low, high, counts


def _moments(
    x: Tensor, group: int, low: Tensor, high: Tensor, finite: Tensor
) -> tuple[Tensor, Tensor]:
    """Sums are of distances from each minimum, scaled so that none overflows or loses digits."""
    is_float = low.dtype.kind == "f"
    largest = np.maximum(np.abs(low.astype(np.float64)), np.abs(high.astype(np.float64)))
    scale = np.ldexp(1.0, np.frexp(largest)[1] - 1) if is_float else np.ones(len(low))
    sums, squares = np.zeros(len(low)), np.zeros(len(low))
    for piece, groups in _pieces(x, group):
        if is_float:
            distances = piece / scale[groups, None]
            distances -= (low / scale)[groups, None]
            distances[~np.isfinite(piece)] = 0
        else:
            distances = piece.astype(np.uint64) - low.astype(np.uint64)[groups, None]
            distances = distances.astype(np.float64)
        np.add.at(sums, groups, distances.sum(axis=1))
        np.add.at(squares, groups, np.einsum("ij,ij->i", distances, distances))
    mean = sums / finite
    variance = np.maximum(squares / finite - mean * mean, 0)
    return (low / scale + mean) * scale, np.sqrt(variance) * scale
