"""Lays the comparisons of single calls end to end, with everything under its address in the run."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache

from onnxstep.comparison.results import Comparison, RegionResult, TensorResult, run_of
from onnxstep.execution.address import Address, Call
from onnxstep.execution.run import Run
from onnxstep.execution.unrolled import Execution
from onnxstep.model.graph import Graph, Node
from onnxstep.programs.progress import call_of_number
from onnxstep.programs.walking import call_prefix

Calls = Mapping[int, Comparison]


def addressed(number: int, names: Iterable[str]) -> tuple[str, ...]:
    prefix = call_prefix(number)
    return tuple(name and prefix + name for name in names)


def joined_tensors(calls: Calls) -> Iterator[TensorResult]:
    for number, found in sorted(calls.items()):
        prefix = call_prefix(number)
        for each in found.tensors:
            theirs = each.their_name and prefix + each.their_name
            node = each.node and prefix + each.node
            yield replace(each, name=prefix + each.name, node=node, their_name=theirs)


def joined_regions(calls: Calls) -> Iterator[RegionResult]:
    for n, found in sorted(calls.items()):
        for each in found.regions:
            yield replace(each, nodes=addressed(n, each.nodes), tensors=addressed(n, each.tensors))


def joined_graph(run: Run, calls: Calls) -> Graph:
    """Return a graph to look nodes up in. It is not for running."""
    nodes: list[Node] = []
    for number, found in sorted(calls.items()):
        top = call_of_number(run, number)
        assert top is not None
        nodes += _executions(run_of(found).graph, number, top)
    return Graph(run.model.graph.name, tuple(nodes), (), ())


def _executions(graph: Graph, number: int, top: Call) -> Iterator[Execution]:
    @cache
    def within(call: Call) -> Call:
        if call.parent is None:
            return top
        return replace(call, parent=within(call.parent), depth=call.depth + 1)

    for node in graph.steps:
        own = node if isinstance(node, Execution) else None
        origin = Address(within(own.origin.call), own.origin.node) if own else Address(top, node)
        kind = (call_prefix(number) + node.name, node.op, node.domain, node.opset)
        edges = addressed(number, node.inputs), addressed(number, node.outputs)
        yield Execution(*kind, *edges, origin=origin, is_argument=bool(own and own.is_argument))
