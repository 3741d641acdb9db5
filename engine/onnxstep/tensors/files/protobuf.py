"""Reads the .pb files of ONNX's test layout: tensors, sequences, maps and optionals.

A file doesn't say which message it is, and a sequence of one has the same bytes as an optional.
So the caller says what it expects, and without that the first message that fits is taken.
"""

from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from onnx import MapProto, OptionalProto, SequenceProto, TensorProto

from onnxstep.errors import ModelError
from onnxstep.tensors import proto
from onnxstep.tensors.files.entries import Entry
from onnxstep.tensors.files.failures import FormatError, check_room
from onnxstep.tensors.files.formats import RAW_SUFFIXES
from onnxstep.tensors.values import Value

_MESSAGES: dict[str, Any] = {
    "tensor": TensorProto,
    "sequence": SequenceProto,
    "map": MapProto,
    "optional": OptionalProto,
}
_FIRST_BYTES = (b"\x08", b"\x0a", b"\x10", b"\x42")  # the tags of dims, data_type and name


def protobuf_entries(path: Path, head: bytes) -> list[Entry]:
    """Return the file's one entry, or none if it is better taken as raw values."""
    is_meant = path.suffix.lower() == ".pb"
    if not is_meant and not head.startswith(_FIRST_BYTES):
        return []
    try:
        message = _first_message(path, "unknown")
        if path.suffix.lower() in RAW_SUFFIXES and not isinstance(message, TensorProto):
            return []
        if not is_meant:
            _value(message)
    except (FormatError, ModelError):
        if is_meant:
            raise
        return []
    name = proto.decode_text(message.name) if isinstance(message.name, bytes) else message.name
    return [Entry(path, name or None, "proto", lambda: read_protobuf(path))]


def read_protobuf(path: Path, kind: str = "unknown") -> Value:
    """Read a file's value, trying the message for this kind of value first."""
    return _value(_first_message(path, kind))


def _first_message(path: Path, kind: str) -> Any:
    check_room(3 * path.stat().st_size)
    data = path.read_bytes()
    for each in sorted(_MESSAGES, key=lambda name: name != kind):
        try:
            message = _MESSAGES[each].FromString(data)
        except (DecodeError, UnicodeDecodeError):
            continue
        size = message.ByteSize()
        message.DiscardUnknownFields()
        if message.ByteSize() == size and _is_plausible(message):
            return message
    raise FormatError(
        "it is not an ONNX tensor, sequence, map or optional, or it is truncated. "
        "Save it again with onnx.save_tensor"
    )


def _is_plausible(message: Any) -> bool:
    if isinstance(message, TensorProto):
        # A container's name parses as packed dimensions, with no values to go with them.
        has_values = any(field.name.endswith("_data") for field, _ in message.ListFields())
        is_whole = has_values or 0 in message.dims or message.HasField("name")
        return bool(message.data_type) and is_whole and not message.HasField("segment")
    if isinstance(message, MapProto):
        return message.HasField("values")
    return not isinstance(message, SequenceProto) or bool(message.elem_type)


def _value(message: Any) -> Value:
    if isinstance(message, TensorProto):
        return proto.to_array(message)
    if isinstance(message, MapProto):
        keys = [*message.keys, *map(proto.decode_text, message.string_keys)]
        values = _value(message.values)
        if len(keys) != len(values):
            raise FormatError(f"its map has {len(keys)} keys but {len(values)} values")
        return dict(zip(keys, values, strict=True))
    if not isinstance(message, SequenceProto | OptionalProto):
        return proto.sparse_to_array(message)
    held = [content for field, content in message.ListFields() if field.message_type]
    if isinstance(message, SequenceProto):
        return [_value(item) for items in held for item in items]
    return _value(held[0]) if held else None
