"""onnxruntime's Tokenizer, which scikit-learn's text vectorisers export."""

import re
from collections.abc import Iterator, Sequence

from onnxstep.errors import KernelError
from onnxstep.ops.registry import op
from onnxstep.ops.text.re2 import compile_re2, finds_longest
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
    if not x.shape[-1]:
        return x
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
    while position < len(text) and (match := pattern.search(text, position)):
        start, end = match.span() if finds_longest(expression) else _longest(match)
        if end > start:
            yield start, end
        position = max(end, start + 1)


def _longest(match: re.Match[str]) -> tuple[int, int]:
    """Match again from the same start, each time with a lookbehind that demands a later end."""
    start, end = match.span()
    # Cutting the text makes the lookbehind depend only on a token's length, so that few patterns
    # are compiled. The one letter that is kept before the start is for \b and ^.
    cut = max(start - 1, 0)
    text = match.string[cut:]
    while True:
        further = re.compile(f"(?:{match.re.pattern})(?<=(?s:.){{{end - cut + 1}}})")
        if (longer := further.match(text, start - cut)) is None:
            return start, end
        end = cut + longer.end()
