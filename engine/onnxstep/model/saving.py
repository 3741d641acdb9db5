"""Writing a model to a file, so that an interruption leaves the one that was there."""

import os
import re
import secrets
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from onnx import TensorProto

from onnxstep.atomic import check_target, delete, replacing
from onnxstep.errors import Error, ModelError
from onnxstep.ledger import unnoted
from onnxstep.model.export import WeightWriter, external, inline, model_to_proto
from onnxstep.model.graph import Model, Weight
from onnxstep.model.loader import load
from onnxstep.model.parsing import encode
from onnxstep.model.wire import with_gaps
from onnxstep.tensors import dtypes
from onnxstep.tensors.proto import stored_size, to_bytes

MAX_INLINE_BYTES = 2_000_000_000  # which leaves the graph some of protobuf's 2 GiB
SMALLEST_EXTERNAL = 1024  # runtimes need shapes and axes to be in the model's own file
_ALIGNMENT = 4096  # so that runtimes can map the weights


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model. Beyond 2 GB, its weights go into a second file, `NAME.data`."""
    check_target(path)
    path = Path(path)
    if _weight_bytes(model) <= MAX_INLINE_BYTES:
        with replacing(path) as temporary, temporary.open("wb") as stream:
            _write_whole(model, stream)
        return
    outdated = _own_data(path)
    # Two files can't be replaced at once, and a file of the usual name may be another model's. So
    # the weights get a new file, and only the last step makes the new version count.
    names = (f"{path.name}.data{number if number > 1 else ''}" for number in count(1))
    name = next(each for each in names if not os.path.lexists(path.with_name(each)))
    with (
        replacing(path) as temporary,
        replacing(path.with_name(name), like=path) as data,
        data.open("wb") as stream,
    ):
        temporary.write_bytes(encode(model_to_proto(model, _appender(stream, name))))
    for file in outdated:
        with suppress(Error, OSError):  # it stays if the model that was read shares it
            delete(file)


def _write_whole(model: Model, stream: BinaryIO) -> None:
    """Hold one weight at a time. Protobuf would hold them all, twice."""
    marker, large = secrets.token_bytes(16), dict[bytes, Weight]()

    def leave_gap(weight: Weight, proto: TensorProto) -> None:
        if not _is_large(weight):
            inline(weight, proto)
            return
        proto.data_type, proto.raw_data = (
            dtypes.to_onnx(weight.dtype),
            b"%b%d" % (marker, len(large)),
        )
        proto.dims.extend(weight.shape)
        large[proto.raw_data] = weight

    data = encode(model_to_proto(model, leave_gap))
    sizes = {key: stored_size(each.dtype, each.shape) for key, each in large.items()}
    for piece in with_gaps(data, marker, sizes):
        stream.write(to_bytes(large[piece].load()).data if piece in large else piece)


def _is_large(weight: Weight) -> bool:
    size = stored_size(weight.dtype, weight.shape)
    return size >= SMALLEST_EXTERNAL and weight.dtype != dtypes.STRING


def _weight_bytes(model: Model) -> int:
    sizes: list[int] = []
    model_to_proto(model, lambda weight, _: sizes.append(stored_size(weight.dtype, weight.shape)))
    return sum(sizes)


def _own_data(path: Path) -> list[Path]:
    """Return the file of weights that was saved with the model that is being replaced."""
    try:
        with unnoted():
            storage = load(path).storage
    except ModelError:
        return []
    ours = re.compile(rf"{re.escape(path.name)}\.data\d*")
    return [x.path for x in storage.files if ours.fullmatch(x.path.name)] if storage else []


def _appender(stream: BinaryIO, location: str) -> WeightWriter:
    def write(weight: Weight, proto: TensorProto) -> None:
        if not _is_large(weight):
            inline(weight, proto)
            return
        size = stored_size(weight.dtype, weight.shape)
        stream.write(bytes(-stream.tell() % _ALIGNMENT))
        external(weight, proto, location=location, offset=stream.tell(), length=size)
        stream.write(to_bytes(weight.load()).data)

    return write
