"""Weights that are read on first use."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from onnxstep.errors import KernelError, ModelChangedError, ModelError
from onnxstep.model.graph import Weight
from onnxstep.tensors import dtypes
from onnxstep.tensors.constants import mark_constant
from onnxstep.tensors.values import DType, Shape, Tensor

_CONSTANT_FORMS: dict[str, DType] = {
    "value_float": dtypes.FLOAT32,
    "value_floats": dtypes.FLOAT32,
    "value_int": np.dtype(np.int64),
    "value_ints": np.dtype(np.int64),
    "value_string": dtypes.STRING,
    "value_strings": dtypes.STRING,
}


def lazy_weight(
    name: str,
    dtype: DType,
    shape: Shape,
    read: Callable[[], Tensor],
    check: Callable[[], None] = lambda: None,
) -> Weight:
    """Return a weight that calls `read` once and keeps the array. Later loads call `check`."""
    return Weight(name, dtype, shape, _Once(name, read, check))


def array_weight(name: str, array: Tensor) -> Weight:
    """Return a weight for an array that is at hand. The array becomes read-only."""
    return lazy_weight(name, array.dtype, array.shape, lambda: array)


def unreadable(name: str, reason: str) -> str:
    return f"The weight '{name}' can't be read: {reason.rstrip('.')}."


def constant_attributes(attributes: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    """Return a Constant's attributes with its value as a Weight under "value"."""
    if len(attributes) != 1:
        return attributes
    [(form, value)] = attributes.items()
    if form == "sparse_value" and isinstance(value, Weight):
        return {"value": value}
    if form in _CONSTANT_FORMS and _fits(value, _CONSTANT_FORMS[form]):
        return {"value": array_weight(name, np.array(value, _CONSTANT_FORMS[form]))}
    return attributes


def _fits(value: Any, dtype: DType) -> bool:
    kinds = {"f": (int, float), "i": (int,), "O": (str,)}[dtype.kind]
    items = value if isinstance(value, tuple) else (value,)
    return all(isinstance(item, kinds) for item in items)


class _Once:
    __slots__ = ("_array", "_check", "_name", "_read")
    # Threads must agree on the array, since kernels cache by its identity.
    _lock = threading.Lock()

    def __init__(self, name: str, read: Callable[[], Tensor], check: Callable[[], None]) -> None:
        self._name = name
        self._read = read
        self._check = check
        self._array: Tensor | None = None

    def __call__(self) -> Tensor:
        if self._array is not None:
            self._check()
            return self._array
        try:
            array = self._read()
        except ModelChangedError:
            raise
        except (ModelError, KernelError) as error:
            raise ModelError(unreadable(self._name, str(error))) from None
        with self._lock:
            if self._array is None:
                self._array = mark_constant(array)
            return self._array
