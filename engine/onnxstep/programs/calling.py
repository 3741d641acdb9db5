"""What generation and streams share: a program's inputs, its calls, and their results so far."""

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from onnxstep.model.graph import Graph, Model, ValueType
from onnxstep.ops.invoke import Invoke, Outputs
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Value

T = TypeVar("T")


class Port(NamedTuple):
    """An input of a program."""

    part: Model | None
    name: str  # of the part's input that it goes to
    type: ValueType
    is_optional: bool = False

    @staticmethod
    def of(part: Model, name: str, is_optional: bool = False) -> "Port":
        return Port(part, name, part.graph.type_of(name), is_optional)


class Trail(NamedTuple, Generic[T]):
    """What each call gave, newest first. Checkpoints share it, so it is never changed."""

    last: T
    before: "Trail[T] | None"


def in_order(trail: Trail[T] | None) -> list[T]:
    items = []
    while trail is not None:
        items.append(trail.last)
        trail = trail.before
    return items[::-1]


def given_values(ports: Mapping[str, Port], values: Sequence[Value]) -> dict[str, Value]:
    """Leave out the optional inputs that still hold their default, which is an empty vector."""
    return {
        name: value
        for (name, port), value in zip(ports.items(), values, strict=False)
        if not (port.is_optional and getattr(value, "shape", None) == (0,))
    }


def invoke(
    part: str, graph: Graph, feed: Mapping[str, Value], then: Callable[[Outputs], Outputs | Invoke]
) -> Invoke:
    overrides = any(name in graph.initializers for name in feed)
    names = graph.inputs if overrides else graph.required_inputs
    arguments = [feed[n] if n in feed else graph.initializers[n].load() for n in names]
    return Invoke(part, graph, arguments, then)


def as_declared(value: Value, declared: ValueType) -> Value:
    """Two files may keep one value in different float types."""
    wanted = declared.dtype
    if isinstance(value, np.ndarray) and wanted is not None and wanted != value.dtype:
        return dtypes.convert(value, wanted)
    return value


def symbol_sizes(ports: Mapping[str, Port], values: Mapping[str, Value]) -> dict[str, int]:
    return {
        symbol: size
        for name, value in values.items()
        if isinstance(value, np.ndarray)
        for symbol, size in zip(ports[name].type.shape or (), value.shape, strict=False)
        if isinstance(symbol, str)
    }


def read_only(*values: Value) -> Outputs:
    for value in values:
        if isinstance(value, np.ndarray):
            value.setflags(write=False)
    return values
