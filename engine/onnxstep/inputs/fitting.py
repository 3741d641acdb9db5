"""Makes one value fit one input's declared type, and notes what that took."""

from collections.abc import Mapping

import numpy as np

from onnxstep.errors import InputError
from onnxstep.inputs.elements import convert_elements, own_type
from onnxstep.inputs.shapes import fit_shape
from onnxstep.model.graph import ValueType
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import DType, Tensor, Value, dtype_name, shape_text


def fit_value(value: Value, declared: ValueType, subject: str, notes: list[str]) -> Value:
    """Return a value as the executor takes it. `subject` starts each message: "Input 'x'"."""
    element = declared.element or ValueType()
    kind = _kind_of(value) if declared.kind == "unknown" else declared.kind
    if kind == "optional":
        return None if value is None else fit_value(value, element, subject, notes)
    if kind == "sequence":
        return _fit_sequence(value, element, subject, notes)
    if kind == "map":
        return _fit_map(value, declared, subject, notes)
    return _fit_tensor(value, declared, subject, notes)


def _kind_of(value: Value) -> str:
    if value is None:
        return "optional"
    if isinstance(value, list) and all(isinstance(item, np.ndarray | dict) for item in value):
        return "sequence"
    return "map" if isinstance(value, Mapping) else "tensor"


def _fit_sequence(value: Value, element: ValueType, subject: str, notes: list[str]) -> list[Value]:
    if isinstance(value, np.ndarray) and value.ndim:
        notes.append(f"{subject} was split along its first axis into a sequence.")
        value = [np.asarray(item) for item in value]
    if not isinstance(value, list | tuple):
        raise InputError(f"{subject} expects a sequence: give a list of tensors.")
    # Exporters declare the first item's shape for all, so only the element type is held to.
    loose = ValueType("tensor", element.dtype) if element.kind == "tensor" else element
    return [fit_value(item, loose, subject, notes) for item in value]


def _fit_map(value: Value, declared: ValueType, subject: str, notes: list[str]) -> Value:
    if not isinstance(value, Mapping):
        raise InputError(f"{subject} expects a map: give a dict, or a JSON object.")
    element = declared.element or ValueType()
    loose = ValueType("tensor", element.dtype) if element.kind == "tensor" else element
    return {
        _fit_key(key, declared.dtype, subject): fit_value(item, loose, subject, notes)
        for key, item in value.items()
    }


def _fit_key(key: Value, dtype: DType | None, subject: str) -> str | int:
    key = key.decode(errors="replace") if isinstance(key, bytes) else key
    if dtype == dtypes.STRING or (dtype is None and isinstance(key, str)):
        return str(key)
    try:
        return int(str(key))  # JSON has only text for keys
    except ValueError:
        raise InputError(f"{subject} expects integer keys, but was given {key!r}.") from None


def _fit_tensor(value: Value, declared: ValueType, subject: str, notes: list[str]) -> Tensor:
    typed = hasattr(value, "dtype")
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
