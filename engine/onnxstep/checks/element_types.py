"""Follows element types through a graph, and holds each node to its operator's constraints."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from onnx import TensorProto

from onnxstep.checks.scopes import origin_of
from onnxstep.execution.address import Call
from onnxstep.model.graph import Node, Weight
from onnxstep.model.schemas import find_schema
from onnxstep.ops.typing_rules import InputTypes, type_variable
from onnxstep.tensors.dtypes import FLOAT32, from_onnx, to_onnx
from onnxstep.tensors.values import DType, dtype_name

_CODES = {f"tensor({name.lower()})": code for name, code in TensorProto.DataType.items() if code}


class ElementTypes:
    """A type that only a run would tell stays unknown, unless the file declares it."""

    def __init__(self) -> None:
        self._made: defaultdict[Call, dict[str, DType]] = defaultdict(dict)
        self._returned: dict[tuple[Call, str], DType] = {}

    def follow(self, call: Call, node: Node) -> str | None:
        """Note the types of a node's results, and return what is wrong with those around it."""
        made, stated = self._made[call], _stated(node)
        inputs = tuple([made[n] if n in made else self._type_of(call, n) for n in node.inputs])
        fault, outputs = _typing(node.domain, node.op, node.opset, inputs, len(node.outputs))
        for name, dtype in zip(node.outputs, outputs if stated is None else [stated], strict=False):
            if name and dtype is not None:
                made[name], declared = dtype, _declared(call, name)
                if declared is not None and declared != dtype:
                    kinds = dtype_name(dtype), dtype_name(declared)
                    fault = fault or f"it makes {kinds[0]}, but '{name}' is declared as {kinds[1]}"
        return fault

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

    def _type_of(self, call: Call, name: str) -> DType | None:
        origin = origin_of(call, name)
        if weight := origin.weight:
            return weight.dtype
        return self._made[origin.call].get(origin.name, _declared(*origin))


def _declared(call: Call, name: str) -> DType | None:
    declared = call.graph.types.get(name)
    return declared.dtype if declared and declared.kind == "tensor" else None


def _stated(node: Node) -> DType | None:
    if node.op == "ConstantOfShape":
        value = node.attributes.get("value")
        return value.dtype if isinstance(value, Weight) else FLOAT32
    code = node.attributes.get("to") if node.op == "Cast" else None
    return from_onnx(code) if isinstance(code, int) and code in _CODES.values() else None


class _Slot(NamedTuple):
    name: str = ""
    variable: str = ""  # none if any type may stand there
    allowed: frozenset[int] = frozenset()  # TensorProto's codes
    only: DType | None = None  # if nothing else may


@cache
def _typing(
    domain: str, op: str, opset: int, inputs: InputTypes, output_count: int
) -> tuple[str | None, InputTypes]:
    """Return what is wrong with the inputs' types, or else what they make of the outputs'."""
    bound: dict[str, DType] = {}
    for place, dtype in enumerate(inputs):
        slot = _slot(domain, op, opset, place, is_output=False)
        if not slot.variable or dtype is None:
            continue
        if to_onnx(dtype) not in slot.allowed:
            return f"its input '{slot.name}' can't be {dtype_name(dtype)} at opset {opset}", ()
        if (first := bound.setdefault(slot.variable, dtype)) != dtype:
            kinds = f"{dtype_name(first)} and {dtype_name(dtype)}"
            return f"its inputs must have one type, but are {kinds}", ()
    slots = (_slot(domain, op, opset, place, is_output=True) for place in range(output_count))
    return None, tuple(bound.get(slot.variable, slot.only) for slot in slots)


def _slot(domain: str, op: str, opset: int, place: int, is_output: bool) -> _Slot:
    schema = find_schema(domain, op, opset)
    formals = schema and (schema.outputs if is_output else schema.inputs)
    if not formals or not (variable := type_variable(formals, place)):
        return _Slot()
    formal = formals[min(place, len(formals) - 1)]
    allowed = frozenset(_CODES[each] for each in formal.types if each in _CODES)
    only = from_onnx(*allowed) if len(allowed) == len(formal.types) == 1 else None
    return _Slot(formal.name, variable, allowed, only)
