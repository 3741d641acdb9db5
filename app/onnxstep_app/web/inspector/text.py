"""Numbers and types as the inspector writes them."""

import math
import re

import numpy as np

from onnxstep.model.graph import ValueType
from onnxstep.tensors import dtypes
from onnxstep.tensors.slices import as_index
from onnxstep.tensors.values import Shape, Tensor, dtype_name, shape_text

LONGEST_TEXT = 200  # characters of one string element, label or attribute
_SHORT_TYPES = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c"}


def rounded(number: float | None, digits: int = 4) -> str:
    """Return a figure to so many significant digits. Integers keep all of theirs."""
    if number is None:
        return "–"
    if isinstance(number, int):
        return _signed(str(number))
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else _signed(f"{'-' if number < 0 else ''}Inf")
    whole = 10**digits <= abs(number) < 1e6
    return _signed(f"{number:.0f}" if whole else f"{number:.{digits}g}")


def element(x: Tensor, index: Shape, digits: int | None = None) -> str:
    """Return one element: rounded, or else in the fewest digits that tell it from any other."""
    one = dtypes.widen(x[as_index(index)])
    value = one.item()
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, str | bytes):
        return clipped(value if isinstance(value, str) else repr(value))
    if isinstance(value, complex):
        return (f"{value:.{digits}g}" if digits else str(one[()]).strip("()")).replace("-", "−")
    if isinstance(value, int) or digits or not math.isfinite(value):
        return rounded(value, digits or 1)
    return _signed(str(one[()]).removesuffix(".0"))


def _signed(text: str) -> str:
    return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", "−")


def clipped(text: str, most: int = LONGEST_TEXT) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def short_type(kind: ValueType) -> str:
    """Return a type such as "f32 4×32×384"."""
    if kind.kind in ("sequence", "map") and kind.shape:
        return f"{kind.kind} of {kind.shape[0]}"
    if kind.kind != "tensor" or kind.dtype is None:
        return "" if kind.kind == "unknown" else str(kind)
    name = re.sub(r"^[a-z]+(?=\d)", lambda m: _SHORT_TYPES[m[0]], dtype_name(np.dtype(kind.dtype)))
    return name if kind.shape is None else f"{name} {shape_text(kind.shape)}"
