"""onnxruntime's Tokenizer, which scikit-learn's text vectorisers export."""

from collections.abc import Sequence

from onnxstep.errors import KernelError
from onnxstep.ops.registry import op
from onnxstep.ops.text.patterns import compile_re2
from onnxstep.ops.text.strings import padded, strings_of
from onnxstep.tensors.proto import decode_text, encode_text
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
    pieces = [encode_text(text)]
    if tokenexp:
        pieces = [pieces[0][start:end] for start, end in _matches(tokenexp, pieces[0])]
    for separator in separators:
        pieces = [part for piece in pieces for part in _split(separator, piece)]
    return list(map(decode_text, pieces))


def _split(separator: str, text: bytes) -> list[bytes]:
    cuts = [0, *(end for span in _matches(separator, text) for end in span), len(text)]
    return [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]


def _matches(expression: str, text: bytes) -> list[tuple[int, int]]:
    """Return the spans of the leftmost, longest matches."""
    matches = compile_re2(expression, longest=True).finditer(text)
    return [match.span() for match in matches if match.end() > match.start()]
