"""Reads a text file."""

from pathlib import Path

from onnxstep.tensors.decoding import decode
from onnxstep.tensors.files.failures import FormatError, check_room

# Parsed into Python objects, text takes up to about this many times its size.
_GROWTH = 30


def read_text(path: Path) -> str:
    """Return a file's text, with "\\n" ending each line."""
    return read_text_with_note(path)[0]


def read_text_with_note(path: Path) -> tuple[str, str | None]:
    """The note names the encoding, unless that is UTF-8."""
    check_room(_GROWTH * path.stat().st_size)
    if (decoded := decode(path.read_bytes())) is None:
        raise FormatError("it is not text in a known encoding. Save it as UTF-8")
    text, encoding = decoded
    note = None if encoding == "UTF-8" else f"'{path.name}' was read as {encoding}."
    return text.rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n"), note
