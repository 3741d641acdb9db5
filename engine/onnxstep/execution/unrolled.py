"""The nodes of a model whose run has been written out as one flat graph, named by address."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from onnxstep.execution.address import Address, Call
from onnxstep.model.graph import Graph, Model, Node
from onnxstep.ops.binder import Bound
from onnxstep.ops.invoke import Invoke, Outputs
from onnxstep.tensors.values import Value


@dataclass(frozen=True, eq=False, repr=False)
class UnrolledModel(Model):
    original: Model = field(kw_only=True)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Execution(Node):
    """One execution of a node. One that only fetches a graph's argument stands for its caller."""

    origin: Address = field(kw_only=True)
    is_argument: bool = field(default=False, kw_only=True)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Caller(Execution):
    """A node whose graphs' nodes stand before it, so that it only gathers their results.

    Where other values send it another way, it runs its graphs itself, as any caller does.
    """

    calls: tuple[Call, ...] = field(kw_only=True)
    # Has no nodes, and returns every call's outputs in turn, with "" for those that aren't needed.
    results: Graph = field(kw_only=True)

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*super(Caller, self).reads, *self.results.captures)))

    def gathering(self, run: Bound) -> Bound:
        def start(inputs: Sequence[Value], rng: np.random.RandomState | None) -> Invoke:
            return Invoke("results", self.results, (), partial(self._gather, run(inputs, rng)))

        return start

    def _gather(self, answer: Outputs | Invoke, results: Outputs) -> Outputs | Invoke:
        start, done = answer, 0
        for call in self.calls:
            if not isinstance(answer, Invoke) or answer.name != call.name:
                return self._renamed(start if "" in self.results.outputs else answer)
            count = len(call.graph.outputs)
            answer, done = answer.then(results[done : done + count]), done + count
        return self._renamed(answer)

    def _renamed(self, answer: Outputs | Invoke) -> Outputs | Invoke:
        """Its own copies of the graphs capture tensors by their addresses."""
        if not isinstance(answer, Invoke):
            return answer
        graph, then = self.subgraphs.get(answer.name, answer.graph), answer.then
        return answer._replace(graph=graph, then=lambda results: self._renamed(then(results)))


def address_of(node: Node) -> str:
    return str(node.origin) if isinstance(node, Execution) else node.name


def site_of(node: Node) -> str:
    """Return a node's address without iterations, which all of its executions share."""
    if not isinstance(node, Execution):
        return node.name
    return node.origin.call.prefix(iterations=False) + node.origin.node.name


def call_of(node: Node) -> Call | None:
    """Return the execution of the inner graph that a node is in, if it is in one."""
    return node.origin.call if isinstance(node, Execution) and node.origin.call.depth else None
