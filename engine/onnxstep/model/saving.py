"""Writing a model to a file, so that an interruption leaves the one that was there."""

import contextlib
import os
from pathlib import Path
from typing import BinaryIO

from onnx import TensorProto

from onnxstep.atomic import replacing
from onnxstep.errors import ModelError
from onnxstep.model.export import WeightWriter, external, inline, model_to_proto
from onnxstep.model.graph import Model, Weight
from onnxstep.model.loader import load
from onnxstep.model.parsing import encode
from onnxstep.tensors import dtypes
from onnxstep.tensors.proto import stored_size, to_bytes

MAX_INLINE_BYTES = 2_000_000_000  # which leaves the graph some of protobuf's 2 GiB
SMALLEST_EXTERNAL = 1024  # runtimes need shapes and axes to be in the model's own file
_ALIGNMENT = 4096  # so that runtimes can map the weights


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model. Beyond 2 GB, its weights go into a second file, `NAME.data`."""
    path = Path(path)
    if _weight_bytes(model) <= MAX_INLINE_BYTES:
        with replacing(path) as temporary:
            temporary.write_bytes(encode(model_to_proto(model)))
        return
    data_path, outdated = _data_paths(path)
    # The model's own file is replaced last, and only that step makes the new version count.
    with replacing(path) as temporary, replacing(data_path) as data, data.open("wb") as stream:
        temporary.write_bytes(encode(model_to_proto(model, _appender(stream, data_path.name))))
    if outdated:
        with contextlib.suppress(OSError):  # Windows keeps a file that is mapped
            outdated.unlink()


def _weight_bytes(model: Model) -> int:
    sizes: list[int] = []
    model_to_proto(model, lambda weight, _: sizes.append(stored_size(weight.dtype, weight.shape)))
    return sum(sizes)


def _data_paths(path: Path) -> tuple[Path, Path | None]:
    """Return where the weights go, and where those of the model being replaced are.

    Two files can't be replaced at once, so the names take turns.
    """
    usual, spare = (path.absolute().with_name(path.name + end) for end in (".data", ".data2"))
    try:
        storage = load(path).storage
    except ModelError:
        storage = None
    in_use = storage.external if storage else {}
    if usual in in_use:
        return spare, usual
    return usual, spare if spare in in_use else None


def _appender(stream: BinaryIO, location: str) -> WeightWriter:
    def write(weight: Weight, proto: TensorProto) -> None:
        size = stored_size(weight.dtype, weight.shape)
        if size < SMALLEST_EXTERNAL or weight.dtype == dtypes.STRING:
            inline(weight, proto)
            return
        stream.write(bytes(-stream.tell() % _ALIGNMENT))
        external(weight, proto, location=location, offset=stream.tell(), length=size)
        stream.write(to_bytes(weight.load()).data)

    return write
