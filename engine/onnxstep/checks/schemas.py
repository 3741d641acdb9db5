"""Holds one node to its operator's schema. A fault is a clause about the node."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from onnx import defs

from onnxstep.model.graph import Graph, Node, Weight
from onnxstep.model.schemas import find_schema
from onnxstep.model.versions import newest_opset
from onnxstep.ops.registry import find_kernel

_KINDS = {int: "INT", float: "FLOAT", str: "STRING", Weight: "TENSOR", Graph: "GRAPH"}
_REQUIRED = defs.OpSchema.FormalParameterOption.Single
_TAKES_ANY_ATTRIBUTE = ("LayerNormalization",)

_Operator = tuple[str, str, int]  # its domain, its name and the opset
_Attribute = tuple[str, str | None, str]  # its name, its kind if that is known, and any text


def schema_fault(node: Node) -> str | None:
    attributes = tuple(
        (name, _kind_of(value), value if isinstance(value, str) else "")
        for name, value in node.attributes.items()
    )
    named = (tuple(map(bool, names)) for names in (node.inputs, node.outputs))
    return _first_fault((node.domain, node.op, node.opset), *named, attributes)


@cache  # most nodes are like an earlier one
def _first_fault(
    operator: _Operator,
    inputs: tuple[bool, ...],
    outputs: tuple[bool, ...],
    attributes: tuple[_Attribute, ...],
) -> str | None:
    faults = [*_count_faults(operator, inputs, outputs), *_attribute_faults(operator, attributes)]
    is_counted = any(inputs[1:]) or any(name == "num_outputs" for name, *_ in attributes)
    if operator[:2] == ("", "Split") and operator[2] >= 18 and not is_counted:
        faults.append("from opset 18 on it needs the sizes of its parts, or 'num_outputs'")
    return next(iter(faults), None)


def _count_faults(
    operator: _Operator, inputs: tuple[bool, ...], outputs: tuple[bool, ...]
) -> Iterator[str]:
    schema = find_schema(*operator)
    assert schema is not None
    for noun, named, formals, least, most in (
        ("input", inputs, schema.inputs, schema.min_input, schema.max_input),
        ("output", outputs, schema.outputs, schema.min_output, schema.max_output),
    ):
        if not least <= len(named) <= most:
            limit = f"at least {least}" if len(named) < least else f"at most {most}"
            yield f"it has {len(named)} {noun}s, and takes {limit} at opset {operator[2]}"
        for is_named, formal in zip(named, formals, strict=False):
            if not is_named and formal.option == _REQUIRED:
                yield f"its {noun} '{formal.name}' is required at opset {operator[2]}, but left out"


def _attribute_faults(operator: _Operator, attributes: tuple[_Attribute, ...]) -> Iterator[str]:
    known, kernel = _attributes(*operator), find_kernel(*operator)
    choices = kernel.choices if kernel and kernel.is_built_in else {}
    for name, kind, text in attributes:
        if name not in known:
            if not name.startswith("__") and operator[1] not in _TAKES_ANY_ATTRIBUTE:
                yield f"it has no attribute '{name}' at opset {operator[2]}{_since(operator, name)}"
        elif kind not in (None, known[name].type.name.removeprefix("SPARSE_")):
            yield f"its attribute '{name}' must be {known[name].type.name}, not {kind}"
        elif text and text not in choices.get(name, [text]):
            yield f"its attribute '{name}' can't be '{text}'"
    for name in sorted(known.keys() - {name for name, *_ in attributes}):
        if known[name].required:
            yield f"its attribute '{name}' is required, but missing"


def _attributes(domain: str, op: str, opset: int) -> dict[str, Any]:
    schema = find_schema(domain, op, opset)
    return dict(schema.attributes) if schema else {}


def _since(operator: _Operator, attribute: str) -> str:
    domain, op, opset = operator
    later = range(max(opset, 0) + 1, newest_opset(domain) + 1)
    having = (each for each in later if attribute in _attributes(domain, op, each))
    return next((f", only from opset {each} on" for each in having), "")


def _kind_of(value: Any) -> str | None:
    if not isinstance(value, tuple):
        return _KINDS.get(type(value))
    kind = _kind_of(value[0]) if value else None
    return kind and f"{kind}S"
