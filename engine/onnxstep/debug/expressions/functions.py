"""The functions, methods and attributes that an expression may use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper

from onnxstep.debug.expressions import limits
from onnxstep.debug.expressions.limits import ExpressionError
from onnxstep.debug.expressions.operators import (
    as_tensor,
    check_broadcast,
    matmul,
    numbers,
    wide_numbers,
)
from onnxstep.errors import suggestion
from onnxstep.tensors import dtypes
from onnxstep.tensors.statistics import holds_numbers
from onnxstep.tensors.values import Tensor, dtype_name

_ONNX_TYPES = map(dtypes.from_onnx, helper.get_all_tensor_dtypes())
NUMBER_TYPES = {dtype.name: dtype for dtype in _ONNX_TYPES if holds_numbers(dtype)}


@dataclass(frozen=True, slots=True)
class Function:
    """Only the arguments listed get through, so NumPy's `out` can never be reached."""

    apply: Callable[..., Any]
    required: int = 1
    options: tuple[str, ...] = ()  # given by name, or in this order after the required ones
    takes_shape: bool = False  # `f(x, 2, 3)` means `f(x, (2, 3))`


def _elementwise(
    apply: Callable[..., Any],
    required: int = 1,
    options: tuple[str, ...] = (),
    prepare: Callable[[Any], Any] = wide_numbers,
) -> Function:
    def run(*operands: Any, **given: Any) -> Any:
        tensors = [None if x is None else prepare(x) for x in operands]
        given = {name: numbers(x) for name, x in given.items()}
        check_broadcast([*tensors, *given.values()])
        return apply(*tensors, **given)

    return Function(run, required, options)


def _reduction(apply: Callable[..., Any], *, needs_values: bool = True) -> Function:
    def run(value: Any, axis: Any = None, keepdims: Any = False) -> Any:
        x = np.asarray(numbers(value))
        if not x.size:
            limits.check_result(x.shape)
            if needs_values:
                raise ExpressionError("The tensor is empty.")
        return apply(x, axis=axis, keepdims=bool(keepdims))

    return Function(run, options=("axis", "keepdims"))


def _on_tensor(apply: Callable[..., Any], *options: str) -> Function:
    return Function(lambda value, **given: apply(as_tensor(value), **given), options=options)


def _on_numbers(apply: Callable[..., Any], *options: str) -> Function:
    return Function(lambda value, **given: apply(wide_numbers(value), **given), options=options)


def _norm(x: Tensor, axis: Any, keepdims: bool) -> Any:
    return np.sqrt(
        np.square(np.abs(x) if x.dtype.kind == "c" else x, dtype=float).sum(axis, keepdims=keepdims)
    )


