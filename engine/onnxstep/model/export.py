"""Models, graphs, nodes and types as protobuf messages."""

from typing import Any

from onnx import AttributeProto, NodeProto, TypeProto, helper

from onnxstep.model.graph import Graph, Node, ValueType, Weight
from onnxstep.tensors import dtypes
from onnxstep.tensors.proto import from_array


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


def node_to_proto(node: Node) -> NodeProto:
    proto = helper.make_node(node.op, node.inputs, node.outputs, node.name, domain=node.domain)
    proto.attribute.extend(_attribute(*item) for item in node.attributes.items())
    return proto


def _attribute(name: str, value: Any) -> AttributeProto:
    if isinstance(value, Weight):
        value = from_array(value.load())
    elif isinstance(value, Graph):
        inputs, outputs = (
            [helper.make_value_info(n, type_to_proto(value.type_of(n))) for n in names]
            for names in (value.inputs, value.outputs)
        )
        weights = [from_array(w.load(), n) for n, w in value.initializers.items()]
        value = helper.make_graph(
            list(map(node_to_proto, value.nodes)), value.name, inputs, outputs, weights
        )
    elif value == ():
        return AttributeProto(name=name, type=AttributeProto.INTS)
    return helper.make_attribute(name, value)
