"""Makes one value fit one input's declared type, and notes what that took."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from onnxstep.errors import InputError
from onnxstep.inputs.elements import convert_elements, own_type
from onnxstep.inputs.shapes import fit_shape
from onnxstep.model.graph import ValueType
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import DType, Tensor, Value, dtype_name, shape_text


def fit_value(
    value: Value, declared: ValueType, subject: str, notes: list[str], *, typed: bool = True
) -> Value:
    """Return a value as the executor takes it. `subject` starts each message: "Input 'x'".

    `typed` is false for arrays that were parsed from text, whose type is only the parser's.
    """
    element = declared.element or ValueType()
    kind = _kind_of(value) if declared.kind == "unknown" else declared.kind
    if kind == "optional":
        return None if value is None else fit_value(value, element, subject, notes, typed=typed)
    if kind == "tensor":
        return _fit_tensor(value, declared, subject, notes, typed and hasattr(value, "dtype"))
    # Exporters declare the first item's shape for all, so only the element type is held to.
    loose = ValueType("tensor", element.dtype) if element.kind == "tensor" else element
    fit = partial(fit_value, declared=loose, subject=subject, notes=notes, typed=typed)
    if kind == "sequence":
        return [fit(item) for item in _items(value, element, subject, notes)]
    if not isinstance(value, Mapping):
        raise InputError(f"{subject} expects a map: give a dict, or a JSON object.")
    return {_fit_key(key, declared.dtype, subject): fit(item) for key, item in value.items()}


def _kind_of(value: Value) -> str:
    if value is None:
        return "optional"
    if isinstance(value, list) and all(isinstance(item, np.ndarray | dict) for item in value):
        return "sequence"
    return "map" if isinstance(value, Mapping) else "tensor"


def _items(value: Value, element: ValueType, subject: str, notes: list[str]) -> Sequence[Value]:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, Mapping) and element.kind == "map":
        return [value]
    if not isinstance(value, np.ndarray) or not value.ndim:
        raise InputError(f"{subject} expects a sequence: give a list.")
    if element.shape is not None and len(element.shape) == value.ndim and value.size:
        notes.append(f"{subject} was made a sequence of one tensor.")
        return [value]
    notes.append(f"{subject} was split along its first axis into a sequence.")
    return [value[index, ...] for index in range(len(value))]


def _fit_key(key: Value, dtype: DType | None, subject: str) -> str | int:
    key = key.decode(errors="replace") if isinstance(key, bytes) else key
    if dtype == dtypes.STRING or (dtype is None and isinstance(key, str)):
        return str(key)
    try:
        return int(str(key))  # JSON has only text for keys
    except ValueError:
        raise InputError(f"{subject} expects integer keys, but was given {key!r}.") from None


def _fit_tensor(
    value: Value, declared: ValueType, subject: str, notes: list[str], typed: bool
) -> Tensor:
    given = _as_array(value, subject)
    dtype = _default_type(given, typed) if declared.dtype is None else declared.dtype
    x = convert_elements(given, dtype, subject, typed=typed)
    if typed and given.dtype != dtype and dtype != dtypes.STRING:
        order = "" if given.dtype.isnative else "big-endian "
        notes.append(
            f"{subject} was converted from {order}{dtype_name(given.dtype)} to {dtype.name}."
        )
    if declared.shape is None:
        return x
    shape = fit_shape(x.shape, declared.shape, subject)
    if shape != x.shape:
        change = "given a batch dimension" if shape == (1, *x.shape) and x.ndim else "reshaped"
        notes.append(f"{subject} was {change}: {shape_text(x.shape)} became {shape_text(shape)}.")
    return x.reshape(shape)


def _default_type(x: Tensor, typed: bool) -> DType:
    return dtypes.FLOAT32 if not typed and x.dtype == dtypes.FLOAT64 else own_type(x)


def _as_array(value: Value, subject: str) -> Tensor:
    if value is None or isinstance(value, Mapping):
        given = "None" if value is None else "a map"
        raise InputError(f"{subject} expects a tensor, but was given {given}.")
    try:
        return np.asarray(value)
    except ValueError:
        raise InputError(
            f"{subject} expects a tensor, but its rows are not all of one length. Pad them."
        ) from None
    except (TypeError, RuntimeError) as error:  # such as a PyTorch tensor on a GPU
        raise InputError(f"{subject} can't be made a NumPy array: {error}") from None
