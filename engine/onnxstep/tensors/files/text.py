"""Turns a text file's bytes into text."""

from pathlib import Path

from charset_normalizer import from_bytes

from onnxstep.tensors.files.failures import FormatError, check_room

# Parsed into Python objects, text takes up to about this many times its size.
_GROWTH = 30
# What editors and spreadsheets write. Among all encodings, a short file would be misjudged.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def read_text(path: Path) -> str:
    """Return a file's text, with "\\n" ending each line."""
    check_room(_GROWTH * path.stat().st_size)
    readings = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=float("inf"))
    if not readings:
        raise FormatError("it is not text in a known encoding. Save it as UTF-8")
    text = str(min(readings, key=lambda reading: reading.encoding == "cp1252"))
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
