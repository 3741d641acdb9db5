"""Numbers as strings and back, for Cast."""

import math
from typing import Any

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.tensors.dtypes import STRING, is_float, is_integer
from onnxstep.tensors.values import DType, Tensor


def to_text(x: Tensor) -> Tensor:
    """Write each number plainly, with the fewest digits that read back as the same number."""
    texts = [_float_text(each) if is_float(x.dtype) else str(int(each)) for each in x.flat]
    return np.array(texts, STRING).reshape(x.shape)


def _float_text(number: np.floating[Any]) -> str:
    if math.isnan(number):
        return "NaN"
    return np.format_float_positional(number, trim="-").upper()


def from_text(x: Tensor, dtype: DType) -> Tensor:
    """Read strings as 64-bit numbers, on their way to `dtype`. Integers never pass as floats."""
    whole, numbers = is_integer(dtype), []
    for text in x.flat:
        try:
            numbers.append(_whole(text) % 2**64 if whole else float(text))
        except (ValueError, OverflowError):
            raise KernelError(f"the string {text!r:.60} can't be read as {dtype.name}") from None
    return np.array(numbers, np.uint64 if whole else np.float64).reshape(x.shape)


def _whole(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        return int(float(text))
