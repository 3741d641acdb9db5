"""The constants that a policy changes by more than rounding."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.precision.rounding import FLOATS, clamped, overflowing, rounded
from onnxstep.model.graph import Weight
from onnxstep.tensors.dtypes import limits
from onnxstep.tensors.statistics import chunks, peak
from onnxstep.tensors.values import DType


class ChangedConstant(NamedTuple):
    name: str  # a weight's address, or that of a ConstantOfShape node
    change: Literal["clamped", "zeroed"]  # zeroed: all of it is too small, as an epsilon may be
    elements: int
    extreme: float  # the changed value of the largest magnitude
    becomes: float

    def __str__(self) -> str:
        more = f" ({self.elements:,} values)" if self.elements > 1 else ""
        return f"'{self.name}': {self.extreme:.4g} becomes {self.becomes:.5g}{more}"


def changed_constants(types: Assignment) -> list[ChangedConstant]:
    found = (_change(*each) for inner in types.walk() for each in _converted(inner))
    return sorted(filter(None, found), key=lambda each: each.change)


def _converted(types: Assignment) -> Iterator[tuple[str, Weight, DType]]:
    """Yield each float constant of a graph, with the type of least range that it is read in."""
    for name, weight in types.graph.weights.items():
        demands = [dtype for dtype in types.demands(name) if dtype is not None]
        if weight.dtype in FLOATS and demands:
            yield types.prefix + name, weight, min(demands, key=lambda dtype: limits(dtype)[1])
    for node in types.graph.steps:
        value = node.attributes.get("value") if node.op == "ConstantOfShape" else None
        if isinstance(value, Weight) and value.dtype in FLOATS:
            yield types.address(node), value, types.node_type(node)


def _change(name: str, weight: Weight, dtype: DType) -> ChangedConstant | None:
    if limits(weight.dtype)[1] <= limits(dtype)[1]:
        return None
    values = weight.load()
    largest = peak(values)
    if largest and not rounded(np.array(largest), dtype):
        extreme = max(float(values.min()), float(values.max()), key=abs)
        return ChangedConstant(name, "zeroed", int(np.count_nonzero(values)), extreme, 0.0)
    if largest <= limits(dtype)[1]:
        return None
    beyond = np.concatenate([chunk[overflowing(chunk, dtype)] for chunk in chunks(values)])
    if not beyond.size:
        return None
    worst = beyond[np.abs(beyond).argmax(), ...]
    return ChangedConstant(name, "clamped", beyond.size, float(worst), float(clamped(worst, dtype)))
