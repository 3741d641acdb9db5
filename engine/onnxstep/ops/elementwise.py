"""How elementwise kernels broadcast their inputs and where they put their results."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import numpy.typing as npt

from onnxstep.errors import KernelError
from onnxstep.ops.registry import op
from onnxstep.tensors import memory, threads
from onnxstep.tensors.values import Shape, Tensor, shape_text

SMALL = 8192  # elements: NumPy allocates such a result faster than we can work out its shape


@lru_cache(maxsize=4096)
def broadcast_shape(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise KernelError(
                    f"the shapes {' and '.join(map(shape_text, shapes))} don't broadcast: "
                    f"axis {axis - rank} has sizes {result[axis]} and {size}"
                )
    return tuple(result)


def check_stretches(x: Tensor, shape: Shape, what: str) -> None:
    """Refuse a tensor that can't be broadcast to a shape without changing that shape."""
    sizes = zip(reversed(x.shape), reversed(shape), strict=False)
    if x.ndim > len(shape) or any(size not in (1, target) for size, target in sizes):
        raise KernelError(
            f"its {what} of shape {shape_text(x.shape)} doesn't broadcast to {shape_text(shape)}"
        )


def unary(ufunc: np.ufunc, x: Tensor, dtype: npt.DTypeLike | None = None) -> Tensor:
    """Return `ufunc(x)` as a new writable tensor. Give `dtype` if the result's isn't that of x."""
    if x.size < SMALL:
        return np.asarray(ufunc(x))
    out = memory.empty(x.shape, x.dtype if dtype is None else dtype)
    return threads.elementwise(ufunc, out, x)


def binary(ufunc: np.ufunc, a: Tensor, b: Tensor, dtype: npt.DTypeLike | None = None) -> Tensor:
    """Return `ufunc(a, b)` as a new writable tensor. Give `dtype` if it isn't that of a."""
    shape = a.shape if a.shape == b.shape else broadcast_shape(a.shape, b.shape)
    if a.size < SMALL and (shape == a.shape or a.size * b.size < SMALL):
        return np.asarray(ufunc(a, b))
    out = memory.empty(shape, a.dtype if dtype is None else dtype)
    return threads.elementwise(ufunc, out, a, b)


def blockwise(formula: Callable[[Tensor, Tensor], object], x: Tensor) -> Tensor:
    """Return what `formula(x, out)` writes, a flat block at a time.

    A formula of many steps then works in the cache, and its temporaries are small.
    """
    result = memory.empty(x.shape, x.dtype)
    threads.in_blocks(formula, memory.contiguous(x).reshape(-1), result.reshape(-1))
    return result


def select(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Return `np.where(condition, a, b)`."""
    shape = broadcast_shape(condition.shape, a.shape, b.shape)
    out = memory.empty(shape, a.dtype)
    if out.size < SMALL or a.dtype.hasobject or a.itemsize > 8:
        out[...] = np.where(condition, a, b)
        return out
    # b ^ (a ^ b) * condition picks the same bits with no branch to mispredict.
    code = f"u{a.itemsize}"
    bits = np.bitwise_xor(a.view(code), b.view(code), out=out.view(code))
    bits *= condition
    bits ^= b.view(code)
    return out


def before_opset_7(name: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Also register a binary kernel for the opsets where it had `broadcast` and `axis`."""

    def register(kernel: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @op(name)
        def legacy(a: Tensor, b: Tensor, /, *, broadcast: int, axis: int | None = None) -> Tensor:
            return kernel(a, _aligned(a, b, broadcast, axis))

        return kernel

    return register


def _aligned(a: Tensor, b: Tensor, broadcast: int, axis: int | None) -> Tensor:
    """Give b trailing axes of size 1, so that its first axis meets a's `axis`."""
    if not broadcast and a.shape != b.shape:
        raise KernelError("before opset 7 its inputs must have one shape, unless broadcast=1")
    if broadcast and axis is not None and b.size != 1:
        after = a.ndim - b.ndim - (axis + a.ndim if axis < 0 else axis)
        if not 0 <= after <= a.ndim - b.ndim:
            raise KernelError(f"its second input doesn't fit inside the first from axis {axis}")
        b = b.reshape(b.shape + (1,) * after)
    check_stretches(b, a.shape, "second input")
    return b
