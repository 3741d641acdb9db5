"""Follows element types through a graph, and holds each node to its operator's constraints."""

from functools import cache
from typing import NamedTuple

from onnx import TensorProto

from onnxstep.checks.scopes import origin_of
from onnxstep.execution.address import Call
from onnxstep.model.graph import Node, Weight
from onnxstep.model.schemas import find_schema
from onnxstep.ops.typing_rules import type_variable
from onnxstep.tensors.dtypes import FLOAT32, from_onnx, to_onnx
from onnxstep.tensors.values import DType, dtype_name

_CODES = {f"tensor({name.lower()})": code for name, code in TensorProto.DataType.items() if code}


class _Slot(NamedTuple):
    name: str
    variable: str  # "" if any type may stand there
    allowed: frozenset[int]  # TensorProto's codes
    is_tensor: bool  # and never a sequence or a map


class ElementTypes:
    """A type that only a run would tell stays unknown, unless the file declares it."""

    def __init__(self) -> None:
        self._made: dict[tuple[Call, str], DType] = {}
        self._returned: dict[tuple[Call, str], DType] = {}

    def follow(self, call: Call, node: Node) -> str | None:
        """Note the types of a node's results, and return what is wrong with those around it."""
        faults, bound = [], dict[str, DType]()
        for place, name in enumerate(node.inputs):
            slot = _slot(node.domain, node.op, node.opset, place, False)
            if not slot.variable or (dtype := self._type_of(call, name)) is None:
                continue
            if to_onnx(dtype) not in slot.allowed:
                kind = dtype_name(dtype)
                faults.append(f"its input '{slot.name}' can't be {kind} at opset {node.opset}")
            elif (first := bound.setdefault(slot.variable, dtype)) != dtype:
                kinds = f"{dtype_name(first)} and {dtype_name(dtype)}"
                faults.append(f"its inputs must have one type, but are {kinds}")
        return next(iter(faults or self._note_results(call, node, bound)), None)

    def branch_fault(self, call: Call) -> str | None:
        """Once a graph has been followed, hold its results to those of the If's other branch."""
        if (caller := call.caller) is None or caller.node.op != "If":
            return None
        for inner, name in zip(call.graph.outputs, caller.node.outputs, strict=False):
            if (dtype := self._type_of(call, inner)) is not None:
                first = self._returned.setdefault((caller.call, name), dtype)
                if first != dtype:
                    return f"its branches return {dtype_name(first)} and {dtype_name(dtype)}"
        return None

    def _note_results(self, call: Call, node: Node, bound: dict[str, DType]) -> list[str]:
        faults = []
        for place, name in enumerate(node.outputs):
            slot = _slot(node.domain, node.op, node.opset, place, True)
            dtype = _stated(node)
            if dtype is None and slot.variable in bound:
                dtype = bound[slot.variable]
            elif dtype is None and slot.is_tensor and len(slot.allowed) == 1:
                dtype = from_onnx(*slot.allowed)
            if name and dtype is not None:
                self._made[call, name] = dtype
                declared = call.graph.type_of(name)
                if (
                    declared.kind == "tensor"
                    and declared.dtype is not None
                    and declared.dtype != dtype
                ):
                    kinds = dtype_name(dtype), dtype_name(declared.dtype)
                    faults.append(f"it makes {kinds[0]}, but '{name}' is declared as {kinds[1]}")
        return faults

    def _type_of(self, call: Call, name: str) -> DType | None:
        origin = origin_of(call, name)
        if weight := origin.weight:
            return weight.dtype
        declared = origin.call.graph.type_of(origin.name)
        return self._made.get(origin, declared.dtype if declared.kind == "tensor" else None)


def _stated(node: Node) -> DType | None:
    if node.op == "ConstantOfShape":
        value = node.attributes.get("value")
        return value.dtype if isinstance(value, Weight) else FLOAT32
    code = node.attributes.get("to") if node.op == "Cast" else None
    return from_onnx(code) if isinstance(code, int) and code in _CODES.values() else None


@cache
def _slot(domain: str, op: str, opset: int, place: int, is_output: bool) -> _Slot:
    schema = find_schema(domain, op, opset)
    formals = schema and (schema.outputs if is_output else schema.inputs)
    if not formals or not (variable := type_variable(formals, place)):
        return _Slot("", "", frozenset(), False)
    formal = formals[min(place, len(formals) - 1)]
    allowed = frozenset(_CODES[each] for each in formal.types if each in _CODES)
    return _Slot(formal.name, variable, allowed, len(allowed) == len(formal.types))
