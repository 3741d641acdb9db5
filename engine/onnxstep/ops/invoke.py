"""How a kernel asks the executor to run a graph."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from onnxstep.model.graph import Graph
from onnxstep.tensors.values import Value

Outputs = tuple[Value, ...]


class Invoke(NamedTuple):
    """Returned by a kernel in place of its outputs: run this graph, and give `then` its results.

    `then` returns the node's outputs as a tuple, or another Invoke. It is called again whenever
    the run is replayed, so it must be pure: no state that it captures may ever be changed.
    """

    name: str  # the graph's part of an address: its attribute's or its function's name
    graph: Graph
    arguments: Sequence[Value]
    then: "Callable[[Outputs], Outputs | Invoke]"
    iteration: int | None = None
    earlier: Any = None  # for a model's call: what the calls before it gave, for those who watch
