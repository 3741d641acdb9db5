"""Graphs and functions from their protobuf messages."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    OperatorSetIdProto,
    SparseTensorProto,
    StringStringEntryProto,
    TensorProto,
    TypeProto,
    ValueInfoProto,
)

from onnxstep.errors import KernelError
from onnxstep.model.graph import AttributeRef, Function, Graph, Node, ValueType, Weight
from onnxstep.model.ordering import run_order
from onnxstep.model.weights import constant_attributes, lazy_weight
from onnxstep.tensors import dtypes
from onnxstep.tensors import proto as tensor_proto
from onnxstep.tensors.values import DType


class Reader:
    def __init__(self, opsets: Mapping[str, int]) -> None:
        self._opsets = opsets

    def graph(self, proto: GraphProto) -> Graph:
        weights = [self._weight(each, each.name) for each in proto.initializer]
        weights += [self._sparse(each, each.values.name) for each in proto.sparse_initializer]
        initializers = {weight.name: weight for weight in weights}
        inputs = tuple(each.name for each in proto.input)
        nodes, _ = run_order(self._nodes(proto.node), {*inputs, *initializers})
        outputs = tuple(each.name for each in proto.output)
        types = _types([*proto.value_info, *proto.output, *proto.input])
        return Graph(
            proto.name, tuple(nodes), inputs, outputs, initializers, types, proto.doc_string
        )

    def function(self, proto: FunctionProto) -> Function:
        opsets = {**self._opsets, **read_opsets(proto.opset_import)}
        nodes, _ = run_order(Reader(opsets)._nodes(proto.node), set(proto.input))
        body = Graph(proto.name, tuple(nodes), tuple(proto.input), tuple(proto.output))
        defaults = {each.name: self._attribute(each, each.name) for each in proto.attribute_proto}
        domain = _domain(proto.domain)
        return Function(
            domain, proto.name, proto.overload, body, tuple(proto.attribute), defaults, opsets
        )

    def _nodes(self, protos: Sequence[NodeProto]) -> list[Node]:
        uses = Counter(each.name for each in protos)
        return [
            self._node(
                each, i, each.name if each.name and uses[each.name] == 1 else f"{each.op_type}#{i}"
            )
            for i, each in enumerate(protos)
        ]

    def _node(self, proto: NodeProto, index: int, name: str) -> Node:
        domain, outputs = _domain(proto.domain), tuple(proto.output)
        label = outputs[0] if outputs else name
        attributes: Mapping[str, Any] = {a.name: self._attribute(a, label) for a in proto.attribute}
        if proto.op_type == "Constant" and not domain:
            attributes = constant_attributes(attributes, label)
        return Node(
            name,
            proto.op_type,
            domain,
            self._opsets.get(domain, 1),
            tuple(proto.input),
            outputs,
            attributes,
            index,
            proto.name,
            proto.overload,
            read_metadata(proto.metadata_props),
            proto.doc_string,
        )

    def _attribute(self, proto: AttributeProto, label: str) -> Any:
        if proto.ref_attr_name:
            return AttributeRef(proto.ref_attr_name)
        match proto.type:
            case AttributeProto.INT:
                return proto.i
            case AttributeProto.FLOAT:
                return proto.f
            case AttributeProto.STRING:
                return tensor_proto.decode_text(proto.s)
            case AttributeProto.INTS:
                return tuple(proto.ints)
            case AttributeProto.FLOATS:
                return tuple(proto.floats)
            case AttributeProto.STRINGS:
                return tuple(map(tensor_proto.decode_text, proto.strings))
            case AttributeProto.TENSOR:
                return self._weight(proto.t, label)
            case AttributeProto.SPARSE_TENSOR:
                return self._sparse(proto.sparse_tensor, label)
            case AttributeProto.GRAPH:
                return self.graph(proto.g)
            case AttributeProto.TYPE_PROTO:
                return read_type(proto.tp)
        return ()

    def _weight(self, proto: TensorProto, name: str) -> Weight:
        dtype = tensor_proto.element_type(proto.data_type)
        return lazy_weight(name, dtype, tuple(proto.dims), lambda: tensor_proto.to_array(proto))

    def _sparse(self, proto: SparseTensorProto, name: str) -> Weight:
        dtype = tensor_proto.element_type(proto.values.data_type)
        return lazy_weight(
            name, dtype, tuple(proto.dims), lambda: tensor_proto.sparse_to_array(proto)
        )


def read_opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in imports}


def read_metadata(entries: Iterable[StringStringEntryProto]) -> dict[str, str]:
    return {each.key: each.value for each in entries}


def read_type(proto: TypeProto) -> ValueType:
    match proto.WhichOneof("value"):
        case "tensor_type":
            tensor = proto.tensor_type
            shape = tuple(
                d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or None
                for d in tensor.shape.dim
            )
            return ValueType(
                "tensor", _dtype(tensor.elem_type), shape if tensor.HasField("shape") else None
            )
        case "sequence_type":
            return ValueType("sequence", element=read_type(proto.sequence_type.elem_type))
        case "optional_type":
            return ValueType("optional", element=read_type(proto.optional_type.elem_type))
        case "map_type":
            return ValueType(
                "map", _dtype(proto.map_type.key_type), element=read_type(proto.map_type.value_type)
            )
    return ValueType()


def _types(infos: Iterable[ValueInfoProto]) -> dict[str, ValueType]:
    return {each.name: read_type(each.type) for each in infos}


def _dtype(code: int) -> DType | None:
    try:
        return dtypes.from_onnx(code)
    except KernelError:
        return None


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name
