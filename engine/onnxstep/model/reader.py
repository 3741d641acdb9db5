"""Graphs and functions from their protobuf messages, with what is wrong in them marked."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
)

from onnxstep.model import faults
from onnxstep.model.calls import FunctionKey, function_key
from onnxstep.model.fields import (
    read_domain,
    read_metadata,
    read_opsets,
    read_type,
    read_types,
    text,
    value_name,
)
from onnxstep.model.graph import AttributeRef, EmptyList, Finding, Function, Graph, Node, Weight
from onnxstep.model.ordering import run_order
from onnxstep.model.tensor_reader import TensorReader
from onnxstep.model.versions import NO_OPSET, newest_opset
from onnxstep.model.weights import constant_attributes
from onnxstep.model.wire import MAX_NESTING, NestingError
from onnxstep.tensors.proto import decode_text

_SINGLE_FIELDS: dict[int, str] = {
    AttributeProto.INT: "i",
    AttributeProto.FLOAT: "f",
    AttributeProto.STRING: "s",
    AttributeProto.TENSOR: "t",
    AttributeProto.GRAPH: "g",
    AttributeProto.SPARSE_TENSOR: "sparse_tensor",
    AttributeProto.TYPE_PROTO: "tp",
}
_LIST_FIELDS: dict[int, str] = {
    AttributeProto.INTS: "ints",
    AttributeProto.FLOATS: "floats",
    AttributeProto.STRINGS: "strings",
    AttributeProto.TENSORS: "tensors",
    AttributeProto.GRAPHS: "graphs",
    AttributeProto.SPARSE_TENSORS: "sparse_tensors",
    AttributeProto.TYPE_PROTOS: "type_protos",
}


@dataclass
class Reader:
    """Reads the nodes of one graph. A subgraph or a function gets a copy, adjusted."""

    opsets: Mapping[str, int]
    tensors: TensorReader
    barred_calls: Mapping[FunctionKey, str] = field(default_factory=dict)  # with the reason
    findings: list[Finding] = field(default_factory=list)  # shared with its subgraphs' readers
    outer: tuple[set[str], ...] = ()  # the values of each graph around this one
    prefix: str = ""  # of its nodes' addresses
    in_function: bool = False

    def graph(self, proto: GraphProto) -> Graph:
        if len(self.outer) > MAX_NESTING:
            raise NestingError
        initializers = self._initializers(proto)
        inputs = tuple(text(each.name) for each in proto.input)
        outputs = tuple(text(each.name) for each in proto.output)
        return Graph(
            name=text(proto.name),
            nodes=self._nodes(proto.node, {*inputs, *initializers}, outputs),
            inputs=inputs if self.outer else tuple(dict.fromkeys(inputs)),
            outputs=outputs,
            initializers=initializers,
            types=read_types([*proto.value_info, *proto.output, *proto.input]),
            doc=text(proto.doc_string),
            metadata=read_metadata(proto.metadata_props),
        )

    def function(self, proto: FunctionProto) -> Function:
        opsets = read_opsets(proto.opset_import)
        inner = replace(self, opsets={**self.opsets, **opsets}, in_function=True)
        domain, name, overload = function_key(proto)
        inputs, outputs = tuple(map(text, proto.input)), tuple(map(text, proto.output))
        body = Graph(
            name=name,
            nodes=inner._nodes(proto.node, set(inputs), outputs),
            inputs=inputs,
            outputs=outputs,
            types=read_types(proto.value_info),
            doc=text(proto.doc_string),
            metadata=read_metadata(proto.metadata_props),
        )
        defaults = inner._attributes(proto.attribute_proto, name, name, set(inputs))
        parameters = tuple(map(text, proto.attribute))
        return Function(domain, name, overload, body, parameters, defaults, opsets)

    def _initializers(self, proto: GraphProto) -> dict[str, Weight]:
        weights = [self.tensors.weight(each, text(each.name)) for each in proto.initializer]
        weights += [
            self.tensors.weight(each, text(each.values.name)) for each in proto.sparse_initializer
        ]
        self.findings += faults.repeated_weights(weights)
        return {weight.name: weight for weight in weights}

    def _nodes(
        self, protos: Sequence[NodeProto], given: set[str], outputs: tuple[str, ...]
    ) -> tuple[Node, ...]:
        protos = list(protos)
        writes = [tuple(map(value_name, each.output[:])) for each in protos]
        defined = given.union(*writes)
        named = zip(protos, _unique_names(protos), writes, strict=True)
        nodes = [self._node(*each, index, defined) for index, each in enumerate(named)]
        ordered, cycles = run_order(nodes, given)
        scopes = (defined, *self.outer)
        found = [
            *faults.in_cycles(cycles),
            *faults.undefined_inputs(nodes, scopes),
            *faults.second_writers(ordered, given),
        ]
        for fault in found:
            self._report(fault.nodes[0].name, fault.message, fault.tensor)
        self.findings += faults.undefined_outputs(outputs, scopes, self.prefix)
        return faults.marked(ordered, found)

    def _node(
        self, proto: NodeProto, name: str, outputs: tuple[str, ...], index: int, defined: set[str]
    ) -> Node:
        op, domain, overload = text(proto.op_type), read_domain(proto.domain), text(proto.overload)
        attributes: Mapping[str, Any] = {}
        if stored := proto.attribute:
            label = outputs[0] if op == "Constant" and outputs else name
            attributes = self._attributes(stored[:], name, label, defined)
            if op == "Constant" and not domain:
                attributes = constant_attributes(attributes, label)
        metadata = proto.metadata_props
        return Node(
            name,
            op,
            domain,
            self.opsets.get(domain) or newest_opset(domain),
            tuple(map(value_name, proto.input[:])),
            outputs,
            attributes,
            index,
            text(proto.name),
            overload,
            read_metadata(metadata[:]) if metadata else {},
            text(proto.doc_string),
            self._fault(name, (domain, op, overload), attributes),
        )

    def _fault(self, name: str, key: FunctionKey, attributes: Mapping[str, Any]) -> str | None:
        """Return what keeps a node from running, whatever it is connected to."""
        if not key[0] and "" not in self.opsets:
            return NO_OPSET  # reported once, for the whole model
        fault = self.barred_calls.get(key)
        if attributes and not self.in_function:
            fault = fault or faults.stray_reference(attributes)
        if fault:
            self._report(name, fault)
        return fault

    def _report(self, name: str, fault: str, tensor: str | None = None) -> None:
        message = f"Node '{name}' can't run: {fault}."
        self.findings.append(Finding("error", message, self.prefix + name, tensor))

    def _attributes(
        self, protos: Sequence[AttributeProto], owner: str, label: str, defined: set[str]
    ) -> dict[str, Any]:
        """`label` names the tensors among them."""
        attributes: dict[str, Any] = {}
        for proto in protos:
            name, kind = text(proto.name), proto.type or _stored_kind(proto)
            if proto.ref_attr_name:
                attributes[name] = AttributeRef(text(proto.ref_attr_name), kind)
            elif kind in _SINGLE_FIELDS:
                value = getattr(proto, _SINGLE_FIELDS[kind])
                attributes[name] = self._value(value, f"{owner}/{name}/", label, defined)
            elif kind in _LIST_FIELDS:
                items = getattr(proto, _LIST_FIELDS[kind])[:]
                if kind not in (AttributeProto.INTS, AttributeProto.FLOATS):
                    items = [self._value(x, f"{owner}/{name}/", label, defined) for x in items]
                attributes[name] = tuple(items) or EmptyList.of(kind)
        return attributes

    def _value(self, value: Any, prefix: str, label: str, defined: set[str]) -> Any:
        if isinstance(value, int | float):
            return value
        if isinstance(value, bytes):
            return decode_text(value)
        if isinstance(value, TensorProto | SparseTensorProto):
            return self.tensors.weight(value, label)
        if isinstance(value, GraphProto):
            inner = replace(self, outer=(defined, *self.outer), prefix=self.prefix + prefix)
            return inner.graph(value)
        return read_type(value)


def _stored_kind(proto: AttributeProto) -> int:
    """The oldest files don't say which type an attribute has."""
    present = {descriptor.name for descriptor, _ in proto.ListFields()}
    fields = {**_SINGLE_FIELDS, **_LIST_FIELDS}
    return next((kind for kind, name in fields.items() if name in present), 0)


def _unique_names(protos: Sequence[NodeProto]) -> list[str]:
    names = [text(each.name) for each in protos]
    uses = Counter(names)
    for index, name in enumerate(names):
        if not name or uses[name] > 1:
            names[index] = f"{text(protos[index].op_type)}#{index}"
            while names[index] in uses:  # the file may use such names itself
                names[index] += "'"
    return names
