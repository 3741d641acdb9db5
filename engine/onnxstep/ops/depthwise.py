"""Depthwise convolution of images, where copying out every window would cost more than the sums.

Only the horizontal shifts are copied. The vertical ones come from a banded matrix, which holds
the filter once for each of a few output rows.
"""

from collections.abc import Sequence

import numpy as np

from onnxstep.ops.sliding import Slide, windows_of
from onnxstep.tensors import memory
from onnxstep.tensors.constants import prepared
from onnxstep.tensors.values import Tensor

TILE = 4  # output rows in one product; more would mostly multiply by zeros
CHUNK_BYTES = 2 << 20


def suits_bands(x: Tensor, w: Tensor, slides: Sequence[Slide]) -> bool:
    down = slides[0]
    if x.ndim != 4 or w.shape[:2] != (x.shape[1], 1) or not down.stride == down.dilation == 1:
        return False
    # The band's zeros would spread a NaN or an Inf beyond its windows.
    return down.kernel > 1 and bool(np.isfinite(np.vdot(x, x)))


def _bands(w: Tensor) -> Tensor:
    channels, _, height, width = w.shape
    bands = memory.full((channels, 1, TILE, TILE - 1 + height, width), 0, w.dtype)
    for row in range(TILE):
        bands[:, :, row, row : row + height] = w
    return bands.reshape(channels, 1, TILE, -1)


def convolve_in_bands(x: Tensor, w: Tensor, slides: Sequence[Slide], y: Tensor) -> None:
    down, across = slides
    bands, tiles = prepared(_bands, w), -(-down.stops // TILE)
    rows = down._replace(kernel=1, stops=tiles * TILE + down.kernel - 1)
    step = max(CHUNK_BYTES // (rows.stops * across.kernel * across.stops * x.itemsize), 1)
    tiling = Slide(rows.stops * across.kernel, bands.shape[3], TILE * across.kernel, 1, 0, 0, tiles)
    for image, result in zip(x, y, strict=True):
        for start in range(0, len(w), step):
            part = slice(start, start + step)
            shifts = windows_of(image[part], (rows, across))[:, 0].swapaxes(1, 2)
            lines = memory.copy(shifts).reshape(len(shifts), -1, across.stops)
            matrices = windows_of(lines.swapaxes(1, 2), [tiling]).swapaxes(1, 3)
            products = memory.empty((len(lines), tiles, TILE, across.stops), x.dtype)
            np.matmul(bands[part], matrices, out=products)
            result[part] = products.reshape(len(lines), -1, across.stops)[:, : down.stops]
