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
    r"add --runtime onnxruntime": "profile With onnxruntime",
    r"Leave out --runtime": "Profile it in NumPy alone",
    r"name (it|the model) too: --with-model, or model= in Python": "drop it with its model",
    r"--against uncached": "Without its cache",
    r"--against (\S+)(?= is for)": r"Comparing with \1",
    r"to --against": "to Against",
    r"give --on": "set “Run a model on”",
    r"--on(?= takes| runs)": "“Run a model on”",
    r"Give --generate( N|, --stream or --calls)": "Set that up under Many calls",
    r"for --generate (\d+)": r"for \1 new tokens",
    r"--generate(?= needs)": "Generation",
    r"--stream(?= can't)": "A stream",
    r"(as|is) MODEL": r"\1 the model that is open",
    r"give -i (\S+)=IDS": r"set \1 under Inputs",
    r"with -i (\S+)=ID": r"as \1, under Inputs",
}
_CALLS_FIELDS = {
    "text": "Prompt",
    "generate": "New tokens",
    "with-past": "With past",
    "encoder": "Encoder",
    "stream": "Input to cut",
    "chunk": "Chunk",
    "overlap": "Overlap",
    "calls": "Calls",
    "carry": "Carry",
}
_FLAGS = [(re.compile(rf"(?<!\S){old}(?![\w-])"), new) for old, new in _ADVICE.items()]
_CALLS_FLAG = re.compile(rf"(?<!\S)--({'|'.join(_CALLS_FIELDS)})( N)?(?![\w-])")


def in_page_words(text: str) -> str:
    if "--" not in text and " -i " not in text:
        return text
    for pattern, advice in _FLAGS:
        text = pattern.sub(advice, text)
    text, count = _CALLS_FLAG.subn(lambda found: f"“{_CALLS_FIELDS[found[1]]}”", text)
    return text + " See Many calls, in the model's menu." * bool(count)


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
