"""Makes a tensor small enough to draw.

Averaging would hide just what a debugger looks for. So each block is instead stood for by one of
its own elements: a NaN, else an Inf, else the one furthest from the tensor's centre.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onnxstep.tensors.statistics import CHUNK, real_numbers
from onnxstep.tensors.values import Tensor

Block = tuple[int, int]  # rows and columns


class Shrunk(NamedTuple):
    values: Tensor  # one for each block
    block: Block
    offsets: Tensor  # of each value in its block, row-major


def shrink(plane: Tensor, rows: int, columns: int, centre: float) -> Shrunk:
    """Reduce a matrix that isn't empty to at most so many rows and columns."""
    block = (_parts(plane.shape[0], rows), _parts(plane.shape[1], columns))
    offsets = _pick(plane, block, _distance_from(centre))
    row, column = np.arange(offsets.shape[0])[:, None], np.arange(offsets.shape[1])
    chosen = plane[row * block[0] + offsets // block[1], column * block[1] + offsets % block[1]]
    return Shrunk(real_numbers(chosen), block, offsets)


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
    return np.unique([starts + _pick(line[None], (1, width), score)[0] for score in scores])


def _parts(size: int, most: int) -> int:
    return -(-size // most)


def _distance_from(centre: float) -> Callable[[Tensor], Tensor]:
    # Halves can't overflow, so only an Inf scores Inf.
    return lambda x: np.abs(x * 0.5 - centre * 0.5)


def _pick(plane: Tensor, block: Block, score: Callable[[Tensor], Tensor]) -> Tensor:
    """Return the offset of the best score in each block, working on a few blocks at a time."""
    height, width = block
    offsets = np.empty((_parts(plane.shape[0], height), _parts(plane.shape[1], width)), np.int64)
    across = min(offsets.shape[1], max(1, 4 * CHUNK // (height * width)))
    down = max(1, 4 * CHUNK // (height * width * across))
    for row in range(0, offsets.shape[0], down):
        band = plane[row * height : (row + down) * height]
        for column in range(0, offsets.shape[1], across):
            tile = real_numbers(band[:, column * width : (column + across) * width])
            with np.errstate(all="ignore"):
                offsets[row : row + down, column : column + across] = _best(score(tile), block)
    return offsets


def _best(scores: Tensor, block: Block) -> Tensor:
    height, width = block
    rows, columns = _parts(scores.shape[0], height), _parts(scores.shape[1], width)
    if scores.shape != (rows * height, columns * width):
        padded = np.full((rows * height, columns * width), -np.inf, scores.dtype)
        padded[: scores.shape[0], : scores.shape[1]] = scores
        scores = padded
    blocks = scores.reshape(rows, height, columns, width).swapaxes(1, 2)
    best: Tensor = blocks.reshape(rows, columns, -1).argmax(axis=2)  # a NaN beats all
    return best
