"""All that commands print. Results go to standard output, everything else to standard error."""

import contextlib
import json
import math
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TextIO

from onnxstep.present import Section
from onnxstep.wording import printable

_COLOURS = {"note": 2, "warning": 33, "error": 31}
_PLAINER = str.maketrans(
    {"×": "x", "−": "-", "…": "...", "µ": "u", "→": "->", "–": "-", "Σ": "sum"}
)

_reserved: list[TextIO] = []


def say(*lines: str) -> None:
    write(sys.stdout, "".join(f"{printable(line)}\n" for line in lines))


def show(sections: Iterable[Section]) -> None:
    """Print a result. Only on a terminal are its tables fitted to a width."""
    from onnxstep.present import as_text

    width = shutil.get_terminal_size().columns if is_terminal(sys.stdout) else None
    text = as_text(sections, width, _has_colour(sys.stdout), ", which --json lists")
    write(sys.stdout, f"{text}\n")


def print_json(data: Any) -> None:
    """Print the result as strict JSON, in which NaN and Inf are null."""
    text = json.dumps(_plain(data), indent=2, allow_nan=False)
    write(_reserved[-1] if _reserved else sys.stdout, f"{text}\n")


def note(message: str) -> None:
    _remark("note", message)


def warn(message: str) -> None:
    _remark("warning", message)


def error(message: str) -> None:
    _remark("error", message)


@contextlib.contextmanager
def reserving_output(for_json: bool) -> Iterator[None]:
    """Keep standard output for `print_json` alone, whatever a plugin or a library prints."""
    _reserved.append(sys.stdout)
    try:
        with contextlib.redirect_stdout(sys.stderr) if for_json else contextlib.nullcontext():
            yield
    finally:
        _reserved.pop()


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def write(stream: TextIO | None, text: str) -> None:
    """Write at once, in whatever the stream can encode."""
    if stream is None:  # the process was started with it closed
        return
    try:
        stream.write(_encodable(text, stream.encoding or "utf-8"))
        stream.flush()
    except OSError as failure:
        _discard(stream)
        # A reader that has seen enough, as `head` does, changes neither the work nor its status.
        if not isinstance(failure, BrokenPipeError) and stream is not sys.stderr:
            raise


def _remark(label: str, message: str) -> None:
    # Later lines are indented, so that a line break in a name can't pose as another message.
    body = "\n  ".join(map(printable, message.split("\n")))
    clear = "\r\x1b[K" if is_terminal(sys.stderr) else ""  # a progress bar may hold the line
    start = f"\x1b[{_COLOURS[label]}m{label}:\x1b[0m" if _has_colour(sys.stderr) else f"{label}:"
    write(sys.stderr, f"{clear}{start} {body}\n")


def _has_colour(stream: TextIO) -> bool:
    return is_terminal(stream) and not os.environ.get("NO_COLOR")


def _encodable(text: str, encoding: str) -> str:
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return text.translate(_PLAINER).encode(encoding, "backslashreplace").decode(encoding)
    return text


def _discard(stream: TextIO) -> None:
    """Point a dead stream at nothing, or Python would report it again when it exits."""
    with contextlib.suppress(OSError, ValueError):
        nothing = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nothing, stream.fileno())
        os.close(nothing)


def _plain(data: Any) -> Any:
    if isinstance(data, float):
        return data if math.isfinite(data) else None
    if data is None or isinstance(data, str | int):
        return data
    if isinstance(data, Mapping):
        return {str(key): _plain(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_plain(item) for item in data]
    if hasattr(data, "dtype") and not isinstance(plain := data.tolist(), type(data)):
        return _plain(plain)
    return str(data)
