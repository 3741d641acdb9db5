"""Reads .safetensors. The format's own library can't give NumPy bfloat16 or float8."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from onnxstep.tensors import proto
from onnxstep.tensors.files.entries import Entry
from onnxstep.tensors.files.failures import FormatError, check_room
from onnxstep.tensors.values import Tensor

MAX_HEADER_BYTES = 100_000_000  # the format's own limit

_TYPES: dict[str, Any] = {
    "BOOL": np.bool_,
    **{f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    "C64": "<c8",
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    "F4": ml_dtypes.float4_e2m1fn,
}


def safetensors_entries(path: Path) -> list[Entry]:
    with path.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        if length > min(MAX_HEADER_BYTES, path.stat().st_size - 8):
            raise FormatError("its safetensors header is truncated or too long. Copy it again")
        try:
            header = json.loads(stream.read(length))
        except (ValueError, RecursionError):
            raise FormatError("its safetensors header is damaged. Copy it again") from None
    return [
        Entry(path, name, "array", partial(_load, path, 8 + length, about))
        for name, about in header.items()
        if name != "__metadata__"
    ]


def _load(path: Path, base: int, about: Any) -> Tensor:
    match about:
        case {"dtype": str(kind), "shape": [*dims], "data_offsets": [int(start), int(end)]} if (
            0 <= start <= end and all(type(size) is int for size in dims)
        ):
            shape = proto.checked_shape(dims)
        case _:
            raise FormatError("its entry in the header is damaged")
    if kind not in _TYPES:
        raise FormatError(f"its element type, {kind}, is unknown")
    if base + end > path.stat().st_size:
        raise FormatError("the file is truncated before its end. Copy it again")
    check_room(end - start)
    data = np.fromfile(path, np.uint8, end - start, offset=base + start)
    return proto.from_bytes(data, np.dtype(_TYPES[kind]), shape)
