"""Runs a tokenizer.json through the tokenizers library, before and after its version 1.0.

The two have different ways to ask for padding and truncation, but both read those from the file's
own settings. So the settings are what is changed here.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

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
    definition = _read_definition(path)
    plain = _build(definition | {"padding": None, "truncation": None})
    longest = max(len(row.ids) for row in _encode_with(plain, texts))
    padding = definition.get("padding") or _usual_padding(plain)
    truncation = definition.get("truncation")
    if length:
        truncation = {"max_length": length, "strategy": "LongestFirst", "stride": 0}
    settings = {"truncation": truncation, "padding": _with_length(padding, length)}
    rows = _encode_with(_build(definition | settings), texts)
    if length and any(len(row.ids) != length for row in rows):
        raise FormatError(f"its special tokens alone are longer than the input's {length}")
    return Batch(
        [row.ids for row in rows],
        [row.attention_mask for row in rows],
        [row.type_ids for row in rows],
        tuple(tuple(plain.id_to_token(each) or str(each) for each in row.ids) for row in rows),
        longest > max(sum(row.attention_mask) for row in rows),
    )


def _read_definition(path: Path) -> dict[str, Any]:
    try:
        definition = json.loads(read_text(path))
    except (ValueError, RecursionError):
        raise FormatError("it is not a tokenizer.json, or is truncated") from None
    if not isinstance(definition, dict) or not isinstance(definition.get("padding") or {}, dict):
        raise FormatError("it is not a tokenizer.json")
    return definition


def _build(definition: dict[str, Any]) -> Any:
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise FormatError("text needs tokenizers. Run: pip install 'onnxstep[text]'") from None
    try:
        tokenizer = Tokenizer.from_str(json.dumps(definition))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # the library raises nothing more exact
        raise FormatError(f"it is not a tokenizer.json ({error})") from None


def _encode_with(tokenizer: Any, texts: Sequence[str]) -> list[Any]:
    try:
        return list(tokenizer.encode_batch(list(texts)))
    except Exception as error:
        raise FormatError(f"it can't tokenise this text ({error})") from None


def _usual_padding(tokenizer: Any) -> dict[str, Any]:
    known = (token for token in _PADDING_TOKENS if tokenizer.token_to_id(token) is not None)
    token = next(known, _PADDING_TOKENS[0])
    number = tokenizer.token_to_id(token) or 0
    return {"direction": "Right", "pad_id": number, "pad_type_id": 0, "pad_token": token}


def _with_length(padding: dict[str, Any], length: int | None) -> dict[str, Any]:
    if length:
        return padding | {"strategy": {"Fixed": length}, "pad_to_multiple_of": None}
    return padding | {"strategy": "BatchLongest"}
