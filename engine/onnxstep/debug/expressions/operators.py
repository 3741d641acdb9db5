"""Arithmetic, comparisons and indexing, with NumPy's meaning and a check on each result's size."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxstep.debug.expressions import limits
from onnxstep.debug.expressions.limits import CostError, ExpressionError
from onnxstep.tensors import dtypes
from onnxstep.tensors.statistics import holds_numbers
from onnxstep.tensors.values import Tensor, shape_text

Binary = Callable[[Any, Any], Any]
_PLAIN = (int, float, bool)


def as_tensor(value: Any) -> Tensor:
    """Return a number, a text, a list or a tensor as a tensor of a type that NumPy computes in."""
    if isinstance(value, np.ndarray):
        return dtypes.widen(value)
    if isinstance(value, list | tuple):
        return _stacked([as_tensor(item) for item in value])
    if isinstance(value, str):
        return np.array(value, dtypes.STRING)
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return np.asarray(float(value))
    if isinstance(value, int | float | complex | np.generic):
        return dtypes.widen(np.asarray(value))
    kind = "A map" if isinstance(value, dict) else repr(value)
    raise ExpressionError(f"{kind} can't be used as a tensor.")


def _stacked(items: list[Tensor]) -> Tensor:
    if not items:
        return np.zeros(0, np.int64)
    if any(item.shape != items[0].shape for item in items):
        raise ExpressionError("The items of a list must have one shape to be used as a tensor.")
    if len({holds_numbers(item.dtype) for item in items}) > 1:
        raise ExpressionError("A list that mixes text and numbers can't be used as a tensor.")
    limits.check_result((len(items), *items[0].shape), items)
    return np.stack(items)


def numbers(value: Any) -> Any:
    """Return an operand as numbers. Python's stay as they are, so `x * 2.0` keeps x's type."""
    if type(value) in _PLAIN:
        return value
    x = as_tensor(value)
    if not holds_numbers(x.dtype):
        raise ExpressionError("Text can be compared and searched, but not computed with.")
    return x


def wide_numbers(value: Any) -> Any:
    """Return numbers with integers in 64 bits, so that a difference of uint8 doesn't wrap round."""
    x = numbers(value)
    if isinstance(x, np.ndarray) and x.dtype.kind in "biu" and x.itemsize < 8:
        return x.astype(np.int64)
    return int(x) if isinstance(x, bool) else x


def check_broadcast(operands: Sequence[Any]) -> None:
    tensors = [x for x in operands if isinstance(x, np.ndarray) and x.ndim]
    if len(tensors) < 2:
        return
    try:
        shape = np.broadcast_shapes(*(x.shape for x in tensors))
    except ValueError:
        shapes = " and ".join(shape_text(x.shape) for x in tensors)
        raise ExpressionError(f"The shapes {shapes} don't broadcast together.") from None
    limits.check_result(shape, tensors)


def _arithmetic(apply: Binary, prepare: Callable[[Any], Any] = wide_numbers) -> Binary:
    def run(left: Any, right: Any) -> Any:
        left, right = prepare(left), prepare(right)
        check_broadcast((left, right))
        try:
            result = apply(left, right)
        except ZeroDivisionError:
            return apply(np.float64(left), right)
        if type(result) is int:
            limits.check_integer_bits(result.bit_length())
        return result

    return run


def _power(base: Any, exponent: Any) -> Any:
    if type(base) is int and type(exponent) is int and exponent >= 0:
        limits.check_integer_bits((base.bit_length() - 1) * exponent)
        return base**exponent
    if type(base) is int and type(exponent) is int:
        base = float(base)
    return np.power(base, exponent).item() if _are_plain(base, exponent) else base**exponent


def _are_plain(left: Any, right: Any) -> bool:
    return type(left) in _PLAIN and type(right) in _PLAIN


def matmul(left: Any, right: Any) -> Any:
    a, b = np.asarray(wide_numbers(left)), np.asarray(wide_numbers(right))
    shapes = f"{shape_text(a.shape)} and {shape_text(b.shape)}"
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ExpressionError(f"The shapes {shapes} can't be multiplied as matrices.")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
    limits.check_result(shape, (a, b))
    floats = np.result_type(a, b).kind == "f"
    most = limits.MAX_FLOAT_PRODUCTS if floats else limits.MAX_INTEGER_PRODUCTS
    if np.prod(shape, dtype=float) * a.shape[-1] > most:
        raise CostError(f"Multiplying {shapes} would take too long. Take a slice first.")
    return a @ b


