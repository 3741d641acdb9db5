"""Writes a run out as one flat graph, so that an inner node is a node like any other.

Each execution of a node in a branch, a loop or a function becomes a node, and each of its results
a tensor, named by its address. A graph's inputs are only other names for what it was handed.
"""

from collections import Counter
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from onnxstep.execution.address import Address, Call
from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import Machine
from onnxstep.execution.scenario import Scenario
from onnxstep.execution.unrolled import Caller, Execution, UnrolledModel
from onnxstep.experiments.regions import upstream
from onnxstep.model.bodies import bodies_of
from onnxstep.model.graph import Graph, Model, Node, ValueType, Weight
from onnxstep.model.program import Program
from onnxstep.model.weights import array_weight
from onnxstep.progress import Progress
from onnxstep.tensors.values import Tensor

# The steps in one node of the main graph, beyond which it stays one node unless it is opened.
USUAL_STEPS, MOST_STEPS = 5_000, 200_000
REPORTED_TICKS = 1000

_Names = dict[str, str]  # from a graph's own names to the flat graph's


@dataclass
class Unrolling:
    model: Model  # the very same, if it has no inner graphs
    entered: set[Graph] = field(default_factory=set)
    whole: set[str] = field(default_factory=set)  # the long loops that could still be opened
    aliases: _Names = field(default_factory=dict)  # for the inputs of inner graphs, by address


def unroll(
    model: Model, scenario: Scenario, progress: Progress, opened: Container[str] = ()
) -> Unrolling:
    callers = [node for node in model.graph.steps if bodies_of(model, node)]
    if not callers or isinstance(model, Program):  # whose calls are looked into one at a time
        return Unrolling(model)
    trace = _Trace(model, scenario, model.graph.positions[callers[-1]], progress)
    long = {node for node in callers if trace.is_long(node) and node.name not in opened}
    skipped = long | {node for node in callers if trace.steps[node] > MOST_STEPS}
    writer = _Writer(model, trace, {edit.tensor for edit in scenario.edits})
    for node in model.graph.nodes:
        if node in skipped or not trace.calls_of(trace.root, node):
            writer.nodes.append(node)
        else:
            writer.add(trace.root, node, {})
    whole = {node.name for node in long if trace.steps[node] <= MOST_STEPS}
    return Unrolling(writer.model(), trace.entered, whole, writer.aliases)


def flat_scenario(scenario: Scenario, graph: Graph) -> Scenario:
    """Return a scenario with its edits under the flat graph's names."""
    edits = [
        replace(edit, prefix="", name=edit.tensor)
        if edit.prefix and graph.defines(edit.tensor)
        else edit
        for edit in scenario.edits
    ]
    return replace(scenario, edits=tuple(edits))


class _Trace:
    """The graphs that each execution of a node ran, up to the step `last` of the main graph."""

    def __init__(self, model: Model, scenario: Scenario, last: int, progress: Progress) -> None:
        self._model, machine = model, Machine(model, scenario)
        self.root = machine.call
        self.entered: set[Graph] = set()
        self.steps: Counter[Node] = Counter()  # these three by the main graph's nodes
        self._repeating: set[Node] = set()
        self._drawing: set[Node] = set()
        self._calls: dict[Address, list[Call]] = {}
        self._finished: set[Address] = set()
        self.sequences: dict[Address, list[bool]] = {}  # which inputs of a caller are sequences
        with suppress(NodeError):  # whoever needs that node's results will hear of it
            while machine.frame.call.depth or machine.frame.position <= last:
                self._advance(machine, progress)

    def is_long(self, node: Node) -> bool:
        """Draws can be told from faults only one by one, so a loop that draws is always opened."""
        repeats = node in self._repeating and node not in self._drawing
        return repeats and self.steps[node] > USUAL_STEPS

    def calls_of(self, call: Call, node: Node) -> list[Call]:
        """Scan-8 counts its iterations across a batch, so it stays one node."""
        address = Address(call, node)
        is_batched = node.op == "Scan" and node.opset < 9
        if is_batched or address not in self._finished or not bodies_of(self._model, node):
            return []
        return self._calls[address]

    def _advance(self, machine: Machine, progress: Progress) -> None:
        *_, outermost = machine.frame.outwards()
        top = outermost.steps[outermost.position].node
        machine.advance()
        self.steps[top] += 1
        if self.steps[top] % REPORTED_TICKS == 0:
            progress(f"Running '{top.name}'", self.steps[top], None)
        call, frame = machine.call, machine.frame
        if machine.entered and call.caller and frame.parent:
            self.entered.add(call.graph)
            self._calls.setdefault(call.caller, []).append(call)
            self._repeating.update([top] * bool(call.turn))
            if not call.turn:
                inputs = map(frame.parent.values.get, call.caller.node.inputs)
                self.sequences[call.caller] = [isinstance(each, list) for each in inputs]
        elif (address := Address(call, machine.step.node)) in self._calls:
            self._finished.add(address)
        elif machine.step.random:
            self._drawing.add(top)


