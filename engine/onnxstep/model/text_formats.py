"""ONNX's three text formats, told apart by how they start."""

import re
from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

from google.protobuf import json_format, text_format
from onnx import ModelProto, parser

from onnxstep.errors import ModelError
from onnxstep.model.wire import MAX_NESTING, NestingError
from onnxstep.tensors.decoding import decode, glimpse

_MAX_BRACKETS = 6 * MAX_NESTING  # JSON takes five for each subgraph
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1f]")
_COMMENTS = re.compile(r"(?:\s|#[^\n]*+)*+")
_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*+"?|#[^\n]*|([(\[{}\])])', re.DOTALL)
_MODEL_FIELDS = "|".join(field.name for field in ModelProto.DESCRIPTOR.fields)


class TextFormat(NamedTuple):
    name: str
    start: re.Pattern[str]
    parse: Callable[[str], ModelProto]


# Unknown fields are skipped, as in the binary format, since they may come from a newer onnx.
_FORMATS = [
    TextFormat(
        "JSON",
        re.compile(r'\{.*?"(?:ir_?version|opset_?import|graph)"', re.DOTALL | re.IGNORECASE),
        lambda text: json_format.Parse(text, ModelProto(), ignore_unknown_fields=True),
    ),
    TextFormat(
        "protobuf text",
        re.compile(rf"(?:{_MODEL_FIELDS})\s*[:{{]"),
        lambda text: text_format.Parse(text, ModelProto(), allow_unknown_field=True),
    ),
    TextFormat(
        "ONNX text",
        re.compile(rf'<(?:\s|#[^\n]*+)*+(?:{_MODEL_FIELDS})\s*:|(?:\w+|"[^"]*")\s*\([^{{]*=>'),
        lambda text: parser.parse_model(text),
    ),
]


def is_text(head: bytes) -> bool:
    return not _CONTROL.search(glimpse(head))


def find_format(head: bytes) -> TextFormat | None:
    """Return the text format of a file that starts like this, if it is in one."""
    if not is_text(head):
        return None
    text = glimpse(head)
    start = comments.end() if (comments := _COMMENTS.match(text)) else 0
    return next((each for each in _FORMATS if each.start.match(text, start)), None)


def parse_text(form: TextFormat, data: bytes, name: str) -> ModelProto:
    if (decoded := decode(data)) is None:
        raise ModelError(f"{name} is text in no known encoding. Save it as UTF-8.")
    text = decoded.text
    # The parsers recurse, and onnx's would overflow the C stack.
    steps = (1 if bracket in "([{" else -1 for bracket in "".join(_BRACKETS.findall(text)))
    if max(accumulate(steps), default=0) > _MAX_BRACKETS:
        raise NestingError
    try:
        return form.parse(text)
    except Exception as error:  # besides their own errors, they let all kinds of others through
        raise ModelError(
            f"{name} looks like a model in {form.name}, but doesn't parse: {_reason(error)}. "
            "Correct it, or export the model again."
        ) from None


def _reason(error: Exception) -> str:
    reason = error.args[0] if error.args else type(error).__name__
    words = (glimpse(reason) if isinstance(reason, bytes) else str(reason)).split()
    line = " ".join(words).rstrip(".")
    return line if len(line) <= 240 else f"{line[:120]} … {line[-120:]}"
