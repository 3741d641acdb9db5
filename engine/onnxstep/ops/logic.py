"""Comparisons, Boolean and bitwise logic, and Where."""

from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.elementwise import before_opset_7, binary, select, unary
from onnxstep.ops.registry import op
from onnxstep.tensors.values import Tensor, describe


def _register(name: str, since: int, ufunc: np.ufunc, dtype: type | None) -> None:
    @op(name, since=since)
    def kernel(a: Tensor, b: Tensor, /) -> Tensor:
        return binary(ufunc, a, b, dtype)

    if since == 7:
        before_opset_7(name)(kernel)


_register("Equal", 7, np.equal, bool)
_register("Greater", 7, np.greater, bool)
_register("Less", 7, np.less, bool)
_register("GreaterOrEqual", 12, np.greater_equal, bool)
_register("LessOrEqual", 12, np.less_equal, bool)
_register("And", 7, np.logical_and, bool)
_register("Or", 7, np.logical_or, bool)
_register("Xor", 7, np.logical_xor, bool)
_register("BitwiseAnd", 18, np.bitwise_and, None)
_register("BitwiseOr", 18, np.bitwise_or, None)
_register("BitwiseXor", 18, np.bitwise_xor, None)


@op("Not")
def not_(x: Tensor, /) -> Tensor:
    return unary(np.logical_not, x, bool)


@op("BitShift", since=11)
def bit_shift(x: Tensor, count: Tensor, /, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    """As in ONNX, NumPy leaves only the sign's fill when a count is negative or too large."""
    return binary(np.left_shift if direction == "LEFT" else np.right_shift, x, count)


@op("IsNaN", since=9)
def is_nan(x: Tensor, /) -> Tensor:
    return unary(np.isnan, x, bool)


@op("IsInf", since=10)
def is_inf(x: Tensor, /, *, detect_negative: int, detect_positive: int) -> Tensor:
    found = unary(np.isinf, x, bool)
    if not detect_negative:
        found &= x > 0
    if not detect_positive:
        found &= x < 0
    return found


@op("Where", since=9, widen=False)
def where(condition: Tensor, a: Tensor, b: Tensor, /) -> Tensor:
    if condition.dtype != bool:
        raise KernelError(f"its condition must be bool, but is {describe(condition)}")
    return select(condition, a, b)
