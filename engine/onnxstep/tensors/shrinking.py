"""Makes a tensor small enough to draw.

Averaging would hide just what a debugger looks for. So each block is instead stood for by one of
its own elements: a NaN, else an Inf, else the one furthest from the tensor's centre.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from onnxstep.tensors.statistics import CHUNK, real_numbers
from onnxstep.tensors.values import Tensor

Block = tuple[int, int]  # rows and columns


class Shrunk(NamedTuple):
    values: Tensor  # one for each block
    block: Block
    offsets: Tensor  # of each value in its block, row-major


def shrink(stack: Tensor, rows: int, columns: int, centre: float) -> Shrunk:
    """Reduce each matrix of a stack that isn't empty to at most so many rows and columns."""
    block = (_parts(stack.shape[1], rows), _parts(stack.shape[2], columns))
    offsets = _pick(stack, block, _distance_from(centre))
    return Shrunk(real_numbers(picked(stack, block, offsets)), block, offsets)


def picked(stack: Tensor, block: Block, offsets: Tensor) -> Tensor:
    """Return the element at its offset in each block."""
    height, width = block
    plane, row, column = np.ix_(*map(np.arange, offsets.shape))
    chosen: Tensor = stack[plane, row * height + offsets // width, column * width + offsets % width]
    return chosen


def outline(line: Tensor, buckets: int) -> Tensor:
    """Return the positions that keep a line's look: each bucket's lowest, highest, NaN or Inf."""
    if len(line) <= 2 * buckets:
        return np.arange(len(line))
    width = _parts(len(line), buckets)
    scores: list[Callable[[Tensor], Tensor]] = [
        lambda x: np.where(np.isfinite(x), x, -np.inf),
        lambda x: np.where(np.isfinite(x), -1.0 * x, -np.inf),
        _distance_from(0),
    ]
    starts = np.arange(0, len(line), width)
    return np.unique([starts + _pick(line[None, None], (1, width), score) for score in scores])


def _parts(size: int, most: int) -> int:
    return -(-size // most)


def _distance_from(centre: float) -> Callable[[Tensor], Tensor]:
    # Halves can't overflow, so only an Inf scores Inf.
    return lambda x: np.abs(x * 0.5 - centre * 0.5)


def _pick(stack: Tensor, block: Block, score: Callable[[Tensor], Tensor]) -> Tensor:
    """Return the offset of the best score in each block, working on a tile of blocks at a time."""
    sizes = (1, *block)
    offsets = np.empty(list(map(_parts, stack.shape, sizes)), np.int64)
    tile, room = [1, 1, 1], 4 * CHUNK // math.prod(block)
    for axis in (2, 1, 0):
        tile[axis] = max(1, min(offsets.shape[axis], room))
        room //= tile[axis]
    for corner in product(*map(range, (0, 0, 0), offsets.shape, tile)):
        cells = tuple(slice(at, at + count) for at, count in zip(corner, tile, strict=True))
        part = [slice(c.start * size, c.stop * size) for c, size in zip(cells, sizes, strict=True)]
        with np.errstate(all="ignore"):
            offsets[cells] = _best(score(real_numbers(stack[tuple(part)])), block)
    return offsets


def _best(scores: Tensor, block: Block) -> Tensor:
    height, width = block
    count, rows, columns = map(_parts, scores.shape, (1, *block))
    if scores.shape[1:] != (rows * height, columns * width):
        padded = np.full((count, rows * height, columns * width), -np.inf, scores.dtype)
        padded[:, : scores.shape[1], : scores.shape[2]] = scores
        scores = padded
    blocks = scores.reshape(count, rows, height, columns, width).swapaxes(2, 3)
    best: Tensor = blocks.reshape(count, rows, columns, -1).argmax(axis=3)  # a NaN beats all
    return best
