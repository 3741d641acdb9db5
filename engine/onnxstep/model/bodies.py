"""The graphs behind a node: its subgraphs, its function's body, or ONNX's definition of it."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from onnx import FunctionProto, defs

from onnxstep.model.export import node_to_proto, type_to_proto
from onnxstep.model.graph import AttributeRef, Function, Graph, Model, Node, ValueType
from onnxstep.model.reader import Reader
from onnxstep.model.schemas import attribute_defaults, schema_of
from onnxstep.model.storage import Blob, Storage
from onnxstep.model.tensor_reader import TensorReader
from onnxstep.model.versions import newest_opset
from onnxstep.model.weights import constant_attributes
from onnxstep.tensors.values import Value

_Schema: TypeAlias = Any  # onnx's stubs for OpSchema lack the function methods

_function_bodies: weakref.WeakKeyDictionary[Node, dict[Function, Graph]]
_function_bodies = weakref.WeakKeyDictionary()
_schema_bodies: weakref.WeakKeyDictionary[Node, dict[tuple[ValueType, ...], Graph | None]]
_schema_bodies = weakref.WeakKeyDictionary()


def bodies_of(model: Model, node: Node) -> dict[str, Graph]:
    """Return the graphs that a node can run, by the name that they have in an address."""
    body = function_body(model, node)
    return node.subgraphs if body is None else {node.op: body}


def function_body(model: Model, node: Node) -> Graph | None:
    """Return the model's own function as this node calls it: always the same Graph for a node."""
    function = model.function_of(node)
    if function is None or (node.fault and function.is_unbounded):
        return None
    known = _function_bodies.setdefault(node, {})
    if function not in known:
        known.setdefault(function, _bind(function.body, {**function.defaults, **node.attributes}))
    return known[function]


def has_schema_body(node: Node) -> bool:
    schema = schema_of(node)
    return schema is not None and bool(_body_versions(schema))


def schema_body(node: Node, inputs: Sequence[Value | ValueType]) -> Graph | None:
    """Return ONNX's definition of a standard operator, for these inputs or input types."""
    schema: _Schema = schema_of(node)
    if schema is None or not _body_versions(schema):
        return None
    depends_on_types = bool(schema.context_dependent_function_opset_versions)
    types = tuple(map(_type_of, inputs)) if depends_on_types else ()
    known = _schema_bodies.setdefault(node, {})
    if types not in known:
        known.setdefault(types, _build_schema_body(schema, node, types))
    return known[types]


def _body_versions(schema: _Schema) -> list[int]:
    return [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]


def _build_schema_body(schema: _Schema, node: Node, types: tuple[ValueType, ...]) -> Graph | None:
    # A body runs at its own opset, so one written for a later opset serves an earlier node too.
    versions = _body_versions(schema)
    version = max((each for each in versions if each <= node.opset), default=min(versions))
    attributes = {**attribute_defaults(node), **node.attributes}
    try:
        if version in schema.function_opset_versions:
            data = schema.get_function_with_opset_version(version)
        else:
            types += (ValueType(),) * (len(node.inputs) - len(types))
            data = schema.get_context_dependent_function_with_opset_version(
                version,
                node_to_proto(replace(node, attributes=attributes)).SerializeToString(),
                [type_to_proto(each).SerializeToString() for each in types],
            )
    except (RuntimeError, ValueError, IndexError, defs.SchemaError):
        return None  # onnx has no body for these attributes or types
    proto = FunctionProto.FromString(data)
    if not proto.node:
        return None
    source = Blob(data)
    # Some bodies in other domains use ONNX's operators without importing them.
    reader = Reader(
        {"": newest_opset(""), node.domain: version}, TensorReader(Storage(source), source)
    )
    return _without_unmade_outputs(_bind(reader.function(proto).body, attributes))


def _without_unmade_outputs(body: Graph) -> Graph:
    """ONNX's bodies name every optional output, but compute only those that the node takes."""
    outputs = [name if body.defines(name) else "" for name in body.outputs]
    while outputs and not outputs[-1]:
        outputs.pop()
    return replace(body, outputs=tuple(outputs))


def _type_of(value: Value | ValueType) -> ValueType:
    if isinstance(value, ValueType):
        return value
    if isinstance(value, np.ndarray):
        return ValueType("tensor", value.dtype, value.shape)
    if isinstance(value, list):
        element = ValueType("tensor", value[0].dtype if value else None)
        return ValueType("sequence", element=element)
    return ValueType()


def _bind(graph: Graph, arguments: Mapping[str, Any]) -> Graph:
    """Copy a graph, replacing references to the caller's attributes with their values."""
    return replace(graph, nodes=tuple(_bind_node(node, arguments) for node in graph.nodes))


def _bind_node(node: Node, arguments: Mapping[str, Any]) -> Node:
    attributes: Mapping[str, Any] = {
        name: _bind_value(value, arguments)
        for name, value in node.attributes.items()
        if not isinstance(value, AttributeRef) or value.name in arguments
    }
    if node.op == "Constant" and not node.domain and node.outputs:
        attributes = constant_attributes(attributes, node.outputs[0])
    return replace(node, attributes=attributes)


def _bind_value(value: Any, arguments: Mapping[str, Any]) -> Any:
    if isinstance(value, AttributeRef):
        return arguments[value.name]
    return _bind(value, arguments) if isinstance(value, Graph) else value
