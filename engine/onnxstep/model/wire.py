"""Reads a model's protobuf encoding without reading its large weights.

The result is the same encoding with each large weight's bytes replaced by a note of where they
are. Protobuf's own parser does the rest, so only the few paths that lead to a tensor matter here.
"""

import io
import secrets
from collections.abc import Iterator, Mapping
from typing import BinaryIO, NamedTuple

from onnx import StringStringEntryProto, TensorProto

SMALLEST_SKIPPED = 2048  # smaller fields are copied without a look inside
MAX_NESTING = 30  # of subgraphs. Protobuf parses 100 levels of messages, and each takes three.

_VARINT, _DELIMITED = 0, 2
_LONGEST_VARINT = 10
_FIXED_SIZES = {1: 8, 5: 4}
# For each message, the numbers of the fields that can lead to a tensor.
_PATHS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_ATTRIBUTE_LISTS = {7, 8, 9}  # one field an element, and tree ensembles have millions
_BYTE_FIELDS = {4: "float_data", 9: "raw_data", 10: "double_data"}  # laid out as arrays are
_VALUE_FIELDS = {5, 6, 7, 11, *_BYTE_FIELDS}
_NOTE_KEY = secrets.token_hex(8)  # so that nothing in a file can pass for a note


class Skipped(NamedTuple):
    """Where a tensor's bytes are, and the field of TensorProto that they belong to."""

    field: str
    start: int
    size: int


class WireError(Exception):
    """The bytes aren't protobuf. `needed` is the size that they claim, if they end too soon."""

    def __init__(self, position: int, needed: int | None = None) -> None:
        self.position = position
        self.needed = needed


class NestingError(Exception):
    """Subgraphs are nested more deeply than protobuf can parse."""


def without_weights(stream: BinaryIO, size: int) -> bytes:
    """Return the encoding of the ModelProto in a stream, less its large weights."""
    return _Skimmer(stream, size, SMALLEST_SKIPPED).message("model", 0, size, 0)


def check_structure(stream: BinaryIO, size: int) -> None:
    """Look into small fields too, to find out why protobuf refused a model."""
    _Skimmer(stream, size, 1).message("model", 0, size, 0)


def skipped(proto: TensorProto) -> Skipped | None:
    """Return where a tensor's bytes are, if `without_weights` left them out."""
    for entry in reversed(proto.external_data):
        if entry.key == _NOTE_KEY:
            field, start, size = entry.value.split()
            return Skipped(field, int(start), int(size))
    return None


def with_gaps(data: bytes, marker: bytes, sizes: Mapping[bytes, int]) -> list[bytes]:
    """Cut an encoding into pieces, so that each placeholder in it is one piece.

    The placeholders are the keys of `sizes`, and start with `marker`. The lengths of the messages
    around them are made right for when each gives way to that many bytes.
    """
    pieces, copied = [], 0
    for field in _Skimmer(io.BytesIO(data), len(data), 0).fields(0, len(data)):
        if field.delimited and marker in (body := data[field.body : field.end]):
            inner = [body] if body in sizes else with_gaps(body, marker, sizes)
            size = sum(sizes.get(each, len(each)) for each in inner)
            pieces += [data[copied : field.start] + field_head(field.number, size), *inner]
            copied = field.end
    return [*pieces, data[copied:]]


def field_head(number: int, size: int) -> bytes:
    """Return what goes before the `size` bytes of a length-delimited field."""
    return _varint(number << 3 | _DELIMITED) + _varint(size)


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def _read_varint(data: bytes, origin: int, start: int) -> tuple[int, int]:
    """Return the number at `start`, and where it ends. `data` is the file from `origin` on."""
    value = shift = 0
    end = start
    for byte in data[start - origin : start - origin + _LONGEST_VARINT]:
        value |= (byte & 0x7F) << shift
        end += 1
        if byte < 0x80:
            return value, end
        shift += 7
    raise WireError(start, end + 1 if end - start < _LONGEST_VARINT else None)


class _Field(NamedTuple):
    number: int
    delimited: bool
    start: int
    body: int  # where its value starts
    end: int


class _Skimmer:
    """Seeks rather than maps the file: a mapped file that is cut short kills the process."""

    def __init__(self, stream: BinaryIO, size: int, smallest: int) -> None:
        self._stream = stream
        self._size = size
        self._smallest = smallest

    def message(self, kind: str, start: int, end: int, nesting: int) -> bytes:
        if kind == "tensor":
            return self._tensor(start, end)
        if kind == "graph":
            if nesting > MAX_NESTING:
                raise NestingError
            nesting += 1
        paths, parts, copied = _PATHS[kind], [], start
        for field in self.fields(start, end):
            if kind == "attribute" and field.number in _ATTRIBUTE_LISTS:
                break
            if field.number in paths and self._is_large(field):
                inner = self.message(paths[field.number], field.body, field.end, nesting)
                head = field_head(field.number, len(inner))
                parts += [self._read(copied, field.start), head, inner]
                copied = field.end
        return b"".join([*parts, self._read(copied, end)])

    def _tensor(self, start: int, end: int) -> bytes:
        """Leave out the values, if they are one plain block."""
        block = None
        for field in self.fields(start, end):
            if field.number in _VALUE_FIELDS:
                if block or field.number not in _BYTE_FIELDS or not self._is_large(field):
                    return self._read(start, end)
                block = field
        if block is None:
            return self._read(start, end)
        place = f"{_BYTE_FIELDS[block.number]} {block.body} {block.end - block.body}"
        note = StringStringEntryProto(key=_NOTE_KEY, value=place).SerializeToString()
        head = field_head(TensorProto.EXTERNAL_DATA_FIELD_NUMBER, len(note))
        return self._read(start, block.start) + self._read(block.end, end) + head + note

    def _is_large(self, field: _Field) -> bool:
        return field.delimited and field.end - field.body >= self._smallest

    def fields(self, start: int, end: int) -> Iterator[_Field]:
        while start < end:
            self._stream.seek(start)
            head = self._stream.read(2 * _LONGEST_VARINT)
            tag, body = _read_varint(head, start, start)
            number, form = tag >> 3, tag & 7
            if number and form == _DELIMITED:
                size, body = _read_varint(head, start, body)
                stop = body + size
            elif number and form == _VARINT:
                stop = _read_varint(head, start, body)[1]
            elif number and form in _FIXED_SIZES:
                stop = body + _FIXED_SIZES[form]
            else:
                raise WireError(start)
            if stop > end:
                raise WireError(start, stop if end == self._size else None)
            yield _Field(number, form == _DELIMITED, start, body, stop)
            start = stop

    def _read(self, start: int, end: int) -> bytes:
        self._stream.seek(start)
        return self._stream.read(end - start)
