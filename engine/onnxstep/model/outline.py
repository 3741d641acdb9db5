"""A model rewritten for shape inference, and never run.

Every value gets a name of its own and calls are written out, so that one pass gives types for
each call of a function. Large weights, declared types and nodes that can't run are left out.
"""

import contextlib
from collections import ChainMap
from dataclasses import replace
from itertools import count
from typing import TypeAlias

import numpy as np
from onnx import AttributeProto, GraphProto, ModelProto, helper

from onnxstep.errors import ModelError
from onnxstep.model.bodies import function_body
from onnxstep.model.export import node_to_proto, value_info
from onnxstep.model.graph import Graph, Model, Node, ValueType, Weight
from onnxstep.model.schemas import schema_of
from onnxstep.model.weights import array_weight
from onnxstep.model.zero_sizes import without_zeros
from onnxstep.tensors.proto import from_array

MAX_CONSTANT_SIZE = 256  # larger weights aren't shapes, axes or scales
MAX_NODES = 300_000  # from here on, calls aren't written out
_IR_VERSION = 10
_IDENTITY_OF_ANY_TYPE = 16  # the opset

# onnx follows computed shapes into Reshape only from opset 14. Between 11 and 14, shapes are
# worked out alike, except that these attributes became inputs.
_UPGRADED, _UPGRADE = range(11, 14), 14
_MOVED = {"Squeeze": "axes", "Unsqueeze": "axes", "ReduceSum": "axes", "Split": "split"}

# What a graph's names stand for: a name in the outline, or a weight.
Scope: TypeAlias = ChainMap[str, str | Weight]


class Outline:
    def __init__(self, model: Model, *, trust_shapes: bool) -> None:
        """Declared types stand in where onnx has no schema; their shapes only if trusted."""
        self.proto = ModelProto(ir_version=_IR_VERSION)
        self.scopes: dict[Graph, Scope] = {}
        self.uses_declarations = False
        self._model = model
        self._trust_shapes = trust_shapes
        self._names = map(str, count())
        self._opsets: dict[str, int] = {}
        self._size = 0
        self._graph(model.graph, self.proto.graph, ChainMap())
        self._opsets.setdefault("", _IDENTITY_OF_ANY_TYPE)
        self.proto.opset_import.extend(helper.make_opsetid(*each) for each in self._opsets.items())

    def _graph(self, graph: Graph, proto: GraphProto, outer: Scope) -> None:
        scope = outer.new_child(dict(graph.weights))
        for name in graph.required_inputs if graph is self._model.graph else graph.inputs:
            scope[name] = unique = next(self._names)
            proto.input.append(value_info(unique, without_zeros(graph.type_of(name))))
        self._nodes(graph, proto, scope)
        for name in graph.outputs:
            # An output gets its type only from a node of its own graph.
            output = proto.output.add(name=next(self._names))
            source = self._read(scope.get(name), proto) or next(self._names)
            proto.node.add(op_type="Identity", input=[source], output=[output.name])

    def _nodes(self, graph: Graph, proto: GraphProto, scope: Scope) -> None:
        self.scopes[graph] = scope
        self._size += len(graph.nodes)
        for node in graph.steps:
            if self._model.function_of(node):
                self._call(node, proto, scope)
            elif node.fault is None and _fits_schema(node):
                with contextlib.suppress(ModelError):  # an attribute's weight is unreadable
                    self._node(node, proto, scope)
            for name in filter(None, node.outputs):
                if name not in scope.maps[0]:
                    scope[name] = self._declared(graph.type_of(name))
            for inner in node.subgraphs.values():
                if inner not in self.scopes:
                    self._graph(inner, GraphProto(), scope)

    def _call(self, node: Node, proto: GraphProto, scope: Scope) -> None:
        body = function_body(self._model, node)
        if body is None or self._size > MAX_NODES:
            return
        pairs = zip(body.inputs, node.inputs, strict=False)
        inner: Scope = ChainMap({name: scope[given] for name, given in pairs if given in scope})
        inner.update(body.weights)
        self._nodes(body, proto, inner)
        pairs = zip(() if node.fault else node.outputs, body.outputs, strict=False)
        scope.update({name: inner[result] for name, result in pairs if name and result in inner})

    def _node(self, node: Node, proto: GraphProto, scope: Scope) -> None:
        inputs = [scope.get(name) for name in node.inputs]
        attributes = {k: v for k, v in node.attributes.items() if not isinstance(v, Graph)}
        opset = self._opsets.setdefault(node.domain, _upgraded(node.domain, node.opset))
        moved = _MOVED.get(node.op, "")
        if node.opset < 13 <= opset and _is_sizes(attributes.get(moved)):
            inputs[1:] = [array_weight(moved, np.array(attributes.pop(moved), np.int64))]
        reads = tuple(self._read(value, proto) for value in inputs)
        writes = tuple(name and next(self._names) for name in node.outputs)
        plain = node_to_proto(Node("", node.op, node.domain, opset, reads, writes, attributes))
        (result := proto.node.add()).CopyFrom(plain)
        for name, inner in node.subgraphs.items():
            self._graph(inner, result.attribute.add(name=name, type=AttributeProto.GRAPH).g, scope)
        scope.update(pair for pair in zip(node.outputs, writes, strict=True) if pair[0])

    def _read(self, value: str | Weight | None, proto: GraphProto) -> str:
        """Weights are repeated at each use, since a subgraph can't see the values of outer ones."""
        if not isinstance(value, Weight):
            return value or ""
        name = next(self._names)
        with contextlib.suppress(ModelError):
            if value.size <= MAX_CONSTANT_SIZE:
                proto.initializer.append(from_array(value.load(), name))
                return name
        self.proto.graph.input.append(value_info(name, value.type))
        return name

    def _declared(self, declared: ValueType) -> str:
        name = next(self._names)
        if declared.kind != "unknown":
            self.uses_declarations = True
            known = declared if self._trust_shapes else replace(declared, shape=None)
            self.proto.graph.input.append(value_info(name, known))
        return name


def _upgraded(domain: str, opset: int) -> int:
    return _UPGRADE if not domain and opset in _UPGRADED else opset


def _fits_schema(node: Node) -> bool:
    schema = schema_of(node)
    return (
        schema is not None
        and schema.min_input <= len(node.inputs) <= schema.max_input
        and schema.min_output <= len(node.outputs) <= schema.max_output
    )


def _is_sizes(value: object) -> bool:
    return isinstance(value, tuple) and all(isinstance(each, int) for each in value)