def _comparison(apply: Binary) -> Binary:
    def run(left: Any, right: Any) -> Any:
        if _are_plain(left, right) or left is None or right is None:
            return apply(left, right)
        if isinstance(left, str) and isinstance(right, str):
            return apply(left, right)
        if _is_shape(left) and _is_shape(right):
            return apply(tuple(left), tuple(right))
        left, right = (x if type(x) in _PLAIN else as_tensor(x) for x in (left, right))
        check_broadcast((left, right))
        return apply(left, right)

    return run


def _is_shape(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(type(item) is int for item in value)


_equal = _comparison(operator.eq)


def _contains(item: Any, container: Any) -> bool:
    if isinstance(item, np.ndarray) and item.size == 1:
        item = item.item()
    if isinstance(container, str | dict):
        return item in container
    if isinstance(container, list | tuple):
        return any(is_true(_equal(item, each)) for each in container)
    return is_true(_equal(item, container))


def is_true(value: Any) -> bool:
    """A tensor counts as true if any of its elements is."""
    return bool(dtypes.widen(value).any() if isinstance(value, np.ndarray) else value)


def is_mask(value: Any) -> bool:
    """Say whether `and`, `or` and `not` work on a value element by element."""
    return isinstance(value, np.ndarray) and value.ndim > 0


def combine(apply: np.ufunc, left: Any, right: Any) -> Any:
    """Join two truths element by element if they have one shape, else each as a whole."""
    if is_mask(left) and is_mask(right) and left.shape != right.shape:
        left, right = is_true(left), is_true(right)
    return apply(*(numbers(x) if is_mask(x) else is_true(x) for x in (left, right)))


def subscript(value: Any, index: Any) -> Any:
    if isinstance(value, dict):
        key = index.item() if isinstance(index, np.ndarray | np.generic) else index
        if key not in value:
            raise ExpressionError(f"The map has no key {key!r}.")
        return value[key]
    if not isinstance(value, np.ndarray):
        return value[index]
    parts = index if isinstance(index, tuple) else (index,)
    parts = tuple(as_tensor(part) if isinstance(part, list | tuple) else part for part in parts)
    if any(is_mask(part) for part in parts):
        _check_gather(value, parts)
    return value[parts]


def _check_gather(x: Tensor, parts: tuple[Any, ...]) -> None:
    """Check the size of what tensors of indices would take, without taking it."""
    shapes: list[tuple[int, ...]] = []
    rest: list[Any] = []
    for part in parts:
        if not is_mask(part):
            rest.append(part)
        elif part.dtype == bool:
            shapes.append((int(np.count_nonzero(part)),))
            rest += [slice(1)] * part.ndim
        else:
            shapes.append(part.shape)
            rest.append(slice(1))
    kept = [size for size in x[tuple(rest)].shape if size != 1]
    limits.check_result((*np.broadcast_shapes(*shapes), *kept), [x])


def _invert(value: Any) -> Any:
    return not value if isinstance(value, bool) else ~numbers(value)


BINARY: dict[type[ast.AST], Binary] = {
    ast.Add: _arithmetic(operator.add),
    ast.Sub: _arithmetic(operator.sub),
    ast.Mult: _arithmetic(operator.mul),
    ast.Div: _arithmetic(operator.truediv),
    ast.FloorDiv: _arithmetic(operator.floordiv),
    ast.Mod: _arithmetic(operator.mod),
    ast.Pow: _arithmetic(_power),
    ast.MatMult: matmul,
    ast.BitAnd: _arithmetic(operator.and_, numbers),
    ast.BitOr: _arithmetic(operator.or_, numbers),
    ast.BitXor: _arithmetic(operator.xor, numbers),
}
COMPARISONS: dict[type[ast.AST], Binary] = {
    ast.Eq: _equal,
    ast.NotEq: _comparison(operator.ne),
    ast.Lt: _comparison(operator.lt),
    ast.LtE: _comparison(operator.le),
    ast.Gt: _comparison(operator.gt),
    ast.GtE: _comparison(operator.ge),
    ast.In: _contains,
    ast.NotIn: lambda item, container: not _contains(item, container),
}
UNARY: dict[type[ast.AST], Callable[[Any], Any]] = {
    ast.USub: lambda value: -wide_numbers(value),
    ast.UAdd: numbers,
    ast.Invert: _invert,
    ast.Not: lambda value: numbers(value) == 0 if is_mask(value) else not is_true(value),
}
