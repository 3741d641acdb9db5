"""Weights that are read on first use."""

import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from onnxstep.errors import KernelError, ModelChangedError, ModelError
from onnxstep.model.graph import Model, Weight
from onnxstep.model.storage import Storage
from onnxstep.tensors import dtypes, threads
from onnxstep.tensors.constants import mark_constant, mark_droppable, mark_fleeting
from onnxstep.tensors.memory import SMALLEST_POOLED, owner
from onnxstep.tensors.values import DType, Shape, Tensor

READ_AHEAD_BYTES = 16 << 20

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
    storage: Storage | None = None,
) -> Weight:
    """Return a weight that calls `read` at most twice, unless `storage` has no room for it."""
    return Weight(name, dtype, shape, partial(_Reader(name, read, storage).load, dtype, shape))


def array_weight(name: str, array: Tensor) -> Weight:
    """Return a weight for an array that is at hand. The array becomes read-only."""
    return lazy_weight(name, array.dtype, array.shape, lambda: array)


def keep_weights(model: Model) -> None:
    """Prepare for many runs. A spare core reads ahead, since new memory is slow to come by."""
    storage = model.storage
    if storage is None or storage.is_rerun:
        return
    storage.is_rerun = True
    if storage.weight_bytes > READ_AHEAD_BYTES and not storage.is_large and threads.count() > 1:
        weights = model.graph.weights
        used = [weights[n] for node in model.graph.steps for n in node.inputs if n in weights]
        threading.Thread(target=_load_all, args=(used,), daemon=True).start()


def _load_all(weights: Iterable[Weight]) -> None:
    with suppress(Exception):  # the run will meet it too, and say where
        for weight in weights:
            weight.load()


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


class _Reader:
    """Keeps a large weight only from its second use, and only if there is room for it.

    A model that runs once then passes all its weights through the same few buffers. Reading a
    weight again costs much less than new memory does.
    """

    __slots__ = ("_buffer", "_kept", "_lent", "_name", "_read", "_storage")
    # Threads must agree on the array, since kernels cache by its identity.
    _lock = threading.Lock()

    def __init__(self, name: str, read: Callable[[], Tensor], storage: Storage | None) -> None:
        self._name = name
        self._read = read
        self._storage = storage
        self._kept: Tensor | None = None
        self._lent: weakref.ref[Tensor] | None = None
        self._buffer: weakref.ref[Tensor] | None = None  # which a view may hold without the array

    def load(self, dtype: DType, shape: Shape) -> Tensor:
        if self._kept is not None:
            return self._kept
        array = self._still_held(dtype, shape)
        if array is None:
            array = self._from_source()
        with self._lock:
            if self._kept is not None:
                return self._kept
            buffer = owner(mark_constant(array))
            is_whole = buffer.nbytes == array.nbytes and array.flags.c_contiguous
            if is_whole and array.nbytes >= SMALLEST_POOLED and not self._should_keep(array):
                self._lent, self._buffer = weakref.ref(array), weakref.ref(buffer)
                if self._storage and self._storage.is_large:
                    mark_droppable(buffer)
            else:
                self._kept = array
            mark_fleeting(array, self._kept is None)
        return array

    def _should_keep(self, array: Tensor) -> bool:
        if self._storage is None:
            return self._lent is not None
        is_wanted = self._lent is not None or self._storage.is_rerun
        return is_wanted and self._storage.may_keep(array.nbytes)

    def _still_held(self, dtype: DType, shape: Shape) -> Tensor | None:
        if self._lent is None or self._buffer is None or (buffer := self._buffer()) is None:
            return None
        array = self._lent()
        return buffer.reshape(-1).view(dtype).reshape(shape) if array is None else array

    def _from_source(self) -> Tensor:
        try:
            return self._read()
        except ModelChangedError:
            raise
        except (ModelError, KernelError) as error:
            raise ModelError(unreadable(self._name, str(error))) from None
