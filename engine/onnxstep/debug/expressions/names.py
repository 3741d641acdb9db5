"""What an expression can see, and the names that it sees it by."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from onnxstep.debug.expressions.limits import ExpressionError
from onnxstep.model.graph import Node
from onnxstep.tensors.statistics import (
    Number,
    Statistics,
    chunks,
    holds_numbers,
    peak,
    statistics_of,
)
from onnxstep.tensors.values import Tensor, Value, describe, dtype_name, tensors_in


def _no_tensors(name: str) -> Value:
    raise ExpressionError(f"The tensor '{name}' can't be read here.")


@dataclass(slots=True)
class Subject:
    """What an expression is about."""

    value: Value = None  # `x`: the tensor at hand
    name: str = ""  # that tensor's name
    node: Node | None = None
    iteration: int | None = None  # of the innermost loop
    lookup: Callable[[str], Value] = _no_tensors  # `t[...]`; raises Error if there is no such value


class Scope:
    """One evaluation's view of its subject. A figure is computed when first asked for."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject

    @property
    def value(self) -> Value:
        if self.subject.value is None:
            raise ExpressionError('There is no tensor at hand. Name one, as in t["name"].')
        return self.subject.value

    @property
    def tensor(self) -> Tensor:
        if not isinstance(value := self.value, np.ndarray):
            raise ExpressionError(f"x is a {describe(value)}, not a tensor. Pick an item: x[0].")
        return value

    @property
    def node(self) -> Node:
        if self.subject.node is None:
            raise ExpressionError("There is no node at hand.")
        return self.subject.node

    @property
    def iteration(self) -> int:
        if self.subject.iteration is None:
            raise ExpressionError("There is no iteration outside a loop.")
        return self.subject.iteration

    def extreme(self, pick: np.ufunc) -> Number:
        """Unlike the inspector's figures this counts Inf, so that `max > 4e4` sees an overflow."""
        found = [pick.reduce(chunk) for x in self._numbers for chunk in chunks(x)]
        if not found:
            return math.nan
        number: Number = (found[0] if len(found) == 1 else pick.reduce(found)).item()
        return number

    @property
    def has_inf(self) -> bool:
        largest = peak(self.value)
        if math.isnan(largest):
            return any(np.isinf(chunk).any() for x in self._numbers for chunk in chunks(x))
        return math.isinf(largest)

    @cached_property
    def statistics(self) -> Statistics:
        return statistics_of(self.tensor)

    @property
    def _numbers(self) -> list[Tensor]:
        return [x for x in tensors_in(self.value) if holds_numbers(x.dtype)]


def _or_nan(figure: float | None) -> float:
    return math.nan if figure is None else figure


VALUE_NAMES: dict[str, Callable[[Scope], Any]] = {
    "x": lambda scope: scope.value,
    "shape": lambda scope: scope.tensor.shape,
    "dtype": lambda scope: dtype_name(scope.tensor.dtype),
    "ndim": lambda scope: scope.tensor.ndim,
    "size": lambda scope: scope.tensor.size,
    "min": lambda scope: scope.extreme(np.fmin),
    "max": lambda scope: scope.extreme(np.fmax),
    "absmax": lambda scope: max(abs(scope.extreme(np.fmin)), abs(scope.extreme(np.fmax))),
    "mean": lambda scope: _or_nan(scope.statistics.mean),
    "std": lambda scope: _or_nan(scope.statistics.std),
    "has_nan": lambda scope: math.isnan(peak(scope.value)),
    "has_inf": lambda scope: scope.has_inf,
    "name": lambda scope: scope.subject.name,
}
PLACE_NAMES: dict[str, Callable[[Scope], Any]] = {
    "op": lambda scope: scope.node.op,
    "node": lambda scope: scope.node.name,
    "iteration": lambda scope: scope.iteration,
}
CONSTANTS = {"nan": math.nan, "inf": math.inf, "pi": math.pi}
TEXT_NAMES = {"op", "node", "name", "dtype"}
