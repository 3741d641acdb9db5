"""Values between processes: JSON that describes them, and a file of their tensors' bytes.

The child imports this too, so it stays clear of the rest of onnxstep.
"""

import math
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

# Takes an offset in the file, an element type and a shape.
ReadTensor = Callable[[int, np.dtype[Any], tuple[int, ...]], Any]


def encode(value: Any, stream: IO[bytes]) -> Any:
    if value is None:
        return None
    if isinstance(value, list | tuple):
        return [encode(item, stream) for item in value]
    if isinstance(value, dict):
        keys = [key.item() if isinstance(key, np.generic) else key for key in value]
        return {"keys": keys, "values": encode(list(value.values()), stream)}
    tensor = np.asarray(value, np.float32 if type(value) is float else None)
    if tensor.dtype.kind in "OUST":
        texts = [_text(item) for item in tensor.reshape(-1).tolist()]
        return {"texts": texts, "shape": tensor.shape}
    offset = stream.tell()
    stream.write(np.ascontiguousarray(tensor).reshape(-1).view(np.uint8).data)
    return {"dtype": tensor.dtype.name, "shape": tensor.shape, "offset": offset}


def decode(data: Any, read: ReadTensor) -> Any:
    if data is None:
        return None
    if isinstance(data, list):
        return [decode(item, read) for item in data]
    if "keys" in data:
        return dict(zip(data["keys"], decode(data["values"], read), strict=True))
    if "texts" in data:
        return np.array(data["texts"], object).reshape(data["shape"])
    return read(data["offset"], _dtype(data["dtype"]), tuple(data["shape"]))


def read_values(described: Mapping[str, Any], file: str) -> dict[str, Any]:
    def read(offset: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
        size = math.prod(shape) * dtype.itemsize
        return np.fromfile(file, np.uint8, size, "", offset).view(dtype).reshape(shape)

    return {name: decode(data, read) for name, data in described.items()}


def _text(item: object) -> str:
    return item.decode(errors="surrogateescape") if isinstance(item, bytes) else str(item)


def _dtype(name: str) -> np.dtype[Any]:
    if hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes  # slow to import, and seldom needed

    narrow: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return narrow
