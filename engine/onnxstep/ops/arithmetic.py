"""Arithmetic on two or more broadcast inputs. Integer results are exact, and wrap on overflow."""

from functools import partial, reduce
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import single
from onnxstep.ops.elementwise import before_opset_7, binary, broadcast_shape, select
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT64, convert, is_integer, limits, widen
from onnxstep.tensors.values import Tensor


@before_opset_7("Add")
@op("Add", since=7)
def add(a: Tensor, b: Tensor, /) -> Tensor:
    return binary(np.add, a, b)


@before_opset_7("Sub")
@op("Sub", since=7)
def sub(a: Tensor, b: Tensor, /) -> Tensor:
    return binary(np.subtract, a, b)


@before_opset_7("Mul")
@op("Mul", since=7)
def mul(a: Tensor, b: Tensor, /) -> Tensor:
    return binary(np.multiply, a, b)


@before_opset_7("Div")
@op("Div", since=7)
def div(a: Tensor, b: Tensor, /) -> Tensor:
    if not is_integer(a.dtype):
        return binary(np.divide, a, b)
    # NumPy rounds down and ONNX toward zero; they agree once the remainder is gone.
    multiple = binary(np.subtract, a, mod(a, b, fmod=1))
    return np.floor_divide(multiple, b, out=multiple)


@op("Mod", since=10)
def mod(a: Tensor, b: Tensor, /, *, fmod: Literal[0, 1]) -> Tensor:
    if is_integer(a.dtype) and a.size and not b.all():
        raise KernelError("it divides an integer by zero")
    return binary(np.fmod if fmod else np.remainder, a, b)


@before_opset_7("Pow")
@op("Pow", since=7)
def power(base: Tensor, exponent: Tensor, /) -> Tensor:
    if is_integer(base.dtype):
        return _integer_power(base, exponent)
    if exponent.size == 1 and exponent.ndim <= base.ndim and exponent.item() in (2, 3):
        square = binary(np.multiply, base, base)
        return square if exponent.item() == 2 else np.multiply(square, base, out=square)
    result = binary(np.power, base, exponent)
    if (roots := exponent == 0.5).any() and np.signbit(base).any():
        # Along a row with one exponent NumPy takes a square root, which differs at -0 and -inf.
        np.copyto(result, np.inf, where=roots & (base == -np.inf))
        np.absolute(result, out=result, where=roots)
    return result


def _integer_power(base: Tensor, exponent: Tensor) -> Tensor:
    memory.check_fits(broadcast_shape(base.shape, exponent.shape), np.int64)
    if not is_integer(exponent.dtype):
        whole = np.asarray((exponent == np.rint(exponent)) & (np.abs(exponent) < 2.0**62))
        exact = _integer_power(base, np.where(whole, exponent, 0).astype(np.int64))
        rough = binary(np.power, convert(base, FLOAT64), exponent)
        return select(whole, exact, convert(rough, base.dtype))
    negative = exponent < 0
    if np.any(negative & (base == 0)):
        raise KernelError("it raises the integer 0 to a negative power, which divides by zero")
    # Unsigned products wrap as signed ones do. 1 / base**n truncates to 0 unless base is ±1,
    # where only the exponent's parity counts, and wrapping keeps that.
    wrapped = binary(np.power, base.astype(np.uint64), exponent.astype(np.uint64))
    wrapped[negative & (base != 1) & (base != -1)] = 0
    return convert(wrapped, base.dtype)


def _fold(ufunc: np.ufunc, inputs: tuple[Tensor, ...]) -> Tensor:
    if not inputs:
        raise KernelError("it needs at least one input")
    return reduce(partial(binary, ufunc), inputs)


@op("Sum")
def sum_(*inputs: Tensor) -> Tensor:
    return _fold(np.add, inputs)


@op("Mean")
def mean(*inputs: Tensor) -> Tensor:
    total = _fold(np.add, inputs)
    return div(total, np.array(len(inputs), total.dtype))


@op("Max")
def maximum(*inputs: Tensor) -> Tensor:
    return _fold(np.maximum, inputs)


@op("Min")
def minimum(*inputs: Tensor) -> Tensor:
    return _fold(np.minimum, inputs)


@op("Clip", moved={"min": "low", "max": "high"}, widen=False)
def clip(x: Tensor, low: Tensor | None = None, high: Tensor | None = None, /) -> Tensor:
    """An omitted bound is the stored type's finite limit, so it still clips an infinity."""
    lowest, highest = limits(x.dtype)
    floor = lowest if low is None else single(widen(low), "min")
    ceiling = highest if high is None else single(widen(high), "max")
    if is_integer(x.dtype):  # the attributes of old versions are floats
        floor, ceiling = int(max(floor, lowest)), int(min(ceiling, highest))
    x = widen(x)
    number = x.dtype.type
    return x.clip(number(floor), number(ceiling), out=memory.empty(x.shape, x.dtype))
