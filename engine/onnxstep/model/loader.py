"""Opening a model."""

import os
from pathlib import Path
from typing import TypeAlias

import onnx
from onnx import ModelProto

from onnxstep.model.graph import Model
from onnxstep.model.reader import Reader, read_metadata, read_opsets

ModelSource: TypeAlias = str | os.PathLike[str] | bytes | ModelProto | Model


def load(source: ModelSource) -> Model:
    """Open a model from a path, its bytes or a ModelProto."""
    if isinstance(source, Model):
        return source
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if isinstance(source, ModelProto):
        source = source.SerializeToString()
    proto = onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source)
    opsets = read_opsets(proto.opset_import)
    reader = Reader(opsets)
    functions = {(f.domain, f.name, f.overload): f for f in map(reader.function, proto.functions)}
    return Model(
        reader.graph(proto.graph),
        opsets,
        functions,
        (),
        path,
        proto.ir_version,
        f"{proto.producer_name} {proto.producer_version}".strip(),
        read_metadata(proto.metadata_props),
        proto.doc_string,
    )
