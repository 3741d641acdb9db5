"""Converts a tensor to an input's element type, unless that would change what it says."""

import numpy as np

from onnxstep.errors import InputError
from onnxstep.tensors import dtypes
from onnxstep.tensors.statistics import holds_numbers
from onnxstep.tensors.values import DType, Tensor, dtype_name


def convert_elements(x: Tensor, dtype: DType, subject: str, *, typed: bool = True) -> Tensor:
    """Return `x` as `dtype`. Floats may round; any other change of a value is refused.

    `typed` is false for numbers that came without a type, from text or from Python lists.
    """
    if x.dtype == dtype and dtype != dtypes.STRING:
        return x
    if x.size == 0:
        return np.empty(x.shape, dtype)
    if dtype == dtypes.STRING:
        return _strings(x, subject)
    if _is_opaque(x.dtype) and x.itemsize == dtype.itemsize and dtype.type.__module__ != "numpy":
        return x.view(dtype)  # np.save keeps the bytes of bfloat16 and its kin, but not the type
    if not holds_numbers(x.dtype) or (x.dtype.kind == "c" and dtype.kind != "c"):
        raise InputError(
            f"{subject} expects {dtype_name(dtype)}, but was given {_kind_of(x)}. "
            "Check that this is the right data for it."
        )
    source = dtypes.widen(x if x.dtype.isnative else x.astype(x.dtype.newbyteorder("=")))
    result = dtypes.convert(source, dtype)
    _refuse_changes(source, result, subject, typed)
    return result


def own_type(x: Tensor) -> DType:
    """Return the type to use where the model declares none."""
    if x.dtype.kind in "OUST":
        return dtypes.STRING
    return x.dtype if x.dtype.isnative else x.dtype.newbyteorder("=")


def _is_opaque(dtype: DType) -> bool:
    return dtype.type is np.void and dtype.names is None


def _kind_of(x: Tensor) -> str:
    if x.dtype.kind not in "OUST":
        return f"{'raw or structured' if x.dtype.kind == 'V' else x.dtype.name} values"
    odd = next((item for item in x.flat if not isinstance(item, int | float)), None)
    if isinstance(odd, str | bytes):
        return f"text ({str(odd)[:40]!r})"
    return "Python objects, such as None or integers of more than 64 bits"


def _strings(x: Tensor, subject: str) -> Tensor:
    items = x.reshape(-1).tolist()
    if not all(isinstance(item, str | bytes) for item in items):
        raise InputError(f"{subject} expects strings, but was given {_kind_of(x)}.")
    result = np.empty(len(items), object)
    try:
        result[:] = [item.decode() if isinstance(item, bytes) else str(item) for item in items]
    except UnicodeDecodeError:
        raise InputError(f"{subject} expects strings, but these bytes are not UTF-8.") from None
    return result.reshape(x.shape)


def _refuse_changes(source: Tensor, result: Tensor, subject: str, typed: bool) -> None:
    wide = dtypes.widen(result)
    is_exact_type = not dtypes.is_float(result.dtype) and result.dtype.kind != "c"
    with np.errstate(all="ignore"):
        if is_exact_type or (typed and dtypes.is_integer(source.dtype)):
            # Each test alone misses something: one a wrapped sign, the other a rounded int64.
            changed = (wide != source) | (wide.real.astype(source.dtype) != source)
        else:
            changed = np.isfinite(source) != np.isfinite(wide)
            if dtypes.is_float(result.dtype):  # the narrowest floats saturate, having no Inf
                changed |= np.abs(source) / 2 > np.abs(wide).clip(dtypes.limits(result.dtype)[1])
    if np.any(changed):
        place = np.unravel_index(int(np.argmax(changed)), source.shape)
        at = f" at {[int(index) for index in place]}" if place else ""
        raise InputError(
            f"{subject} expects {result.dtype.name}, which can't hold the value "
            f"{source[place]}{at}. Convert the data yourself if the change is meant."
        )
