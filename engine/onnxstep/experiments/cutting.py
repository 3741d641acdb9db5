"""Some nodes of a model as a model of their own."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from onnxstep.execution.unrolled import Caller
from onnxstep.experiments.regions import Region
from onnxstep.experiments.sides import Fetch
from onnxstep.model.graph import Function, Graph, Model, Node, ValueType
from onnxstep.model.weights import array_weight
from onnxstep.tensors.dtypes import FLOAT32, STRING
from onnxstep.tensors.values import Value

MOST_SIZES = 64
_NOTHING = Graph("results", (), (), ())
_static: WeakKeyDictionary[Graph, set[str]] = WeakKeyDictionary()


class Piece(NamedTuple):
    model: Model
    inputs: dict[str, Value]  # in the order of the model's


def cut(model: Model, region: Region, fetch: Fetch, graph: Graph | None = None) -> Piece:
    """Weights stay weights, and all else that the region reads becomes an input.

    A tensor keeps the type that the file declares, since what a runtime fuses depends on it.
    """
    graph = graph or model.graph
    region = Region(tuple(map(_on_its_own, region.nodes)), region.outputs)
    reads = dict.fromkeys(region.reads)
    defaults = [name for name in reads if name in graph.weights and name in graph.inputs]
    inputs = {name: fetch(name) for name in reads if name not in graph.weights}
    constants = [n for n in graph.nodes if n.is_constant and n.outputs[0] in reads]
    weights = {name: graph.initializers[name] for name in reads if name in graph.initializers}
    for name, weight in weights.items():
        if (value := fetch(name)) is not weight.load():  # edited, or given as an input
            weights[name] = array_weight(name, value)
    types = {name: graph.type_of(name) for name in region.outputs if name in graph.outputs}
    for name, value in inputs.items():
        is_declared = graph is model.graph and name in graph.inputs
        declared = graph.type_of(name)
        keeps = value is None or (is_declared and declared.shape is not None)
        types[name] = declared if keeps else type_of_value(value, declared)
    nodes = (*constants, *region.nodes)
    piece = Graph(graph.name, nodes, (*inputs, *defaults), region.outputs, weights, types)
    opsets = {**model.opsets, **{node.domain: node.opset for node in region.nodes if node.opset}}
    functions = functions_used(model, nodes)
    return Piece(Model(piece, opsets, functions, ir_version=model.ir_version), inputs)


def with_sizes_fixed(piece: Piece, whole: Model) -> Piece:
    """Make weights of the small inputs that the whole model works out from shapes alone."""
    static = static_tensors(whole.graph)
    fixed = {
        name: array_weight(name, value)
        for name, value in piece.inputs.items()
        if name in static and isinstance(value, np.ndarray) and value.size <= MOST_SIZES
    }
    graph = piece.model.graph
    graph = replace(
        graph,
        inputs=tuple(name for name in graph.inputs if name not in fixed),
        initializers={**graph.initializers, **fixed},
    )
    inputs = {name: value for name, value in piece.inputs.items() if name not in fixed}
    return Piece(replace(piece.model, graph=graph), inputs)


def with_outputs(model: Model, outputs: Iterable[str], types: Mapping[str, ValueType]) -> Model:
    graph = model.graph
    changed = replace(graph, outputs=tuple(dict.fromkeys(outputs)), types={**graph.types, **types})
    return replace(model, graph=changed)


def type_of_value(value: Value, declared: ValueType | None = None) -> ValueType:
    declared = declared or ValueType()
    if declared.kind == "optional" or value is None:
        return declared
    if isinstance(value, list):
        first = type_of_value(value[0]) if value else ValueType("tensor", FLOAT32)
        return ValueType("sequence", element=declared.element or replace(first, shape=None))
    if isinstance(value, dict):
        key, item = next(iter(value.items()), (0, np.float32(0)))
        keys = STRING if isinstance(key, str) else np.dtype(np.int64)
        found = ValueType("map", keys, element=type_of_value(np.asarray(item)))
        return declared if declared.kind == "map" else found
    return ValueType("tensor", STRING if value.dtype.kind == "U" else value.dtype, value.shape)


def _on_its_own(node: Node) -> Node:
    """A caller that is cut out runs its graphs itself."""
    return replace(node, calls=(), results=_NOTHING) if isinstance(node, Caller) else node


def static_tensors(graph: Graph) -> set[str]:
    """Return the weights, and what is worked out from those and from shapes alone."""
    if graph not in _static:
        _static[graph] = found = set(graph.weights)
        for node in graph.steps:
            if node.op in ("Shape", "Size") or found.issuperset(node.reads):
                found.update(node.outputs)
    return _static[graph]


def functions_used(model: Model, nodes: Iterable[Node]) -> dict[tuple[str, str, str], Function]:
    used: set[Function] = set()
    pending = list(nodes) if model.functions else []
    while pending:
        node = pending.pop()
        pending += [inner for graph in node.subgraphs.values() for inner in graph.nodes]
        if (function := model.function_of(node)) and function not in used:
            used.add(function)
            pending += function.body.nodes
    return {key: function for key, function in model.functions.items() if function in used}
