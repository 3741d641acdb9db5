"""The DequantizePacked kernel, and the size and decoder of each format."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.gguf import scalar, vector
from onnxstep.ops.quantize import float_type
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT32, convert
from onnxstep.tensors.values import Shape, Tensor, describe, shape_text

_CHUNK_VALUES = 1 << 16  # keeps the decoders' scratch in the cache


class _Format(NamedTuple):
    values: int
    size: int
    decode: Callable[[Tensor], Tensor]


_FORMATS = {
    "gguf:q1_0": _Format(128, 18, scalar.q1_0),
    "gguf:q2_0": _Format(64, 18, scalar.q2_0),
    "gguf:q4_0": _Format(32, 18, scalar.q4_0),
    "gguf:q4_1": _Format(32, 20, scalar.q4_1),
    "gguf:q5_0": _Format(32, 22, scalar.q5_0),
    "gguf:q5_1": _Format(32, 24, scalar.q5_1),
    "gguf:q8_0": _Format(32, 34, scalar.q8),
    "gguf:q8_1": _Format(32, 36, scalar.q8),
    "gguf:q2_k": _Format(256, 84, scalar.q2_k),
    "gguf:q3_k": _Format(256, 110, scalar.q3_k),
    "gguf:q4_k": _Format(256, 144, scalar.q4_k),
    "gguf:q5_k": _Format(256, 176, scalar.q5_k),
    "gguf:q6_k": _Format(256, 210, scalar.q6_k),
    "gguf:q8_k": _Format(256, 292, scalar.q8_k),
    "gguf:iq1_s": _Format(256, 50, vector.iq1_s),
    "gguf:iq1_m": _Format(256, 56, vector.iq1_m),
    "gguf:iq2_xxs": _Format(256, 66, vector.iq2_xxs),
    "gguf:iq2_xs": _Format(256, 74, vector.iq2_xs),
    "gguf:iq2_s": _Format(256, 82, vector.iq2_s),
    "gguf:iq3_xxs": _Format(256, 98, vector.iq3_xxs),
    "gguf:iq3_s": _Format(256, 110, vector.iq3_s),
    "gguf:iq4_nl": _Format(32, 18, scalar.iq4_nl),
    "gguf:iq4_xs": _Format(256, 136, scalar.iq4_xs),
    "gguf:tq1_0": _Format(256, 54, scalar.tq1_0),
    "gguf:tq2_0": _Format(256, 66, scalar.tq2_0),
    "gguf:mxfp4": _Format(32, 17, scalar.mxfp4),
    "gguf:nvfp4": _Format(64, 36, scalar.nvfp4),
}


@op("DequantizePacked", since=29)
def dequantize_packed(x: Tensor, /, *, format: str, shape: Shape, output_dtype: int) -> Tensor:
    if format not in _FORMATS:
        raise KernelError(f"the format '{format}' is unknown; it can be {', '.join(_FORMATS)}")
    values, size, decode = _FORMATS[format]
    dtype = float_type("output_dtype", output_dtype)
    if not shape or min(shape) < 0 or shape[-1] % values:
        raise KernelError(
            f"the rows of the shape {shape_text(shape)} aren't whole blocks of {values} values"
        )
    count = math.prod(shape) // values
    if x.dtype != np.uint8 or x.shape != (count * size,):
        raise KernelError(
            f"{shape_text(shape)} values in {format} take a vector of {count * size} bytes, "
            f"not {describe(x)}"
        )
    blocks, y = x.reshape(count, size), memory.empty((count, values), FLOAT32)
    step = _CHUNK_VALUES // values
    for start in range(0, count, step):
        y[start : start + step] = decode(blocks[start : start + step])
    return convert(y.reshape(shape), dtype)
