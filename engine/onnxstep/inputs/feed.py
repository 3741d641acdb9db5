"""A complete set of inputs, ready to run."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from onnxstep.inputs.choices import Generated, Tokens, Typed
from onnxstep.inputs.media import Media
from onnxstep.tensors.files import Entry
from onnxstep.tensors.values import Value


@dataclass(frozen=True, eq=False)
class Origins:
    """What a feed was made from, so that it can be shown and made again with a change."""

    by_input: Mapping[str, Entry | Typed | Generated | Tokens] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    media: Media = field(default_factory=Media)
    read_at: float = field(default_factory=time.time)


@dataclass(frozen=True, eq=False)
class Feed:
    """A value for every input that a model needs. Its tensors are read-only."""

    values: dict[str, Value]
    notes: tuple[str, ...] = ()  # what was generated or converted, in sentences
    generated: frozenset[str] = frozenset()
    tokens: tuple[tuple[str, ...], ...] = ()  # if text was tokenised: a row of labels for each text
    origins: Origins = field(default_factory=Origins)


def frozen_copy(value: Value) -> Value:
    """Return a value that shares nothing with the caller's, so that a replay gives the same run."""
    if isinstance(value, np.ndarray):
        copy = np.array(value, order="C", subok=False)
        copy.setflags(write=False)
        return copy
    if isinstance(value, list):
        return [frozen_copy(item) for item in value]
    if isinstance(value, dict):
        return {key: frozen_copy(item) for key, item in value.items()}
    return value
