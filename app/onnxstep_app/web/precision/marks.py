"""Precision on the graph, and in the inspector."""

import math
from collections.abc import Iterator

from dash import html
from dash.development.base_component import Component

from onnxstep.execution import FLOATS, TYPES, Assignment, Policy, ignores_values
from onnxstep.model import Node, ValueType, inferred_types
from onnxstep.present import study as wording
from onnxstep.repairs import Range
from onnxstep.tensors import DType
from onnxstep.wording import percent
from onnxstep_app.web.components import LiveInput
from onnxstep_app.web.controls import (
    Children,
    aria,
    definitions,
    does,
    heading,
)
from onnxstep_app.web.graph.graph_cache import Sheet
from onnxstep_app.web.graph.overlays import Badge, ColourMode, badges, colour_mode
from onnxstep_app.web.inspector import hooks
from onnxstep_app.web.page import Page, Selection
from onnxstep_app.web.precision.studying import studied
from onnxstep_app.web.precision.switching import policy_of

# Narrowest first, so that a closed group shows the widest type inside it.
_NAMES = ("fp16", "bf16", "fp32", "fp64")
_ORDER = [TYPES[name] for name in _NAMES]

_PRECISION = ColourMode(
    "precision",
    lambda value: _NAMES[int(value)],
    "No node here works on floats.",
    classes=tuple((name, name) for name in _NAMES),
)
_HEADROOM = ColourMode(
    "headroom",
    wording.headroom,
    "Run a study in the Precision tab.",
    combine=min,
    scale=lambda headroom: -math.log10(min(max(headroom, 0.1), 1e5)),
)


def node_types(page: Page) -> dict[str, DType]:
    """Return the type of each node that works on floats, by address."""
    return page.workspace.cached("node types", None, lambda: dict(_node_types(page)))


def _node_types(page: Page) -> Iterator[tuple[str, DType]]:
    policy = policy_of(page)
    for types in Assignment(page.model, policy or Policy("fp32")).walk():
        for node in types.graph.steps:
            stored = _stored_types(types, node)
            floats = [dtype for dtype in stored if dtype is not None and dtype in FLOATS]
            if ignores_values(node):
                continue
            if policy and (floats or any(dtype is None for dtype in stored)):
                yield types.address(node), types.node_type(node)
            elif floats:
                yield types.address(node), floats[0]


def _stored_types(types: Assignment, node: Node) -> list[DType | None]:
    known = inferred_types(types.model).get(types.graph, {})
    return [known.get(name, ValueType()).dtype for name in (*node.outputs, *node.inputs) if name]


@colour_mode("precision", _PRECISION)
def precisions(page: Page, sheet: Sheet) -> dict[str, float]:
    return {address: _ORDER.index(dtype) for address, dtype in node_types(page).items()}


@colour_mode("headroom", _HEADROOM)
def headrooms(page: Page, sheet: Sheet) -> dict[str, float]:
    widest_last = sorted(_ranges(page).values(), key=lambda each: each.largest)
    return {each.node: each.headroom for each in widest_last if each.node}


@badges
def overflow_badges(page: Page) -> Iterator[Badge]:
    """They mark the study's findings only while its tab shows, or its run is being stepped."""
    result = studied(page)
    if result and (page.view.get("tab") == "precision" or policy_of(page) == result.found.policy):
        types = node_types(page) if policy_of(page) else {}
        for each in sorted(result.found.overflows, key=lambda each: bool(each.harmless)):
            if each.node in types and types[each.node].itemsize > 2:
                yield Badge(each.node, "kept", "note")
            else:
                yield Badge(each.node, each.made, "note" if each.harmless else "error")


@hooks.section
def precision_section(page: Page, selection: Selection, name: str) -> Component | None:
    policy, node = policy_of(page), selection.node
    address = selection.prefix + node.name if node else ""
    dtype = node_types(page).get(address) if policy else None
    found = _ranges(page).get(selection.prefix + name)
    if dtype is None and found is None:
        return None
    terms = [("Runs in", _override(policy, address, dtype))] if policy and dtype else []
    terms += _figures(found) if found else []
    return html.Section([heading("Precision"), definitions(terms)], className="node-precision")


def _ranges(page: Page) -> dict[str, Range]:
    result = studied(page)
    ranges = result.found.ranges if result else []
    return page.workspace.cached("ranges", result, lambda: {each.tensor: each for each in ranges})


def _override(policy: Policy, address: str, dtype: DType) -> Children:
    own = {each.target: each.precision for each in policy.overrides if each.kind == "node"}
    default = "No override" if address in own else f"{dtype.name}, by the policy"
    types = {"": default} | wording.TYPE_NAMES
    return LiveInput(
        "select",
        [html.Option(text, value=name) for name, text in types.items()],
        value=own.get(address, ""),
        key=address,
        **aria(label="This node's precision"),
        **does("override", kind="node", target=address),
    )


def _figures(found: Range) -> list[tuple[str, Children]]:
    shares = {"Overflows": found.overflowing, "Subnormal": found.subnormal, "Zeroed": found.flushed}
    figures = {f"Headroom in {found.dtype.name}": wording.headroom(found.headroom)}
    figures |= {title: percent(found.share(count)) for title, count in shares.items() if count}
    return [(title, html.Code(text)) for title, text in figures.items() if text]
