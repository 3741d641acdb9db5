"""Names, types and other small values from their protobuf messages."""

import sys
from collections.abc import Iterable
from functools import lru_cache

from onnx import (
    OperatorSetIdProto,
    StringStringEntryProto,
    TensorShapeProto,
    TypeProto,
    ValueInfoProto,
)

from onnxstep.errors import KernelError
from onnxstep.model.graph import ValueType
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import DType


def text(value: str | bytes) -> str:
    """Return a string field. Protobuf hands over bytes where a file isn't valid UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def value_name(value: str | bytes) -> str:
    """Return one object for each name, which makes a run's many lookups quicker."""
    return sys.intern(value if isinstance(value, str) else text(value))


def read_domain(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)


def read_opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    """Return each domain's version: the highest, if it is imported twice."""
    opsets: dict[str, int] = {}
    for each in imports:
        domain = read_domain(each.domain)
        if each.version > opsets.get(domain, 0):
            opsets[domain] = each.version
    return opsets


def read_metadata(entries: Iterable[StringStringEntryProto]) -> dict[str, str]:
    return {text(each.key): text(each.value) for each in entries}


def read_types(infos: Iterable[ValueInfoProto]) -> dict[str, ValueType]:
    """Return the types that are given. The last one for a name counts."""
    types = ((each.name, _parse_type(each.type.SerializeToString())) for each in infos)
    return {text(name): type_ for name, type_ in types if type_.kind != "unknown"}


def read_type(proto: TypeProto) -> ValueType:
    match proto.WhichOneof("value"):
        case "tensor_type":
            return _tensor_type(proto.tensor_type)
        case "sparse_tensor_type":
            return _tensor_type(proto.sparse_tensor_type)
        case "sequence_type":
            return ValueType("sequence", element=read_type(proto.sequence_type.elem_type))
        case "optional_type":
            return ValueType("optional", element=read_type(proto.optional_type.elem_type))
        case "map_type":
            keys, values = _dtype(proto.map_type.key_type), read_type(proto.map_type.value_type)
            return ValueType("map", keys, element=values)
    return ValueType()


@lru_cache(maxsize=1024)
def _parse_type(encoded: bytes) -> ValueType:
    """Thousands of values share a few types, and encoding one is quicker than walking it."""
    return read_type(TypeProto.FromString(encoded))


def _tensor_type(proto: TypeProto.Tensor | TypeProto.SparseTensor) -> ValueType:
    shape = tuple(map(_size, proto.shape.dim)) if proto.HasField("shape") else None
    return ValueType("tensor", _dtype(proto.elem_type), shape)


def _size(dim: TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return text(dim.dim_param) or None


def _dtype(code: int) -> DType | None:
    try:
        return dtypes.from_onnx(code)
    except KernelError:
        return None
