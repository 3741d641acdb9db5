"""What the installed onnx package says about each operator."""

from functools import cache
from typing import Any

from onnx import defs, helper

from onnxstep.model.graph import Node


def schema_of(node: Node) -> defs.OpSchema | None:
    """Return the schema in force at a node's opset. Operators outside the standard have none."""
    return find_schema(node.domain, node.op, node.opset)


@cache
def find_schema(domain: str, op: str, opset: int) -> defs.OpSchema | None:
    try:
        return defs.get_schema(op, opset, domain)
    except (defs.SchemaError, TypeError):  # TypeError: a name or number that C++ can't hold
        return None


def attribute_defaults(node: Node) -> dict[str, Any]:
    """Return the schema's default attribute values, in the form of `Node.attributes`."""
    return _defaults(node.domain, node.op, node.opset)


@cache
def _defaults(domain: str, op: str, opset: int) -> dict[str, Any]:
    schema = find_schema(domain, op, opset)
    return {
        name: _plain(helper.get_attribute_value(attribute.default_value))
        for name, attribute in (schema.attributes.items() if schema else ())
        if attribute.default_value.name
    }


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return value.decode() if isinstance(value, bytes) else value
