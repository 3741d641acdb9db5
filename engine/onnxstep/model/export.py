"""Models, graphs, nodes and types as protobuf messages."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    StringStringEntryProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
    helper,
)

from onnxstep.errors import ModelError
from onnxstep.model.graph import (
    AttributeRef,
    EmptyList,
    Function,
    Graph,
    Model,
    Node,
    ValueType,
    Weight,
)
from onnxstep.model.schemas import find_schema
from onnxstep.tensors import dtypes
from onnxstep.tensors.proto import encode_text, fill

# Writes a weight's type, shape and values, or where its values are, into a message.
WeightWriter = Callable[[Weight, TensorProto], None]

_FIRST_IR_WITH_FREE_WEIGHTS = 4  # before it, every initializer had to be an input too
_AS_FLOATS: dict[int, int] = {
    AttributeProto.INT: AttributeProto.FLOAT,
    AttributeProto.INTS: AttributeProto.FLOATS,
}
# For each Python type: an attribute's type if it holds one, and if it holds a list.
_KINDS: list[tuple[Any, int, int]] = [
    (int | np.integer | np.bool_, AttributeProto.INT, AttributeProto.INTS),
    (float | np.floating, AttributeProto.FLOAT, AttributeProto.FLOATS),
    (str | bytes, AttributeProto.STRING, AttributeProto.STRINGS),
    (Weight, AttributeProto.TENSOR, AttributeProto.TENSORS),
    (Graph, AttributeProto.GRAPH, AttributeProto.GRAPHS),
    (ValueType, AttributeProto.TYPE_PROTO, AttributeProto.TYPE_PROTOS),
]


def inline(weight: Weight, proto: TensorProto) -> None:
    fill(proto, weight.load())


def external(weight: Weight, proto: TensorProto, **entries: object) -> None:
    """Describe a weight whose values are elsewhere."""
    proto.data_type = dtypes.to_onnx(weight.dtype)
    proto.dims.extend(weight.shape)
    proto.data_location = TensorProto.EXTERNAL
    proto.external_data.extend(_entries({key: str(value) for key, value in entries.items()}))


def model_to_proto(model: Model, weights: WeightWriter = inline) -> ModelProto:
    """Nodes come out sorted and under their unique names, and sparse weights come out dense."""
    proto = ModelProto(
        opset_import=_imports(model.opsets),
        producer_name=model.producer.removesuffix(model.producer_version).rstrip() or None,
        producer_version=model.producer_version or None,
        domain=model.domain or None,
        model_version=model.version or None,
        doc_string=model.doc or None,
        metadata_props=_entries(model.metadata),
    )
    proto.ir_version = model.ir_version or helper.find_min_ir_version_for(
        list(proto.opset_import), ignore_unknown=True
    )
    if not set(model.graph.inputs).issuperset(model.graph.initializers):
        proto.ir_version = max(proto.ir_version, _FIRST_IR_WITH_FREE_WEIGHTS)
    _write_graph(model.graph, proto.graph, weights)
    for function in model.functions.values():
        _write_function(function, proto.functions.add(), weights)
    return proto


def node_to_proto(node: Node, weights: WeightWriter = inline) -> NodeProto:
    _write_node(node, proto := NodeProto(), weights)
    return proto


def type_to_proto(type_: ValueType) -> TypeProto:
    code = 0 if type_.dtype is None else dtypes.to_onnx(type_.dtype)
    if type_.kind == "tensor":
        return helper.make_tensor_type_proto(code, type_.shape)
    if type_.kind == "unknown":
        return TypeProto()
    element = type_to_proto(type_.element or ValueType())
    if type_.kind == "map":
        return helper.make_map_type_proto(code, element)
    if type_.kind == "sequence":
        return helper.make_sequence_type_proto(element)
    return helper.make_optional_type_proto(element)


def value_info(name: str, type_: ValueType) -> ValueInfoProto:
    return ValueInfoProto(name=name, type=None if type_.kind == "unknown" else type_to_proto(type_))


# Messages are filled in place, since each copy of one would copy all the weights in it.


def _write_graph(graph: Graph, proto: GraphProto, weights: WeightWriter) -> None:
    proto.name = graph.name or "graph"  # ONNX requires one
    _write_body(graph, proto, weights)
    for name, weight in graph.initializers.items():
        weights(weight, proto.initializer.add(name=name))
    known = {name: weight.type for name, weight in graph.initializers.items()} | dict(graph.types)
    proto.input.extend(value_info(name, known.get(name, ValueType())) for name in graph.inputs)
    proto.output.extend(value_info(name, known.get(name, ValueType())) for name in graph.outputs)
    ends = {*graph.inputs, *graph.outputs}
    proto.value_info.extend(
        value_info(*each) for each in graph.types.items() if each[0] not in ends
    )


def _write_function(function: Function, proto: FunctionProto, weights: WeightWriter) -> None:
    body = function.body
    proto.MergeFrom(
        FunctionProto(
            name=function.name,
            domain=function.domain,
            overload=function.overload or None,
            input=body.inputs,
            output=body.outputs,
            attribute=function.parameters,
            opset_import=_imports(function.opsets),
            value_info=[value_info(*each) for each in body.types.items()],
        )
    )
    for name, value in function.defaults.items():
        kind = _kind(value) or AttributeProto.INTS
        _write_attribute(value, kind, proto.attribute_proto.add(name=name), weights)
    _write_body(body, proto, weights)


def _write_body(graph: Graph, proto: GraphProto | FunctionProto, weights: WeightWriter) -> None:
    for node in graph.nodes:
        _write_node(node, proto.node.add(), weights)
    proto.metadata_props.extend(_entries(graph.metadata))
    if graph.doc:
        proto.doc_string = graph.doc


def _write_node(node: Node, proto: NodeProto, weights: WeightWriter) -> None:
    proto.op_type = node.op
    proto.input.extend(node.inputs)
    proto.output.extend(node.outputs)
    optional = {"name": node.name, "domain": node.domain, "overload": node.overload}
    for field, text in (*optional.items(), ("doc_string", node.doc)):
        if text:
            setattr(proto, field, text)
    if node.metadata:
        proto.metadata_props.extend(_entries(node.metadata))
    for name, value in node.attributes.items():
        _write_attribute(value, _kind_on(node, name), proto.attribute.add(name=name), weights)


def _kind(value: Any) -> int:
    """Return the AttributeProto type for a value, or 0 for a plain empty list."""
    if isinstance(value, AttributeRef | EmptyList):
        return value.kind
    is_list = isinstance(value, tuple | list)
    if is_list and not value:
        return 0
    # Whole numbers may stand in a list of floats.
    sample = next((x for x in value if not isinstance(x, int)), 0) if is_list else value
    for types, single, plural in _KINDS:
        if isinstance(sample, types):
            return plural if is_list else single
    raise ModelError(f"An attribute can't hold a {type(sample).__name__}.")


def _kind_on(node: Node, name: str) -> int:
    """Ask the schema where Python's types leave a doubt: `()`, or 1 for a float."""
    kind = _kind(node.attributes[name])
    if kind in (0, *_AS_FLOATS) and not isinstance(node.attributes[name], EmptyList):
        declared = _declared_kinds(node.domain, node.op, node.opset).get(name)
        if declared and (not kind or declared == _AS_FLOATS[kind]):
            return declared
    return kind or AttributeProto.INTS


