"""How a tensor's values are spread, and which are the highest. All work a chunk at a time."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from onnxstep.tensors.statistics import Number, chunks
from onnxstep.tensors.values import Tensor


class Histogram(NamedTuple):
    """Bin `i` counts the finite values from `edges[i]` up to, but without, `edges[i + 1]`.

    The last bin of floats includes its upper edge.
    """

    edges: list[Number]
    counts: list[int]


def histogram(x: Tensor, low: Number, high: Number, bins: int) -> Histogram:
    """Count the values from low to high. If those are integers, so are the edges."""
    if isinstance(low, int) and isinstance(high, int):
        return _integer_histogram(x, low, high, bins)
    low, high = np.float64(low), np.float64(high)  # or NumPy would round them to the tensor's type
    if low == high:
        return Histogram([float(low)] * 2, [sum(len(each) for each in _between(x, low, high))])
    # At a power of two near the largest value, the span can neither overflow nor vanish.
    scale = math.ldexp(1, math.frexp(max(-low, high))[1] - 1)
    start, span = low / scale, high / scale - low / scale
    counts = np.zeros(bins, np.int64)
    for chunk in _between(x, low, high):
        places = np.divide(chunk, scale, dtype=np.float64)
        places -= start
        places *= bins / span
        counts += np.bincount(np.minimum(places.astype(np.intp), bins - 1), minlength=bins)
    edges: list[Number] = [float((start + span * i / bins) * scale) for i in range(bins)]
    return Histogram([*edges, float(high)], counts.tolist())


def _integer_histogram(x: Tensor, low: int, high: int, bins: int) -> Histogram:
    width = (high - low) // bins + 1
    counts = np.zeros((high - low) // width + 1, np.int64)
    for chunk in _between(x, low, high):
        places = (chunk.astype(np.uint64) - np.uint64(low % 2**64)) // np.uint64(width)
        counts += np.bincount(places.astype(np.intp), minlength=len(counts))
    return Histogram([low + width * i for i in range(len(counts) + 1)], counts.tolist())


def _between(x: Tensor, low: Number, high: Number) -> Iterator[Tensor]:
    for chunk in chunks(x):
        inside = (chunk >= low) & (chunk <= high)
        yield chunk if inside.all() else chunk[inside]


def highest(pieces: Iterable[Tensor], count: int) -> list[int]:
    """Return the flat positions of the highest values. NaN ranks first; of equals, the earliest."""
    values: Tensor | None = None
    positions, seen = np.zeros(0, np.int64), 0
    for piece in pieces:
        if values is None:
            values = piece[:0]
        if len(values) < count:
            found = np.arange(len(piece))
        elif np.isnan(values[-1]):
            break
        else:
            found = np.flatnonzero(~(piece <= values[-1]))
        values = np.concatenate([values, piece[found]])
        positions = np.concatenate([positions, seen + found])
        order = np.lexsort((-positions, values))[::-1][:count]
        values, positions, seen = values[order], positions[order], seen + len(piece)
    return [int(position) for position in positions]


def softmax_of(chosen: Tensor, logits: Tensor, top: float) -> Tensor:
    """Return the probabilities of some of the logits, whose maximum is `top`."""
    with np.errstate(all="ignore"):
        total = sum(np.exp(chunk.astype(np.float64) - top).sum() for chunk in chunks(logits))
        return np.asarray(np.exp(chosen.astype(np.float64) - top) / total)
