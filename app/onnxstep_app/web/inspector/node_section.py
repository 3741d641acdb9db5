"""The part of the inspector that describes a node."""

import re
from typing import Any

from dash import html
from dash.development.base_component import Component

from onnxstep.execution import Address, NodeError
from onnxstep.model import Node, inferred_types, source_lines
from onnxstep.profile import flops
from onnxstep.wording import amount_text, clipped, seconds_text
from onnxstep_app.web.components import Icon, Name
from onnxstep_app.web.controls import (
    Children,
    aria,
    button,
    data,
    definitions,
    heading,
    selects,
    shows,
)
from onnxstep_app.web.inspector import operators
from onnxstep_app.web.inspector.inspected import actual_type
from onnxstep_app.web.inspector.text import short_type
from onnxstep_app.web.messages import in_page_words
from onnxstep_app.web.names import name_labels
from onnxstep_app.web.page import Page, Selection

MOST_PORTS = 200
MOST_FRAMES = 4
LONGEST_ROLE = 14  # letters


def node_address(page: Page, selection: Selection, node: Node) -> str:
    if selection.call is not None:
        return str(Address(selection.call, node))
    return page.view.get("node") or selection.prefix + node.name


def chips(page: Page, selection: Selection, node: Node, address: str) -> list[html.Span]:
    opset = f"{node.domain} {node.opset}" if node.domain else f"opset {node.opset}"
    tick = selection.tick
    if _has_failed(page, address):
        state = "failed"
    elif tick is None:
        state = "constant" if node.is_constant else "not run yet"
    else:
        state = seconds_text(selection.cursor.run.history.record(tick).seconds)
    shown = [
        html.Span(opset, className="chip"),
        html.Span(state, className="chip", **data(chip="time")),
    ]
    read, made = ([actual_type(selection, n) for n in ns] for ns in (node.inputs, node.outputs))
    if tick is not None and (count := flops(node, read, made)):
        hint = f"{count:,} operations, where a multiply-add is two"
        shown.append(
            html.Span(
                amount_text(count, "FLOP"), className="chip", title=hint, **data(chip="flops")
            )
        )
    return shown


def _has_failed(page: Page, address: str) -> bool:
    return isinstance(page.session.stop.error, NodeError) and page.session.stop.address == address


def failure(page: Page, selection: Selection, node: Node, address: str) -> Children:
    """Say why the node failed, or why it will, and offer the way past it."""
    has_failed = _has_failed(page, address)
    if not has_failed and not (node.fault and selection.tick is None):
        return None
    offers = [
        button(
            "Supply the output" if len(node.outputs) == 1 else f"Supply {clipped(name, 30)}",
            **shows(node=address, tensor=name, card=False, dialog="edit"),
        )
        for name in node.outputs
        if name
    ]
    message = str(page.session.stop.error) if has_failed else f"This node can't run: {node.fault}."
    return html.Div([html.P(in_page_words(message)), *offers], className="failure", role="alert")


def ports(page: Page, selection: Selection, node: Node, address: str, chosen: str) -> Component:
    inputs, outputs = operators.formal_names(page.model, node)
    captured = [name for name in node.reads if name not in node.inputs]
    roles = [(f"in {role}", name) for role, name in zip(inputs, node.inputs, strict=True)]
    del roles[MOST_PORTS:]
    roles += [(f"out {role}", name) for role, name in zip(outputs, node.outputs, strict=True)]
    roles += [("reads", name) for name in captured]  # last, since an If may read every weight
    roles = [(role, name) for role, name in roles[: 2 * MOST_PORTS] if name]
    labels = name_labels([name for _, name in roles])
    rows = [
        port(
            page,
            selection,
            role,
            name,
            label,
            **aria(pressed=name == chosen),
            **selects(address, name),
        )
        for (role, name), label in zip(roles, labels, strict=True)
    ]
    letters = min(LONGEST_ROLE, max((len(role) for role, _ in roles), default=0))
    return html.Div(rows, className="ports", style={"--role-width": f"{letters * 6 + 8}px"})


def port(
    page: Page, selection: Selection, role: str, name: str, label: Name, **attributes: Any
) -> Component:
    actual = actual_type(selection, name)
    # Inference takes a while, so its result is used only once the graph has asked for it.
    inferred = page.model.derived.get(inferred_types, {}).get(selection.graph, {})
    kind = actual or inferred.get(name) or selection.graph.type_of(name)
    return html.Button(
        [
            html.Span(role, className="role clipped"),
            label,
            html.Span(short_type(kind), className="type" if actual else "type expected"),
        ],
        className="port",
        title=f"{role} {name}\n{kind}".strip() + ("" if actual else ", not made yet"),
        **attributes,
    )


def attributes(page: Page, node: Node) -> Children:
    rows = [
        html.Span(
            [
                html.Span(each.name, className="key"),
                html.Code(each.value),
                each.is_default and html.Small("default"),
            ],
            className="attribute",
            title=each.doc or None,
        )
        for each in operators.attributes(page.model, node)
    ]
    return bool(rows) and html.Div(rows, className="attributes")


def source(node: Node) -> Children:
    frames = [
        html.Li(
            [
                bool(frame.code) and html.Code(frame.code),
                html.Small(
                    f"{frame.file_name}:{frame.line}, in {frame.function}", title=frame.file
                ),
            ]
        )
        for frame in source_lines(node)[:MOST_FRAMES]
    ]
    return bool(frames) and html.Section(
        [heading("PyTorch source"), html.Ol(frames)], className="source"
    )


def documentation(page: Page, node: Node) -> Children:
    if (doc := operators.documentation(page.model, node)) is None:
        return None
    # It is long, so it is sent only while it is open.
    is_open = bool(page.view.get("documentation"))
    opener = html.Button(
        [Icon("down" if is_open else "right"), f"Documentation of {doc.title}"],
        className="link",
        **aria(expanded=is_open),
        **shows(documentation=not is_open),
    )
    if not is_open:
        return html.Div(opener, className="documentation")
    terms = definitions((name, _with_code(text)) for name, text in doc.terms)
    return html.Div([opener, html.P(_with_code(doc.text)), terms], className="documentation")


def _with_code(text: str) -> list[Children]:
    """ONNX's documentation is Markdown, of which only code spans matter much."""
    pieces = re.split(r"`([^`\n]+)`", text)
    return [html.Code(piece) if place % 2 else piece for place, piece in enumerate(pieces)]
