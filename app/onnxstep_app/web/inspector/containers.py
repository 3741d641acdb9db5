"""Finds the tensor to show inside a sequence, a map or an optional."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from onnxstep.tensors import STRING, Shape, Tensor, Value, describe, holds_numbers
from onnxstep.wording import clipped
from onnxstep_app.web.inspector.framing import Labels


class Level(NamedTuple):
    """The item taken from one container."""

    at: int
    size: int
    label: str


@dataclass(frozen=True)
class Opened:
    tensor: Tensor | None  # None if there is no element to show
    levels: Sequence[Level] = ()
    labels: Labels = field(default_factory=dict)
    note: str = ""


def open_value(value: Value, items: Shape) -> Opened:
    """Follow the chosen items. A map of single values becomes a vector labelled by its keys."""
    levels: list[Level] = []
    while isinstance(value, list | tuple | dict) and value:
        keys = [str(key) for key in value] if isinstance(value, dict) else None
        members = list(value.values()) if isinstance(value, dict) else value
        if keys and all(map(_is_single, members)):
            return Opened(_vector(members), levels, {0: keys})
        at = min(items[len(levels)] if len(levels) < len(items) else 0, len(members) - 1)
        value = members[at]
        label = f"{clipped(keys[at], 40)}: {describe(value)}" if keys else describe(value)
        levels.append(Level(at, len(members), label))
    if not isinstance(value, np.ndarray):
        kind = "optional" if value is None else describe(value).split()[0]
        return Opened(None, levels, note=f"This {kind} is empty.")
    if not value.size:
        return Opened(None, levels, note=f"This tensor is empty: it is {describe(value)}.")
    return Opened(value, levels)


def _is_single(member: Value) -> bool:
    return not isinstance(member, list | tuple | dict | None) and np.ndim(member) == 0


def _vector(members: Sequence[Value]) -> Tensor:
    vector = np.array([np.asarray(member)[()] for member in members])
    return vector if holds_numbers(vector.dtype) else vector.astype(STRING)