class _Writer:
    def __init__(self, model: Model, trace: _Trace, edited: Container[str]) -> None:
        self._model, self._trace, self._edited = model, trace, edited
        self.nodes: list[Node] = []
        self.aliases: _Names = {}
        self._weights: dict[str, Weight] = dict(model.graph.initializers)
        self._types: dict[str, ValueType] = dict(model.graph.types)

    def model(self) -> Model:
        model, nodes = self._model, tuple(self.nodes)
        graph = replace(model.graph, nodes=nodes, initializers=self._weights, types=self._types)
        return UnrolledModel(**_fields_of(model, graph=graph), original=model)

    def add(self, call: Call, node: Node, names: _Names) -> None:
        """Add one execution of a node, after all that ran inside it."""
        origin = Address(call, node)
        copy = _fields_of(_with_names(node, names), name=str(origin), origin=origin)
        copy["outputs"] = tuple(name and call.prefix() + name for name in node.outputs)
        results: list[str] = []
        returned: list[str] = []
        calls = self._trace.calls_of(call, node)
        for inner in calls:
            arguments = self._arguments(origin, inner, copy["inputs"], returned)
            returned = self._add_graph(inner, arguments, names if node.subgraphs else {})
            unneeded = _handed_on(node, inner.graph) if inner is not calls[-1] else ()
            results += ["" if place in unneeded else x for place, x in enumerate(returned)]
        if calls:
            gathered = Graph("results", (), (), tuple(results))
            self.nodes.append(Caller(**copy, calls=tuple(calls), results=gathered))
        else:
            self.nodes.append(Execution(**copy))

    def _add_graph(self, call: Call, arguments: list[str], outer: _Names) -> list[str]:
        graph, prefix = call.graph, call.prefix()
        names = {name: outer[name] for name in graph.captures if name in outer}
        for name, weight in graph.weights.items():
            names[name] = call.prefix(iterations=False) + name
            self._weights[names[name]] = weight
        has_defaults = call.caller and call.caller.node.subgraphs
        inputs = graph.inputs
        if has_defaults and len(arguments) != len(inputs):
            inputs = graph.required_inputs
        for name, argument in zip(inputs, [*arguments, *[""] * len(inputs)], strict=False):
            if prefix + name in self._edited:
                argument = self._fetch(call, prefix + name, "Identity", argument)
            names[name] = self.aliases[prefix + name] = argument
        names |= {name: prefix + name for name in graph.producers}
        self._types |= {prefix + n: t for n, t in graph.types.items() if n in graph.producers}
        for node in graph.steps:
            self.add(call, node, names)
        return [names.get(name, name) for name in graph.outputs]

    def _arguments(
        self, caller: Address, call: Call, inputs: tuple[str, ...], returned: list[str]
    ) -> list[str]:
        """Return what a graph is handed, given what it `returned` in the iteration before."""
        node, prefix = caller.node, call.prefix()
        if call.iteration is None:
            return [] if node.subgraphs else list(inputs)
        index = self._constant(f"{prefix}#iteration", np.array(call.iteration, np.int64))
        if node.op == "Loop":
            _, condition, *carried = (*inputs, "", "")[: max(len(inputs), 2)]
            condition = condition or self._constant(f"{prefix}#condition", np.array(True))
            return [index, *(returned[: 1 + len(carried)] or [condition, *carried])]
        if node.op == "SequenceMap":
            places = enumerate(zip(inputs, self._trace.sequences[caller], strict=True))
            return [
                self._fetch(call, f"{prefix}#{place}", "SequenceAt", name, index)
                if is_list
                else name
                for place, (name, is_list) in places
            ]
        count = node.attributes["num_scan_inputs"]
        axes = node.attributes.get("scan_input_axes") or [0] * count
        directions = node.attributes.get("scan_input_directions") or [0] * count
        last = self._constant(f"{prefix}#from_end", np.array(~call.iteration, np.int64))
        slices = [
            self._fetch(
                call, f"{prefix}#{place}", "Gather", name, last if back else index, axis=axis
            )
            for place, (name, axis, back) in enumerate(
                zip(inputs[-count:], axes, directions, strict=True)
            )
        ]
        return [*(returned or inputs)[: len(inputs) - count], *slices]

    def _constant(self, name: str, value: Tensor) -> str:
        self._weights[name] = array_weight(name, value)
        return name

    def _fetch(self, call: Call, name: str, op: str, *inputs: str, **attributes: int) -> str:
        assert call.caller is not None
        parts = (name, op, "", call.caller.node.opset, inputs, (name,), attributes)
        self.nodes.append(Execution(*parts, origin=call.caller, is_argument=True))
        return name


def _handed_on(node: Node, body: Graph) -> range:
    """Return the results that only the next iteration needs. Holding all would take much memory."""
    if node.op != "Loop":
        return range(len(node.inputs) - node.attributes.get("num_scan_inputs", len(node.inputs)))
    deciding = {name for each in upstream(body, body.outputs[:1]) for name in each.reads}
    # Where the state decides when to stop, any iteration's may turn out to be the last.
    return range(1, len(node.inputs) - 1) if deciding.isdisjoint(body.inputs[2:]) else range(0)


def _fields_of(item: Node | Model, **changes: Any) -> dict[str, Any]:
    return {each.name: getattr(item, each.name) for each in fields(item) if each.init} | changes


def _with_names(node: Node, names: Mapping[str, str]) -> Node:
    """Return a node that reads other names, as do the graphs that it holds."""
    graphs = {key: _capturing(graph, names) for key, graph in node.subgraphs.items()}
    inputs = tuple(names.get(name, name) for name in node.inputs)
    return replace(node, inputs=inputs, attributes={**node.attributes, **graphs})


def _capturing(graph: Graph, outer: Mapping[str, str]) -> Graph:
    names = {name: outer[name] for name in graph.captures if name in outer}
    if not names:
        return graph
    nodes = tuple(_with_names(node, names) for node in graph.nodes)
    return replace(graph, nodes=nodes, outputs=tuple(names.get(n, n) for n in graph.outputs))
