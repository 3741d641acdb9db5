"""Joining, splitting, matching and normalising strings."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.registry import op
from onnxstep.ops.text.patterns import compile_re2
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import STRING
from onnxstep.tensors.proto import encode_text
from onnxstep.tensors.values import Shape, Tensor, describe

# Turkish and Azeri pair the letter i differently, and Unicode's default rules would be wrong.
_OWN_CASE_RULES = re.compile(r"(tr|az|turkish|azeri)(?![a-z])", re.IGNORECASE)


def strings_of(x: Tensor) -> list[str]:
    """Return a string tensor's elements, flattened."""
    if x.dtype != STRING:
        raise KernelError(f"it works on strings, but was given {describe(x)}")
    return list(x.flat)


def padded(rows: list[list[str]], shape: Shape, pad: str) -> Tensor:
    """Return a list of strings for each element of `shape`, along a new last axis."""
    width = max(map(len, rows), default=0)
    y = memory.full((len(rows), width), pad, STRING)
    for target, row in zip(y, rows, strict=True):
        target[: len(row)] = row
    return y.reshape(*shape, width)


@op("StringConcat", since=20)
def string_concat(x: Tensor, y: Tensor, /) -> Tensor:
    if x.dtype != STRING:
        raise KernelError(f"it works on strings, but was given {describe(x)}")
    joined: Tensor = np.add(x, y, out=memory.empty(np.broadcast_shapes(x.shape, y.shape), STRING))
    return joined


@op("StringSplit", since=20)
def string_split(x: Tensor, /, *, delimiter: str = "", maxsplit: int = -1) -> tuple[Tensor, Tensor]:
    rows = [
        text.split(delimiter, maxsplit) if delimiter else text.strip().split(None, maxsplit)
        for text in strings_of(x)
    ]
    return padded(rows, x.shape, ""), np.array(list(map(len, rows)), np.int64).reshape(x.shape)


@op("RegexFullMatch", since=20)
def regex_full_match(x: Tensor, /, *, pattern: str) -> Tensor:
    match = compile_re2(pattern).fullmatch
    return np.array([bool(match(encode_text(text))) for text in strings_of(x)], bool).reshape(
        x.shape
    )


# Locales change case one letter at a time: ß stays ß, and no sigma is special for being last.
def _lower(text: str) -> str:
    return text.lower() if text.isascii() else "".join(letter.lower()[0] for letter in text)


def _upper(text: str) -> str:
    if text.isascii():
        return text.upper()
    return "".join(map(_capital, text))


def _capital(letter: str) -> str:
    """A Greek letter with an iota below has its one-letter capital as its title case."""
    return next(form for form in (letter.upper(), letter.title(), letter) if len(form) == 1)


_CASE_CHANGES: dict[str, Callable[[str], str]] = {"LOWER": _lower, "UPPER": _upper, "NONE": str}


@op("StringNormalizer", since=10)
def string_normalizer(
    x: Tensor,
    /,
    *,
    case_change_action: Literal["LOWER", "UPPER", "NONE"],
    is_case_sensitive: int,
    stopwords: Sequence[str] = (),
    locale: str = "",
) -> Tensor:
    if not x.ndim or x.shape[:-1] not in ((), (1,)):
        raise KernelError(f"its input must have the shape C or 1×C, but is {describe(x)}")
    if _OWN_CASE_RULES.match(locale):
        raise KernelError(f"the case rules of the locale '{locale}' are not supported")
    fold = _CASE_CHANGES["NONE" if is_case_sensitive else "LOWER"]
    dropped, change = set(map(fold, stopwords)), _CASE_CHANGES[case_change_action]
    kept = [change(text) for text in strings_of(x) if fold(text) not in dropped]
    return np.array(kept or [""], STRING).reshape(*x.shape[:-1], -1)
