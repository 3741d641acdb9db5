"""A complete set of inputs, ready to run."""

from dataclasses import dataclass

import numpy as np

from onnxstep.tensors.values import Value


@dataclass(frozen=True, eq=False)
class Feed:
    """A value for every input that a model needs. Its tensors are read-only."""

    values: dict[str, Value]
    notes: tuple[str, ...] = ()  # what was generated or converted, in sentences
    generated: frozenset[str] = frozenset()
    tokens: tuple[tuple[str, ...], ...] = ()  # if text was tokenised: a row of labels for each text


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
