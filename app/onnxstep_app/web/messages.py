"""Errors and notes as the page words them."""

import logging
import re
import traceback
from pathlib import Path

from onnxstep.errors import Error

_log = logging.getLogger("onnxstep")

# The engine advises options of the command line. These say where the page has each of them.
_ADVICE = {
    r"set --mask none": "set Padding mask to None, under Against",
    r"with --dim(, such as --dim '.*=1')?": "under Inputs",
    r"with --fill( \(fill=True in Python\))?": "under Inputs",
    r"with --tokenizer": "under Inputs, as tokenizer.json",
    r"the limit with --max-iterations": "the Iteration limit, under Inputs",
    r"by --metric (\w+), with a --target": r"by the Metric \1, with a Target",
    r"raise --timeout": "raise the Time limit, under Against",
    r"without --precision": "with Precision as stored",
    r"Give --generate( N|, --stream or --calls)": "Set that up under Many calls",
    r"(with|as) --(with-past|encoder|carry|chunk)( N| OUTPUT=INPUT)?": r"\1 “\2”, under Many calls",
    r"add --runtime onnxruntime": "profile With onnxruntime",
}
_FLAGS = [(re.compile(rf"(?<= ){old}(?![\w-])"), new) for old, new in _ADVICE.items()]


def in_page_words(text: str) -> str:
    for pattern, advice in _FLAGS if " --" in text else ():
        text = pattern.sub(advice, text)
    return text


def explain(error: BaseException) -> str:
    """Return what to tell the user. A fault of ours keeps its traceback for the debug log."""
    if isinstance(error, Error):
        return in_page_words(str(error))
    if isinstance(error, MemoryError):
        return "There isn't enough memory for that."
    _log.debug("Unexpected error", exc_info=error)
    return f"onnxstep hit a fault of its own ({type(error).__name__}: {error}). Please report it."


def explain_in(subject: str, error: BaseException) -> str:
    """Explain the failure of a tab or a callback, which may be the user's code and not ours."""
    frames = [
        (str(frame.f_globals.get("__name__")), frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    # The first frame is the one that called the tab or the callback.
    called = [frame for frame in frames[1:] if not frame[0].startswith("dash.")]
    if not called or called[0][0].startswith("onnxstep_app."):
        return explain(error)
    _, file, line = [frame for frame in called if frame[1] == called[0][1]][-1]
    cause = explain(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    return f"{subject} failed at {Path(file).name}, line {line}. {cause}"
