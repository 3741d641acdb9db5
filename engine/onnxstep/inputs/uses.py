"""Follows an input into the graph, to see what is done with it."""

from collections.abc import Iterator
from typing import NamedTuple

from onnxstep.inputs.shapes import fixed_size
from onnxstep.model.bodies import function_body
from onnxstep.model.graph import Graph, Model, Node

MAX_USES = 400  # what tells an input's purpose comes early

ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div"})
_KEEP_ALL = frozenset({"Identity", "Cast", "CastLike", "Dropout"})
_REQUANTISE = frozenset({"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"})
_REARRANGE = frozenset(
    {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Slice", "Expand", "Tile", "Split", "Gather"}
    | {"Pad", "Transpose", "ArrayFeatureExtractor"}
)


class Use(NamedTuple):
    """A node that reads the input, or something made from it by a few simple operators."""

    node: Node
    place: int  # among the node's inputs
    scopes: tuple[Graph, ...]  # the node's graph, then those around it
    is_exact: bool  # the values are still the input's own
    axes: tuple[int, ...] | None  # the input's axes as they now lie; () if unmoved, None if lost

    def size_of(self, place: int, axis: int) -> int | None:
        """Return a size of another of the node's inputs, if it is known without a run."""
        shape = self.shape_of(place)
        return shape[axis] if -len(shape) <= axis < len(shape) else None

    def shape_of(self, place: int) -> tuple[int | None, ...]:
        return _static_shape(self.scopes, "".join(self.node.inputs[place : place + 1]))

    def width_of(self, place: int) -> int:
        """Return another input's last size, from the product that makes it if need be, or 0."""
        name = self.node.inputs[place]
        for _ in range(4):  # a bias and a rotation may come between
            if (shape := _static_shape(self.scopes, name)) and shape[-1]:
                return shape[-1]
            maker = _producer(self.scopes, name)
            if maker is None or len(maker.inputs) < 2:
                break
            if maker.op == "MatMulNBits":
                return max(self._replace(node=maker).number("N"), 0)
            name = maker.inputs[maker.op == "MatMul"]
        return 0

    def number(self, attribute: str, default: int = 0) -> int:
        value = self.node.attributes.get(attribute)
        return value if isinstance(value, int) else default


class _Flow(NamedTuple):
    name: str
    scopes: tuple[Graph, ...]
    is_exact: bool = True
    axes: tuple[int, ...] | None = ()


def find_uses(model: Model, name: str) -> list[Use]:
    """Return an input's uses, nearest first, through subgraphs and functions too."""
    uses: list[Use] = []
    flows, seen = [_Flow(name, (model.graph,))], set()
    for flow in flows:
        if len(uses) >= MAX_USES or (flow.name, flow.scopes[0]) in seen:
            continue
        seen.add((flow.name, flow.scopes[0]))
        for node in flow.scopes[0].consumers.get(flow.name, ()):
            inner = [graph for graph in node.subgraphs.values() if flow.name in graph.captures]
            flows += [flow._replace(scopes=(graph, *flow.scopes)) for graph in inner]
            for place in [at for at, each in enumerate(node.inputs) if each == flow.name]:
                uses.append(Use(node, place, flow.scopes, flow.is_exact, flow.axes))
                flows += _onward(model, flow, node, place)
    return uses


def _onward(model: Model, flow: _Flow, node: Node, place: int) -> Iterator[_Flow]:
    if (body := function_body(model, node)) is not None:
        for parameter in body.inputs[place : place + 1]:
            yield flow._replace(name=parameter, scopes=(body, _with_arguments(body, node, flow)))
        return
    if node.op == "Transpose":
        flow = flow._replace(axes=_transposed(flow.axes, node.attributes.get("perm")))
    elif node.op == "Concat" or (node.op in _REARRANGE and place == 0):
        flow = flow._replace(axes=None)
    elif node.op in ARITHMETIC or (node.op in _REQUANTISE | {"Clip", "Relu"} and place == 0):
        flow = flow._replace(is_exact=False)
    elif not ((node.op in _KEEP_ALL and place == 0) or (node.op == "Where" and place > 0)):
        return
    for output in node.outputs if node.op == "Split" else node.outputs[:1]:
        yield flow._replace(name=output)


def _with_arguments(body: Graph, call: Node, flow: _Flow) -> Graph:
    """Return a scope in which a function's parameters stand for the caller's weights."""
    weights = {
        parameter: graph.weights[argument]
        for parameter, argument in zip(body.inputs, call.inputs, strict=False)
        for graph in flow.scopes
        if argument in graph.weights
    }
    return Graph(body.name, (), (), (), weights)


def _transposed(axes: tuple[int, ...] | None, order: object) -> tuple[int, ...] | None:
    if axes is None or not isinstance(order, tuple) or set(order) != set(range(len(order))):
        return None
    before = axes or range(len(order))
    return tuple(before[axis] for axis in order) if len(before) == len(order) else None


def _producer(scopes: tuple[Graph, ...], name: str) -> Node | None:
    return next((graph.producers[name] for graph in scopes if name in graph.producers), None)


def _static_shape(scopes: tuple[Graph, ...], name: str) -> tuple[int | None, ...]:
    for _ in range(4):  # a weight may be dequantised or cast on its way
        if weight := next((g.weights[name] for g in scopes if name in g.weights), None):
            return weight.shape
        producer = _producer(scopes, name)
        if producer is None or producer.op not in _KEEP_ALL | _REQUANTISE or not producer.inputs:
            break
        name = producer.inputs[0]
    declared = next((g.types[name].shape for g in scopes if name in g.types), None)
    return tuple(map(fixed_size, declared or ()))