@cache
def _declared_kinds(domain: str, op: str, opset: int) -> dict[str, int]:
    schema: Any = find_schema(domain, op, opset)  # the stubs lack `AttrType.value`
    return {name: each.type.value for name, each in schema.attributes.items()} if schema else {}


def _write_attribute(value: Any, kind: Any, proto: AttributeProto, weights: WeightWriter) -> None:
    proto.type = kind
    if isinstance(value, AttributeRef):
        proto.ref_attr_name = value.name
    elif isinstance(value, tuple | list):
        _write_list(value, proto, weights)
    elif kind == AttributeProto.INT:
        proto.i = int(value)
    elif kind == AttributeProto.FLOAT:
        proto.f = float(value)
    elif kind == AttributeProto.STRING:
        proto.s = encode_text(value)
    elif kind == AttributeProto.TENSOR:
        weights(value, proto.t)
    elif kind == AttributeProto.GRAPH:
        _write_graph(value, proto.g, weights)
    else:
        proto.tp.CopyFrom(type_to_proto(value))


def _write_list(items: Iterable[Any], proto: AttributeProto, weights: WeightWriter) -> None:
    match proto.type:
        case AttributeProto.INTS:
            proto.ints.extend(map(int, items))
        case AttributeProto.FLOATS:
            proto.floats.extend(map(float, items))
        case AttributeProto.STRINGS:
            proto.strings.extend(map(encode_text, items))
        case AttributeProto.TENSORS:
            for weight in items:
                weights(weight, proto.tensors.add())
        case AttributeProto.GRAPHS:
            for graph in items:
                _write_graph(graph, proto.graphs.add(), weights)
        case _:
            proto.type_protos.extend(map(type_to_proto, items))


def _imports(opsets: Mapping[str, int]) -> list[OperatorSetIdProto]:
    return [helper.make_opsetid(*each) for each in opsets.items()]


def _entries(metadata: Mapping[str, str]) -> list[StringStringEntryProto]:
    return [StringStringEntryProto(key=key, value=value) for key, value in metadata.items()]
