"""Runs a tokenizer.json through the tokenizers library."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from onnxstep.installing import install_hint
from onnxstep.tensors.files.failures import FormatError
from onnxstep.tensors.files.text import read_text

_PADDING_TOKENS = ("[PAD]", "<pad>", "<|endoftext|>", "</s>")


class Batch(NamedTuple):
    """A row for each text, all of one length."""

    ids: list[list[int]]
    mask: list[list[int]]
    segments: list[list[int]]
    tokens: tuple[tuple[str, ...], ...]
    is_cut: bool


def encode(path: Path, texts: Sequence[str], length: int | None) -> Batch:
    """Pad or cut texts to `length`, or else pad them to the longest. Raises FormatError."""
    tokenizer = open_tokenizer(path)
    padding, truncation = tokenizer.padding or _usual_padding(tokenizer), tokenizer.truncation
    try:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        longest = max(len(row.ids) for row in tokenizer.encode_batch(list(texts)))
        if length:
            truncation, padding = {"max_length": length}, padding | {"pad_to_multiple_of": None}
        if truncation:
            tokenizer.enable_truncation(**truncation)
        tokenizer.enable_padding(**padding | {"length": length})
        rows = tokenizer.encode_batch(list(texts))
    except Exception as error:  # the library raises nothing more exact
        raise FormatError(f"it can't tokenise this text ({error})") from None
    if length and any(len(row.ids) != length for row in rows):
        raise FormatError(f"its special tokens alone are longer than the input's {length}")
    return Batch(
        [row.ids for row in rows],
        [row.attention_mask for row in rows],
        [row.type_ids for row in rows],
        tuple(tuple(tokenizer.id_to_token(each) or str(each) for each in row.ids) for row in rows),
        longest > max(sum(row.attention_mask) for row in rows),
    )


def open_tokenizer(path: Path) -> Any:
    try:
        import tokenizers
    except ImportError:
        raise FormatError(f"text needs tokenizers. Run `{install_hint('text')}`") from None
    if not tokenizers.__version__.startswith("0."):
        raise FormatError(f"text needs a tokenizers older than 1.0. Run `{install_hint('text')}`")
    text = read_text(path)
    try:
        return tokenizers.Tokenizer.from_str(text)
    except Exception as error:
        raise FormatError(f"it is not a tokenizer.json, or is truncated ({error})") from None


def _usual_padding(tokenizer: Any) -> dict[str, Any]:
    known = (token for token in _PADDING_TOKENS if tokenizer.token_to_id(token) is not None)
    token = next(known, _PADDING_TOKENS[0])
    return {"pad_id": tokenizer.token_to_id(token) or 0, "pad_token": token}
