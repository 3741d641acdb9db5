"""Elements and types as the inspector writes them."""

import math
import re

import numpy as np

from onnxstep.model import ValueType
from onnxstep.tensors import Shape, Tensor, as_index, dtype_name, shape_text, widen
from onnxstep.wording import clipped, rounded, signed

_SHORT_TYPES = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c"}


def element(x: Tensor, index: Shape, digits: int | None = None) -> str:
    """Return one element: rounded, or else in the fewest digits that tell it from any other."""
    one = widen(x[as_index(index)])
    value = one.item()
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, str | bytes):
        return clipped(value if isinstance(value, str) else repr(value))
    if isinstance(value, complex):
        return (f"{value:.{digits}g}" if digits else str(one[()]).strip("()")).replace("-", "−")
    if isinstance(value, int) or digits or not math.isfinite(value):
        return rounded(value, digits or 1)
    return signed(str(one[()]).removesuffix(".0"))


def short_type(kind: ValueType) -> str:
    """Return a type such as "f32 4×32×384"."""
    if kind.kind in ("sequence", "map") and kind.shape:
        return f"{kind.kind} of {kind.shape[0]}"
    if kind.kind != "tensor" or kind.dtype is None:
        return "" if kind.kind == "unknown" else str(kind)
    name = re.sub(r"^[a-z]+(?=\d)", lambda m: _SHORT_TYPES[m[0]], dtype_name(np.dtype(kind.dtype)))
    return name if kind.shape is None else f"{name} {shape_text(kind.shape)}"
