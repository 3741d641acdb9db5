"""A graph with those around it, in which a name can be followed back to constants."""

from typing import NamedTuple

from onnxstep.errors import ModelError
from onnxstep.execution.address import Address, Call
from onnxstep.model.bodies import bodies_of
from onnxstep.model.graph import Graph, Model, Node, Weight
from onnxstep.model.program import Driver
from onnxstep.tensors.values import Tensor

MOST_CALLS = 5_000  # functions that call each other can stand for any number
_SAME_VALUES = ("Identity", "Cast", "CastLike", "Reshape", "Squeeze", "Unsqueeze")


class Origin(NamedTuple):
    """Where a value comes from. With neither a node nor a weight, its graph is given it."""

    call: Call
    name: str

    @property
    def node(self) -> Node | None:
        return self.call.graph.producers.get(self.name)

    @property
    def weight(self) -> Weight | None:
        return self.call.graph.weights.get(self.name)


def calls(model: Model) -> list[Call]:
    """Return every graph as each node calls it, outermost first."""
    if calls not in model.derived:
        found = [Call(model.graph)]
        for call in found:
            for position, node in enumerate(call.graph.steps if len(found) < MOST_CALLS else ()):
                inner = bodies_of(model, node).items() if node.attributes or model.functions else ()
                found += [Call(g, call, position, name, depth=call.depth + 1) for name, g in inner]
        model.derived[calls] = found
    known: list[Call] = model.derived[calls]
    return known


def site(call: Call, node: Node) -> str:
    return call.prefix(iterations=False) + node.name


def subject(call: Call, node: Node) -> str:
    return f"'{site(call, node)}' ({node.op})"


def origin_of(call: Call, name: str) -> Origin:
    """Follow a name out of subgraphs, and through a function's parameters."""
    graph = call.graph
    if (caller := call.caller) is None or isinstance(caller.node, Driver):
        return Origin(call, name)
    if not graph.defines(name):
        return origin_of(caller.call, name)
    if argument := _argument(caller, graph, name):
        return origin_of(caller.call, argument)
    return Origin(call, name)


def constant_of(call: Call, name: str) -> Weight | None:
    """Return the weight that a value is, but for its type and shape."""
    origin = origin_of(call, name)
    for _ in range(4):
        if (node := origin.node) is None or node.op not in _SAME_VALUES or not node.inputs:
            break
        origin = origin_of(origin.call, node.inputs[0])
    return origin.weight if name else None


def value_of(call: Call, name: str) -> Tensor | None:
    """The loader reports a weight that can't be read."""
    weight = constant_of(call, name)
    try:
        return weight.load() if weight else None
    except ModelError:
        return None


def _argument(caller: Address, graph: Graph, name: str) -> str | None:
    if caller.node.subgraphs:
        return None
    return dict(zip(graph.inputs, caller.node.inputs, strict=False)).get(name)
