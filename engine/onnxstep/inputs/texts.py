"""Turns text into token ids, a mask and labels, through a tokenizer.json."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from onnxstep.errors import InputError
from onnxstep.inputs.beside import file_beside
from onnxstep.inputs.media import Media
from onnxstep.inputs.roles import Purpose, Role, has_word
from onnxstep.inputs.shapes import known_sizes
from onnxstep.inputs.tokenizer import encode
from onnxstep.model.graph import Model
from onnxstep.model.hub import HubFile, is_hub_address
from onnxstep.tensors import dtypes
from onnxstep.tensors.files.cells import is_number
from onnxstep.tensors.files.failures import reading
from onnxstep.tensors.files.reader import as_path
from onnxstep.tensors.values import Tensor
from onnxstep.wording import counted


class Tokenised(NamedTuple):
    values: dict[str, Tensor]
    tokens: tuple[tuple[str, ...], ...]
    notes: list[str]


def is_prose(text: str) -> bool:
    words = re.findall(r"[^\s,;]+", text[:10_000])
    return 2 * sum(map(is_number, words)) < len(words)


def tokenise(
    texts: Sequence[str],
    model: Model,
    purposes: Mapping[str, Purpose],
    dims: Mapping[str, int],
    media: Media,
) -> Tokenised:
    """Return the ids, and whichever of a mask, segments and positions the model takes."""
    ids = next((each for each in purposes.values() if each.role == Role.IDS), None)
    if ids is None:
        return _as_strings(texts, purposes)
    if (path := find_tokenizer(model, media.tokenizer)) is None:
        raise InputError(
            "Text needs a tokenizer, and there is no tokenizer.json beside the model. "
            "Name one with --tokenizer."
        )
    length = [None, *known_sizes(ids.name, ids.tensor.shape or (), dims)][-1]
    with reading(path):
        batch = encode(path, texts, length)
    mask = np.array(batch.mask, np.int64)
    made = {
        Role.IDS: np.array(batch.ids, np.int64),
        Role.MASK: mask,
        Role.SEGMENTS: np.array(batch.segments, np.int64),
        Role.POSITIONS: (mask.cumsum(axis=1) - 1).clip(0),
        Role.LENGTH: mask.sum(axis=1),
    }
    values = {}
    for purpose in purposes.values():
        if purpose.role in made and not has_word(purpose.name, "encoder|pixel"):
            values[purpose.name] = made.pop(purpose.role)
    count = counted(len(texts), "text")
    which = f"'{media.tokenizer}'" if media.tokenizer else "the model's own tokenizer"
    notes = [f"Tokenised {count} with {which}, {mask.shape[1]} tokens long."]
    if batch.is_cut:
        notes.append(f"Text beyond {mask.shape[1]} tokens was cut off.")
    return Tokenised(values, batch.tokens, notes)


def _as_strings(texts: Sequence[str], purposes: Mapping[str, Purpose]) -> Tokenised:
    for name, purpose in purposes.items():
        if purpose.dtype == dtypes.STRING:
            return Tokenised({name: np.array(texts, object)}, (), [])
    raise InputError("Text was given, but the model has no input for token ids or strings.")


def find_tokenizer(model: Model, named: str | os.PathLike[str] | None) -> Path | None:
    if is_hub_address(named):
        file = HubFile.parse(named)
        return (file if file.path else file.beside("tokenizer.json")).download()
    if named is None:
        return file_beside(model, "tokenizer.json")
    path = as_path(named)
    with reading(path):
        return path / "tokenizer.json" if path.is_dir() else path
