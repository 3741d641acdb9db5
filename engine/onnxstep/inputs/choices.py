"""What can stand for an input's value, besides an array or a path."""

import re
from dataclasses import dataclass

import numpy as np

from onnxstep.errors import InputError
from onnxstep.model.graph import ValueType
from onnxstep.tensors import dtypes
from onnxstep.tensors.files.failures import FormatError
from onnxstep.tensors.files.json_files import parse_document
from onnxstep.tensors.files.literals import to_value
from onnxstep.tensors.files.table_layout import parse_table
from onnxstep.tensors.values import Value


@dataclass(frozen=True)
class Generated:
    """Asks for a generator, by its name in `generators.GENERATORS`."""

    generator: str = "auto"


@dataclass(frozen=True)
class Typed:
    """Values as someone types or pastes them. One number alone fills the whole tensor."""

    text: str


@dataclass(frozen=True)
class Tokens:
    """Says that the tokeniser made an input from the text."""


def parse_typed(text: str, declared: ValueType, subject: str) -> Value:
    """Read nested lists, a JSON object, numbers in rows, or for strings one a line."""
    text = text.replace("\r\n", "\n").strip()
    is_text = declared.dtype == dtypes.STRING and declared.kind == "tensor"
    try:
        if declared.kind == "optional" and text.lower() in ("", "none", "null"):
            return None
        if re.match(r"""\[\s*["'\[]""" if is_text else r"[\[({]", text):
            return to_value(parse_document(text))
        if is_text:
            return np.array(text.split("\n"), object)
        table = parse_table(text)
        if table.header or "title" in table.skipped:  # nobody types a header, so it is a mistake
            raise FormatError(f"{text.splitlines()[0][:40]!r} is not a row of numbers")
        numbers = table.numbers()
    except FormatError as error:
        raise InputError(f"{subject} can't be read as typed: {error}.") from None
    return (
        numbers.reshape(()) if numbers.size == 1 else numbers[0] if len(numbers) == 1 else numbers
    )
