"""Operators that reorder or repeat a tensor's elements."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import axis_index, integer, integers, single
from onnxstep.ops.elementwise import broadcast_shape, select
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.values import Shape, Tensor, describe


@op("Transpose", widen=False)
def transpose(x: Tensor, /, *, perm: Sequence[int] | None = None) -> Tensor:
    if perm is not None and sorted(perm) != list(range(x.ndim)):
        raise KernelError(f"perm={list(perm)} must name each of the input's {x.ndim} axes once")
    return x.transpose(perm)


@op("Expand", since=8, widen=False)
def expand(x: Tensor, shape: Tensor, /) -> Tensor:
    target = broadcast_shape(x.shape, tuple(integers(shape, "shape")))
    return x if target == x.shape else memory.full(target, x, x.dtype)


@op("Tile", since=6, widen=False)
def tile(x: Tensor, repeats: Tensor, /) -> Tensor:
    counts = integers(repeats, "repeats")
    if len(counts) != x.ndim or min(counts, default=0) < 0:
        raise KernelError(f"it needs {x.ndim} repeats, none of them negative, not {counts}")
    pairs = list(zip(counts, x.shape, strict=True))
    y = memory.empty([count * size for count, size in pairs], x.dtype)
    if y.size:
        spaced = x.reshape([each for size in x.shape for each in (1, size)])
        y.reshape([each for pair in pairs for each in pair])[...] = spaced
    return y


@op("Tile", widen=False)
def tile_one_axis(x: Tensor, tiles: Tensor, axis: Tensor, /) -> Tensor:
    repeats = np.ones(x.ndim, np.int64)
    repeats[axis_index(int(single(axis, "axis")), x.ndim)] = int(single(tiles, "tiles"))
    return tile(x, repeats)


@op("Trilu", since=14, widen=False)
def trilu(x: Tensor, k: Tensor | None = None, /, *, upper: int) -> Tensor:
    if x.ndim < 2:
        raise KernelError("its input must have at least 2 axes")
    rows, columns = x.shape[-2:]
    diagonal = 0 if k is None else min(max(integer(k, "k"), -rows), columns)
    keep = (
        ~np.tri(rows, columns, diagonal - 1, bool)
        if upper
        else np.tri(rows, columns, diagonal, bool)
    )
    return select(keep, x, blank(x))


def blank(like: Tensor) -> Tensor:
    """Return the scalar that fills a gap in a tensor: zero, False or the empty string."""
    return np.array("", object) if like.dtype.hasobject else np.zeros((), like.dtype)


def _image_shape(x: Tensor, blocksize: int) -> Shape:
    if x.ndim != 4:
        raise KernelError(f"its input must be N×C×H×W, but is {describe(x)}")
    if blocksize < 1:
        raise KernelError(f"blocksize={blocksize} must be positive")
    return x.shape


@op("DepthToSpace", widen=False)
def depth_to_space(x: Tensor, /, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, channels, height, width = _image_shape(x, blocksize)
    depth, spare = divmod(channels, blocksize**2)
    if spare:
        raise KernelError(f"{channels} channels don't divide into blocks of {blocksize**2}")
    if mode == "DCR":
        blocks = np.moveaxis(x.reshape(batch, blocksize, blocksize, depth, height, width), 3, 1)
    else:
        blocks = x.reshape(batch, depth, blocksize, blocksize, height, width)
    y = memory.empty((batch, depth, height * blocksize, width * blocksize), x.dtype)
    for row, column in np.ndindex(blocksize, blocksize) if y.size else ():
        y[..., row::blocksize, column::blocksize] = blocks[:, :, row, column]
    return y


@op("SpaceToDepth", widen=False)
def space_to_depth(x: Tensor, /, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, channels, height, width = _image_shape(x, blocksize)
    if height % blocksize or width % blocksize:
        raise KernelError(f"{height}×{width} doesn't divide into blocks of {blocksize}×{blocksize}")
    rows, columns = height // blocksize, width // blocksize
    blocks = x.reshape(batch, channels, rows, blocksize, columns, blocksize)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    y = memory.copy(blocks.transpose(order))
    return y.reshape(batch, channels * blocksize**2, rows, columns)


@op("ReverseSequence", since=10, widen=False)
def reverse_sequence(
    x: Tensor, lengths: Tensor, /, *, batch_axis: Literal[0, 1], time_axis: Literal[0, 1]
) -> Tensor:
    if batch_axis == time_axis or x.ndim < 2:
        raise KernelError("it needs a batch axis and a different time axis")
    batch, longest = x.shape[batch_axis], x.shape[time_axis]
    counts = integers(lengths, "sequence lengths")
    if len(counts) != batch or not all(0 <= count <= longest for count in counts):
        raise KernelError(f"it needs {batch} sequence lengths from 0 to {longest}, not {counts}")
    y = memory.copy(x)
    source, target = x.swapaxes(0, batch_axis), y.swapaxes(0, batch_axis)
    for row, count in enumerate(counts):
        target[row, :count] = source[row, :count][::-1]
    return y
