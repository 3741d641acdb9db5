"""Tokens as text."""

from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from onnxstep.errors import Error
from onnxstep.inputs.beside import settings_beside
from onnxstep.inputs.resolve import PathLike
from onnxstep.inputs.texts import find_tokenizer
from onnxstep.inputs.tokenizer import open_tokenizer
from onnxstep.model.graph import Model
from onnxstep.tensors.files.failures import reading
from onnxstep.tensors.values import Tensor
from onnxstep.wording import printable


class Vocabulary:
    """With no tokenizer, a token is only its number."""

    def __init__(self, model: Model, named: PathLike | None, ends: Sequence[int]) -> None:
        self._model, self._named, self._ends = model, named, ends

    def rows(self, tokens: Tensor) -> list[list[int]]:
        """Return each text's tokens, up to and with its end token."""
        rows: list[list[int]] = tokens.tolist()
        ends = (next((i + 1 for i, x in enumerate(row) if x in self._ends), None) for row in rows)
        return [row[:end] for row, end in zip(rows, ends, strict=True)]

    def text(self, tokens: Sequence[int], continues: bool = True) -> str | None:
        """A text that `continues` another keeps the space that it starts with."""
        return self._decode(tokens, continues, skip_special_tokens=True)

    def piece(self, token: int) -> str:
        """Return a token's text, or nothing if it has none."""
        return self._decode([token], True, skip_special_tokens=False) or self._entries.get(
            token, ""
        )

    def label(self, token: int) -> str:
        """Return a token for a sentence: in quotes, or its number."""
        text = self.piece(token)
        return f'"{printable(text)}"' if text else f"id {token}"

    def token(self, given: int | str) -> int:
        """Return the id of a token that is given by its id or its text."""
        if not isinstance(given, str):
            if isinstance(given, bool) or not hasattr(given, "__index__") or given < 0:
                raise Error(f"A token is its text, or an id from 0 up, and not {given!r}.")
            return int(given)
        if self._tokenizer is None:
            if given not in (entries := {text: n for n, text in self._entries.items()}):
                raise Error(f"The token {given!r} can't be looked up. Give its id.")
            return entries[given]
        ids: list[int] = self._tokenizer.encode(given, add_special_tokens=False).ids
        exact = [each for each in ids if self.piece(each) == given]
        known = exact[0] if exact else self._tokenizer.token_to_id(given)
        # What a tokenizer doesn't know, it reads as one token that stands for anything.
        if known is None and (len(ids) != 1 or self.piece(ids[0]).strip() != given.strip()):
            pieces = ", ".join(map(self.label, ids[:8])) or "nothing"
            raise Error(f"{given!r} is not one token: it is read as {pieces}.")
        return int(ids[0] if known is None else known)

    def _decode(self, tokens: Sequence[int], continues: bool, **options: bool) -> str | None:
        if (tokenizer := self._tokenizer) is None:
            return None
        lead = self._lead if continues else []
        text: str = tokenizer.decode([*lead, *map(int, tokens)], **options)
        return text.removeprefix(tokenizer.decode(lead, **options))

    @cached_property
    def _entries(self) -> dict[int, str]:
        """Without the tokenizers library, tokens are shown as the file spells them."""
        kind = (
            None if self._tokenizer else settings_beside(self._model, "tokenizer.json").get("model")
        )
        table = kind.get("vocab") if isinstance(kind, dict) else None
        return (
            {n: text for text, n in table.items() if type(n) is int}
            if isinstance(table, dict)
            else {}
        )

    @cached_property
    def _lead(self) -> list[int]:
        return list(self._tokenizer.encode("a", add_special_tokens=False).ids[-1:])

    @cached_property
    def _tokenizer(self) -> Any:
        path = find_tokenizer(self._model, self._named)
        if path is None or (self._named is None and not find_spec("tokenizers")):
            return None
        with reading(path):
            tokenizer = open_tokenizer(path)
        tokenizer.no_padding()
        return tokenizer