def _softmax(x: Any, axis: int = -1) -> Any:
    powers = np.exp(x - np.max(x, axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _round(x: Any, decimals: int = 0) -> Any:
    if not -300 <= decimals <= 300:
        raise ExpressionError("round takes between -300 and 300 decimals.")
    return np.round(x, decimals)


def _sizes(value: Any) -> tuple[int, ...]:
    sizes = as_tensor(value)
    if sizes.dtype.kind not in "iu" or sizes.ndim > 1 or sizes.size > 32:
        raise ExpressionError("A shape is a short list of whole numbers, such as (2, 3).")
    return tuple(sizes.reshape(-1).tolist())


def _full(shape: Any, value: Any) -> Tensor:
    sizes = _sizes(shape)
    limits.check_result([abs(size) for size in sizes])
    return np.full(sizes, numbers(value))


def _arange(count: Any) -> Tensor:
    limits.check_result(_sizes([count]))
    return np.arange(count)


def _reshape(value: Any, shape: Any) -> Tensor:
    x = as_tensor(value)
    result = x.reshape(_sizes(shape))
    limits.check_result(result.shape, [x])
    return result


def _astype(value: Any, name: Any) -> Tensor:
    if not isinstance(name, str):
        raise ExpressionError('astype takes the name of a type, such as "float16".')
    if name not in NUMBER_TYPES:
        raise ExpressionError(f"'{name}' is not a number type.{suggestion(name, NUMBER_TYPES)}")
    x, dtype = np.asarray(numbers(value)), NUMBER_TYPES[name]
    return dtypes.convert(x if dtype.kind == "c" else x.real, dtype)


def _text_method(name: str, required: int) -> Function:
    def run(text: Any, *arguments: Any) -> Any:
        if not isinstance(text, str):
            raise ExpressionError(f"{name} works on text, such as op, node or name.")
        return getattr(text, name)(*arguments)

    return Function(run, required)


_UNARY = "abs sign sqrt square exp expm1 log log1p log2 log10 sin cos tanh floor ceil"
_KEEPING_TYPE = "isnan isinf isfinite zeros_like ones_like logical_not"

FUNCTIONS: dict[str, Function] = {
    **{name: _elementwise(getattr(np, name)) for name in _UNARY.split()},
    **{name: _elementwise(getattr(np, name), prepare=numbers) for name in _KEEPING_TYPE.split()},
    **{
        name: _reduction(getattr(np, name))
        for name in ["min", "max", "mean", "std", "var", "median", "argmin", "argmax"]
    },
    **{
        name: _reduction(getattr(np, name), needs_values=False)
        for name in ["sum", "prod", "any", "all", "count_nonzero", "nansum"]
    },
    "nanmin": _reduction(np.fmin.reduce),
    "nanmax": _reduction(np.fmax.reduce),
    "norm": _reduction(_norm, needs_values=False),
    "minimum": _elementwise(np.minimum, 2),
    "maximum": _elementwise(np.maximum, 2),
    "clip": _elementwise(np.clip, 3),
    "where": _elementwise(np.where, 3, prepare=numbers),
    "full_like": _elementwise(np.full_like, 2, prepare=numbers),
    "nan_to_num": _elementwise(np.nan_to_num, 1, ("nan", "posinf", "neginf"), numbers),
    "isclose": _elementwise(np.isclose, 2, ("rtol", "atol")),
    "allclose": _elementwise(np.allclose, 2, ("rtol", "atol")),
    "array_equal": Function(lambda a, b: np.array_equal(as_tensor(a), as_tensor(b)), 2),
    "matmul": Function(matmul, 2),
    "round": _on_numbers(_round, "decimals"),
    "softmax": _on_numbers(_softmax, "axis"),
    "cumsum": _on_numbers(np.cumsum, "axis"),
    "sort": _on_tensor(np.sort, "axis"),
    "argsort": _on_tensor(np.argsort, "axis"),
    "flip": _on_tensor(np.flip, "axis"),
    "squeeze": _on_tensor(np.squeeze, "axis"),
    "unique": _on_tensor(np.unique),
    "ravel": _on_tensor(np.ravel),
    "array": _on_tensor(np.asarray),
    "reshape": Function(_reshape, 2, takes_shape=True),
    "transpose": Function(
        lambda x, axes: as_tensor(x).transpose(_sizes(axes) or None), 2, takes_shape=True
    ),
    "astype": Function(_astype, 2),
    "zeros": Function(lambda shape: _full(shape, 0.0)),
    "ones": Function(lambda shape: _full(shape, 1.0)),
    "full": Function(_full, 2),
    "arange": Function(_arange),
    "len": Function(len),
    "int": Function(lambda x: int(np.asarray(numbers(x)).item())),
    "float": Function(lambda x: float(np.asarray(numbers(x)).item())),
}

_ALSO_METHODS = (
    "min max mean std var sum prod any all argmin argmax argsort abs clip round cumsum "
    "squeeze ravel reshape transpose astype"
)
METHODS: dict[str, Function] = {
    **{name: FUNCTIONS[name] for name in _ALSO_METHODS.split()},
    "flatten": FUNCTIONS["ravel"],
    "item": _on_tensor(np.ndarray.item),
    "startswith": _text_method("startswith", 2),
    "endswith": _text_method("endswith", 2),
    "lower": _text_method("lower", 1),
}


def _stored(value: Any) -> Tensor:
    return value if isinstance(value, np.ndarray) else as_tensor(value)


ATTRIBUTES: dict[str, Callable[[Any], Any]] = {
    "shape": lambda value: _stored(value).shape,
    "ndim": lambda value: _stored(value).ndim,
    "size": lambda value: _stored(value).size,
    "dtype": lambda value: dtype_name(_stored(value).dtype),
    "T": lambda value: _stored(value).T,
}
