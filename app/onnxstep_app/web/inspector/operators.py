"""What the model and ONNX say about a node: its attributes and documentation."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import defs

from onnxstep.errors import Error
from onnxstep.model import AttributeRef, Graph, Model, Node, Weight, attribute_defaults, schema_of
from onnxstep.ops import find_kernel
from onnxstep.tensors import describe, dtype_name, from_onnx, shape_text
from onnxstep.wording import clipped, counted
from onnxstep_app.web.inspector.text import element

MOST_ITEMS = 16  # of a list in an attribute
LONGEST_DOC = 20_000
_TYPE_ATTRIBUTES = {"to", "dtype", "output_dtype", "stash_type", "softmax_precision"}


class Attribute(NamedTuple):
    name: str
    value: str
    is_default: bool
    doc: str


class Documentation(NamedTuple):
    title: str
    text: str
    terms: list[tuple[str, str]]  # the inputs, outputs and attributes, each with its meaning


def formal_names(model: Model, node: Node) -> tuple[list[str], list[str]]:
    """Return what the operator calls each of a node's inputs and outputs."""
    if function := model.function_of(node):
        body = function.body
        return _padded(body.inputs, len(node.inputs)), _padded(body.outputs, len(node.outputs))
    schema = schema_of(node)
    if schema is None and (kernel := find_kernel(node.domain, node.op, node.opset)):
        names = [each.name for each in kernel.positional if each.kind != each.VAR_POSITIONAL]
        return _padded(names, len(node.inputs)), _padded([], len(node.outputs))
    return (
        _of_parameters(schema.inputs if schema else [], len(node.inputs)),
        _of_parameters(schema.outputs if schema else [], len(node.outputs)),
    )


def _of_parameters(parameters: Sequence[defs.OpSchema.FormalParameter], count: int) -> list[str]:
    names = [parameter.name for parameter in parameters]
    if parameters and parameters[-1].option == defs.OpSchema.FormalParameterOption.Variadic:
        last = names.pop()
        names += [f"{last}[{place}]" for place in range(count - len(names))]
    return _padded(names, count)


def _padded(names: Sequence[str], count: int) -> list[str]:
    return [names[place] if place < len(names) else str(place) for place in range(count)]


def attributes(model: Model, node: Node) -> list[Attribute]:
    """Return the attributes that a node sets, then those that it leaves at their defaults."""
    function, schema = model.function_of(node), schema_of(node)
    defaults = function.defaults if function else attribute_defaults(node)
    docs = schema.attributes if schema and not function else {}
    unset = {name: value for name, value in defaults.items() if name not in node.attributes}
    rows = []
    for name, value in {**node.attributes, **unset}.items():
        text = _attribute_text(node, name, value)
        is_plain = isinstance(value, int | float | str | tuple)
        is_default = name in unset or (is_plain and value == defaults.get(name))
        rows.append(
            Attribute(name, text, is_default, docs[name].description if name in docs else "")
        )
    return sorted(rows, key=lambda row: row.is_default)


def _attribute_text(node: Node, name: str, value: Any) -> str:
    if name in _TYPE_ATTRIBUTES and isinstance(value, int) and value > 0 and schema_of(node):
        try:
            return f"{dtype_name(from_onnx(value))} ({value})"
        except Error:
            return str(value)
    return clipped(_value_text(value))


def _value_text(value: Any) -> str:
    match value:
        case tuple():
            more = [f"… {len(value):,} in all"] if len(value) > MOST_ITEMS else []
            return f"[{', '.join([*map(_value_text, value[:MOST_ITEMS]), *more])}]"
        case int():
            return element(np.array(value), ())
        case float():
            return element(np.array(value, np.float32), ())
        case Weight():
            return _weight_text(value)
        case Graph():
            return f"graph of {counted(len(value.nodes), 'node')}"
        case AttributeRef():
            return f"the caller's {value.name}"
    return str(value)


def _weight_text(weight: Weight) -> str:
    if weight.size > MOST_ITEMS:
        return f"{dtype_name(weight.dtype)} {shape_text(weight.shape)}"
    try:
        x = weight.load()
    except Error as error:
        return str(error)
    return f"{describe(x)}: {', '.join(element(x, index) for index in np.ndindex(x.shape))}"


def documentation(model: Model, node: Node) -> Documentation | None:
    """Return the text of the operator's version that is in force at the node's opset."""
    if function := model.function_of(node):
        text = function.body.doc or "This operator is a function that the model defines."
        return Documentation(node.op, clipped(text, LONGEST_DOC), [])
    if (schema := schema_of(node)) is None:
        return None
    terms: list[Any] = [*schema.inputs, *schema.outputs, *schema.attributes.values()]
    return Documentation(
        f"{node.op}, version {schema.since_version}",
        _reflowed(schema.doc or ""),
        [(term.name, " ".join(term.description.split())) for term in terms],
    )


def _reflowed(text: str) -> str:
    """Join the lines of prose, which were wrapped for a wider page. Lists and code keep theirs."""
    pieces = textwrap.dedent(text).strip().split("```")
    pieces[::2] = [re.sub(r"(?<=\S) *\n ?(?=[A-Za-z(`])", " ", prose) for prose in pieces[::2]]
    return re.sub(r"\n{3,}", "\n\n", "".join(pieces))
