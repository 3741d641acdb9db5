"""Reads a file's entry for one input. The input's type supplies what the file doesn't say."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from onnxstep.errors import InputError
from onnxstep.inputs.fitting import fit_value
from onnxstep.inputs.media import Media
from onnxstep.inputs.mel import log_mel_tensor, whisper_bands
from onnxstep.inputs.pictures import picture_tensor
from onnxstep.inputs.shapes import fits, is_column, known_sizes, shapes_for_count, size_key
from onnxstep.inputs.sound import sound_tensor
from onnxstep.inputs.uses import Use
from onnxstep.model.graph import ValueType
from onnxstep.tensors import dtypes, proto
from onnxstep.tensors.files import Entry
from onnxstep.tensors.files.failures import reading
from onnxstep.tensors.files.protobuf import read_protobuf
from onnxstep.tensors.files.table_layout import parse_table
from onnxstep.tensors.files.text import read_text
from onnxstep.tensors.values import Shape, Tensor, Value, shape_text


@dataclass(frozen=True)
class Target:
    """An input, with what is needed to make data fit it."""

    name: str
    declared: ValueType
    sizes: Mapping[str, int]  # the open sizes that are settled so far
    media: Media
    notes: list[str]
    uses: Callable[[], list[Use]] = list  # finds what the graph does with it

    @property
    def subject(self) -> str:
        return f"Input '{self.name}'"

    @property
    def tensor(self) -> ValueType:
        return self.declared.element or self.declared

    def known(self, usual_rank: int) -> list[int | None]:
        shape = self.tensor.shape
        return known_sizes(self.name, [None] * usual_rank if shape is None else shape, self.sizes)

    def fit(self, value: Value, *, typed: bool = True) -> Value:
        return fit_value(value, self.declared, self.subject, self.notes, typed=typed)


def read_entry(entry: Entry, target: Target) -> Value:
    """Return an entry's value, made to fit."""
    if entry.note:
        target.notes.append(entry.note)
    dtype = target.tensor.dtype or dtypes.FLOAT32
    rest = target.media, target.subject, target.notes
    match entry.form:
        case "array":
            return target.fit(entry.read())
        case "proto":
            with reading(entry.path):
                value = read_protobuf(entry.path, target.declared.kind)
            return target.fit(value)
        case "numbers":
            return fit_numbers(entry.read(), target)
        case "table":
            return _from_table(entry, target)
        case "raw":
            return _from_raw(entry, target)
        case "picture":
            x = picture_tensor(entry.path, dtype, target.known(4), *rest)
        case "sound" if bands := whisper_bands(target.name, target.known(3), target.uses()):
            x = log_mel_tensor(entry.path, bands, target.subject, target.notes)
        case "sound":
            x = sound_tensor(entry.path, dtype, target.known(2), *rest)
    return target.fit(x, typed=False)


def fit_numbers(value: Value, target: Target, *, has_rows: bool = False) -> Value:
    """Fit values that were written as text, where a flat list stands for any shape."""
    declared = target.declared.shape
    if isinstance(value, np.ndarray) and declared is not None and not fits(value.shape, declared):
        shape = _shape_for_text(value.shape, target, has_rows)
        if shape not in (value.shape, (value.size,), ()):
            change = f"{shape_text(value.shape)} became {shape_text(shape)}"
            target.notes.append(f"{target.subject} was reshaped: {change}.")
        value = value.reshape(shape)
    return target.fit(value, typed=False)


def _shape_for_text(shape: Shape, target: Target, has_rows: bool) -> Shape:
    count, known = math.prod(shape), target.known(0)
    is_flat = len(shape) == 1 or (len(shape) == 2 and 1 in shape)
    if is_flat and (len(known) < 2 or fits((*[1] * (len(known) - 1), count), known)):
        return (count,)
    candidates = shapes_for_count(count, known)
    if len(candidates) != 1 or not 0 < len(shape) <= 2:
        return shape
    [whole] = candidates
    # A row must stay together, or a table with the wrong columns would be taken as another.
    row_sizes = [math.prod(whole[axis:]) for axis in range(1, len(whole))]
    keeps_rows = shape[-1] in row_sizes or (shape[-1] == count and known[0] is not None)
    return whole if keeps_rows or (is_flat and not has_rows) else shape


def _from_table(entry: Entry, target: Target) -> Value:
    with reading(entry.path):
        text = read_text(entry.path)
        if target.tensor.dtype == dtypes.STRING:
            return fit_numbers(_strings(text, entry, target), target)
        table = parse_table(text, one_column=is_float_column(target.declared))
        numbers = table.numbers()
    target.notes.extend(table.notes(entry.path.name))
    return fit_numbers(numbers, target, has_rows=table.width > 1 and table.header is not None)


def is_float_column(declared: ValueType) -> bool:
    is_float = declared.dtype is not None and dtypes.is_float(declared.dtype)
    return is_float and is_column(declared.shape)


def _strings(text: str, entry: Entry, target: Target) -> Tensor:
    """Plain text has a string a line, commas and all. A CSV file has one a cell."""
    if entry.path.suffix.lower() not in (".csv", ".tsv"):
        return np.array([line for line in text.split("\n") if line], object)
    table = parse_table(text, strings=True)
    target.notes.extend(table.notes(entry.path.name))
    return table.strings(range(table.width))


def _from_raw(entry: Entry, target: Target) -> Value:
    dtype, file = target.declared.dtype, f"'{entry.path}'"
    if target.declared.kind != "tensor" or dtype is None or dtype == dtypes.STRING:
        raise InputError(
            f"{file} is in no known format, and input '{target.name}' "
            f"({target.declared}) can't be read from raw bytes. Save it with numpy.save."
        )
    data = entry.read()
    count, spare_bits = divmod(data.size * 8, dtypes.bits(dtype))
    # Packed elements may leave the last byte partly unused.
    counts = [] if spare_bits >= 8 else range(count, count - max(8 // dtypes.bits(dtype), 1), -1)
    shapes = next(filter(None, (shapes_for_count(each, target.known(1)) for each in counts)), [])
    holds = f"{file} holds {data.size:,} bytes"
    if not shapes:
        amount = "not a whole number of" if spare_bits >= 8 else f"{count:,}"
        raise InputError(
            f"{holds}, which is {amount} values of {dtype.name}, and that doesn't fit input "
            f"'{target.name}' ({target.declared}). Check the file's type and size."
        )
    if len(shapes) > 1:
        axis = target.known(1).index(None)
        key = size_key(target.name, axis, (target.declared.shape or ())[axis])
        raise InputError(
            f"{holds}, which fit input '{target.name}' as {shape_text(shapes[1])} or as "
            f"{shape_text(shapes[0])}. Say which with --dim, such as --dim '{key}=1'."
        )
    target.notes.append(f"{file} was read as raw {dtype.name} {shape_text(shapes[0])}.")
    stored = np.dtype(np.uint8) if dtype.kind == "b" else dtype  # so that a 2 is refused
    return target.fit(proto.from_bytes(data, stored, shapes[0]), typed=False)
