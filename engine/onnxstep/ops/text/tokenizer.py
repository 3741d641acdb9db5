"""onnxruntime's Tokenizer, which scikit-learn's text vectorisers export."""

import re
from collections.abc import Iterator, Sequence

from onnxstep.errors import KernelError
from onnxstep.ops.registry import op
from onnxstep.ops.text.re2 import compile_re2
from onnxstep.ops.text.strings import padded, strings_of
from onnxstep.tensors.values import Tensor, describe

START_OF_TEXT, END_OF_TEXT = "\x02", "\x03"


@op("Tokenizer", domain="com.microsoft")
def tokenizer(
    x: Tensor,
    /,
    *,
    mark: int,
    mincharnum: int,
    pad_value: str,
    separators: Sequence[str] = (),
    tokenexp: str = "",
) -> Tensor:
    if x.ndim not in (1, 2):
        raise KernelError(f"its input must have one or two axes, but is {describe(x)}")
    if bool(separators) == bool(tokenexp):
        raise KernelError("exactly one of the attributes separators, tokenexp must be set")
    rows = [
        [token for token in _tokens(text, separators, tokenexp) if len(token) >= max(mincharnum, 1)]
        for text in strings_of(x)
    ]
    if mark and any(rows):
        rows = [[START_OF_TEXT, *row, END_OF_TEXT] for row in rows]
    return padded(rows, x.shape, pad_value)


def _tokens(text: str, separators: Sequence[str], tokenexp: str) -> list[str]:
    if tokenexp == "." or list(separators) == [""]:
        return list(text)
    if tokenexp:
        return [text[start:end] for start, end in _matches(tokenexp, text)]
    pieces = [text]
    for separator in separators:
        pieces = [part for piece in pieces for part in _split(separator, piece)]
    return pieces


def _split(separator: str, text: str) -> list[str]:
    cuts = [0, *(end for span in _matches(separator, text) for end in span), len(text)]
    return [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]


def _matches(expression: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of the leftmost, longest matches."""
    pattern, position = compile_re2(expression), 0
    # Python takes the first alternative that fits, which only then may not be the longest.
    has_choices = "|" in expression or "?" in expression
    while position < len(text) and (match := pattern.search(text, position)):
        start, end = _longest(pattern, match) if has_choices else match.span()
        if end > start:
            yield start, end
        position = max(end, start + 1)


def _longest(pattern: re.Pattern[str], match: re.Match[str]) -> tuple[int, int]:
    text, (start, end) = match.string, match.span()
    while True:
        # The lookahead demands a later end, and unlike cutting the text it keeps \b and $ true.
        left = len(text) - end
        longer = re.compile(f"(?:{pattern.pattern})(?!(?s:.){{{left}}})").match(text, start)
        if longer is None:
            return start, end
        end = longer.end()
