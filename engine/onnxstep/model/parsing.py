"""From a file in any of ONNX's formats to a ModelProto without its large weights."""

from typing import Any, NamedTuple

from google.protobuf.message import DecodeError, EncodeError, Message
from onnx import GraphProto, ModelProto

from onnxstep.errors import ModelError
from onnxstep.model import wire
from onnxstep.model.storage import Blob
from onnxstep.model.text_formats import find_format, parse_text
from onnxstep.model.unreadable import not_a_model

HEAD_BYTES = 1 << 14  # enough to tell what a file is


class Parsed(NamedTuple):
    proto: ModelProto
    body: Blob  # the binary encoding that the skipped weights are in


def parse(source: Blob, name: str) -> Parsed:
    """Raises ModelError for what isn't a model, or NestingError."""
    with source.open() as stream:
        head = stream.read(HEAD_BYTES)
        form = find_format(head)
        text = head + stream.read() if form else b""
    body = Blob(encode(parse_text(form, text, name))) if form else source
    try:
        proto = _parse_binary(body)
    except wire.WireError as damage:
        raise not_a_model(name, head, source.size, damage) from None
    graph = proto.graph
    if not (graph.node or graph.input or graph.output or graph.initializer or graph.name):
        raise not_a_model(name, head, source.size, None)
    return Parsed(proto, body)


def encode(proto: ModelProto) -> bytes:
    """Return a model's binary encoding, even beyond the 2 GB that protobuf writes at once."""
    try:
        return proto.SerializeToString()
    except (EncodeError, ValueError):
        pass
    try:
        return _encode_in_parts(proto)
    except (EncodeError, ValueError):
        raise ModelError(
            "The model can't be encoded: a tensor in it is over 2 GB, or it is nested too deeply. "
            "Save it with external data, and open the file."
        ) from None


def _parse_binary(source: Blob) -> ModelProto:
    with source.open() as stream:
        outline = wire.without_weights(stream, source.size)
        try:
            return ModelProto.FromString(outline)
        except (DecodeError, UnicodeDecodeError):
            wire.check_structure(stream, source.size)
            raise wire.WireError(0) from None


def _encode_in_parts(proto: ModelProto) -> bytes:
    graph = [GraphProto(**_fields_except(proto.graph, "initializer")).SerializeToString()]
    for tensor in proto.graph.initializer:
        data = tensor.SerializeToString()
        graph += [wire.field_head(GraphProto.INITIALIZER_FIELD_NUMBER, len(data)), data]
    rest = ModelProto(**_fields_except(proto, "graph")).SerializeToString()
    head = wire.field_head(ModelProto.GRAPH_FIELD_NUMBER, sum(map(len, graph)))
    return b"".join([rest, head, *graph])


def _fields_except(message: Message, name: str) -> dict[str, Any]:
    return {field.name: value for field, value in message.ListFields() if field.name != name}
