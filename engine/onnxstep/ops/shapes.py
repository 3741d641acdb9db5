"""Operators that read or change a tensor's shape and leave its elements in order."""

import math

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import axis_index, axis_indices, integers
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor, Value, shape_text


@op("Identity", widen=False)
def identity(x: Value, /) -> Value:
    return x


@op("Shape", widen=False)
def shape_of(x: Tensor, /, *, start: int = 0, end: int | None = None) -> Tensor:
    return np.array(x.shape[start:end], np.int64)


@op("Size", widen=False)
def size_of(x: Tensor, /) -> Tensor:
    return np.array(x.size, np.int64)


@op("Reshape", moved={"shape": "shape"}, widen=False)
def reshape(x: Tensor, shape: Tensor, /, *, allowzero: int = 0) -> Tensor:
    asked = sizes = integers(shape, "shape")
    if 0 in asked and not allowzero:
        if 0 in asked[x.ndim :]:
            raise KernelError(f"a 0 in the shape {asked} copies an axis that the input lacks")
        sizes = [size or x.shape[axis] for axis, size in enumerate(asked)]
    if sizes.count(-1) > 1 or min(sizes, default=0) < -1:
        raise KernelError(f"the shape {asked} may have one -1 and no other negative size")
    known = abs(math.prod(sizes))
    if (not known or x.size % known) if -1 in sizes else known != x.size:
        raise KernelError(f"{shape_text(x.shape)} ({x.size} elements) can't be reshaped to {asked}")
    return memory.contiguous(x).reshape(sizes)


@op("Flatten", widen=False)
def flatten(x: Tensor, /, *, axis: int) -> Tensor:
    axis = axis if axis == x.ndim else axis_index(axis, x.ndim)
    return memory.contiguous(x).reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@op("Squeeze", moved={"axes": "axes"}, widen=False)
def squeeze(x: Tensor, axes: Tensor | None = None, /) -> Tensor:
    if axes is None:
        return x.squeeze()
    chosen = {axis_index(axis, x.ndim) for axis in integers(axes, "axes")}
    for axis in chosen:
        if x.shape[axis] != 1:
            raise KernelError(f"axis {axis} has size {x.shape[axis]}, so it can't be squeezed")
    return x.squeeze(tuple(chosen))


@op("Unsqueeze", moved={"axes": "axes"}, widen=False)
def unsqueeze(x: Tensor, axes: Tensor, /) -> Tensor:
    listed, sizes = integers(axes, "axes"), list(x.shape)
    for axis in sorted(axis_indices(listed, x.ndim + len(listed))):
        sizes.insert(axis, 1)
    return x.reshape(sizes)
