"""What a model says about a tensor that has no value, so that a supplied one can take its type."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from onnx import TensorProto, defs

from onnxstep.execution.address import Location
from onnxstep.model.graph import Model, Node, ValueType
from onnxstep.model.schemas import schema_of
from onnxstep.model.shapes import inferred_types
from onnxstep.tensors.dtypes import from_onnx
from onnxstep.tensors.values import DType, Value


def known_type(model: Model, location: Location, inputs: Mapping[str, Value]) -> ValueType:
    """Return the declared or inferred type, or else the one that the tensor's readers need."""
    types: dict[str, ValueType] = {}
    name = location.name
    for graph in (model.graph, *(hop.graph for hop in location.hops)):
        types |= {**graph.types, **inferred_types(model).get(graph, {})}
        types |= {each: weight.type for each, weight in graph.weights.items()}
    kind = types.get(name, ValueType())
    if kind.kind in ("tensor", "unknown") and kind.dtype is None:
        readers = location.graph.consumers.get(name, ())
        needed = (dtype for node in readers for dtype in _needed_by(node, name, types))
        if (dtype := next(needed, None)) is not None:
            kind = ValueType("tensor", dtype, kind.shape)
    sizes = _named_sizes(model, inputs)
    return replace(kind, shape=kind.shape and tuple(sizes.get(size, size) for size in kind.shape))


def _needed_by(node: Node, name: str, types: Mapping[str, ValueType]) -> Iterator[DType]:
    """A schema ties an input to the node's other inputs and outputs of the same type parameter."""
    if (schema := schema_of(node)) is None:
        return
    ports = [*_ports(node.inputs, schema.inputs), *_ports(node.outputs, schema.outputs)]
    for formal in (formal for each, formal in ports if each == name):
        tied = (types.get(each) for each, other in ports if other.type_str == formal.type_str)
        if formal.is_homogeneous:
            yield from (x.dtype for x in tied if x and x.kind == "tensor" and x.dtype is not None)
        if len(formal.types) == 1 and (only := next(iter(formal.types))).startswith("tensor("):
            yield np.dtype(from_onnx(TensorProto.DataType.Value(only[7:-1].upper())))


def _ports(
    names: tuple[str, ...], formals: Sequence[defs.OpSchema.FormalParameter]
) -> list[tuple[str, defs.OpSchema.FormalParameter]]:
    """The last formal parameter may stand for any number of names."""
    return [(name, formals[min(i, len(formals) - 1)]) for i, name in enumerate(names) if formals]


def _named_sizes(model: Model, inputs: Mapping[str, Value]) -> dict[int | str | None, int]:
    return {
        symbol: size
        for name, value in inputs.items()
        if isinstance(value, np.ndarray)
        for symbol, size in zip(model.graph.type_of(name).shape or (), value.shape, strict=False)
        if isinstance(symbol, str)
    }
