"""Puts the inspector together."""

from dash import html
from dash.development.base_component import Component

from onnxstep.errors import Error
from onnxstep.model import Node
from onnxstep_app.web import parts
from onnxstep_app.web.controls import Children, aria, icon_button, shows
from onnxstep_app.web.inspector import hooks, node_section
from onnxstep_app.web.inspector.inspected import address_of, chosen_name, inspected
from onnxstep_app.web.inspector.iterations import iteration_sliders
from onnxstep_app.web.inspector.model_section import model_section
from onnxstep_app.web.inspector.neighbours import neighbours
from onnxstep_app.web.inspector.tensor_section import tensor_parts
from onnxstep_app.web.names import name_label
from onnxstep_app.web.page import Page, Selection


@parts.live("inspector")
def inspector(page: Page) -> Component:
    if (selection := page.selection) is None:
        return html.Div(model_section(page), className="inspector", key="model")
    name, node = chosen_name(selection), selection.node
    figures, values = _tensor(page, selection) if name else (None, None)
    about = _node(page, selection, node, name) if node else _lone_tensor(page, selection, name)
    summaries = [made for summary in hooks.SUMMARIES if (made := summary(page, selection, name))]
    about += [figures, bool(summaries) and html.Div(summaries, className="summaries")]
    background = [
        *(section(page, selection, name) for section in hooks.SECTIONS),
        node_section.source(node) if node else None,
        node_section.documentation(page, node) if node else None,
    ]
    areas = {"about": about, "tensor": values, "background": background}
    return html.Div(
        [html.Div(content, className=area) for area, content in areas.items()],
        className="inspector enlarged" if page.view.get("enlarged") else "inspector",
    )


def _tensor(page: Page, selection: Selection) -> tuple[Children, Children]:
    try:
        return tensor_parts(page, selection, inspected(page))
    except Error as error:
        return None, html.P(str(error), className="error-text")


def _node(page: Page, selection: Selection, node: Node, name: str) -> list[Children]:
    address = node_section.node_address(page, selection, node)
    return [
        _title(page, node.op, node_section.chips(page, selection, node, address), address),
        iteration_sliders(page, selection, address),
        node_section.failure(page, selection, node, address),
        node_section.ports(page, selection, node, address, name),
        neighbours(selection, name),
        node_section.attributes(page, node),
    ]


def _lone_tensor(page: Page, selection: Selection, name: str) -> list[Children]:
    """An input or a weight, which no node makes."""
    address = address_of(selection, name)
    kind = "Input" if name in selection.graph.required_inputs else "Weight"
    port = node_section.port(page, selection, "", name, name_label(name), **aria(pressed=True))
    return [
        _title(page, kind, [], address),
        iteration_sliders(page, selection, address),
        html.Div(port, className="ports"),
        neighbours(selection, name),
    ]


def _title(page: Page, title: str, chips: list[html.Span], address: str) -> Component:
    if page.view.get("enlarged"):
        resize = icon_button("shrink", "Back to the graph (e)", **shows(enlarged=False))
    else:
        resize = icon_button("enlarge", "Enlarge to the full window (e)", **shows(enlarged=True))
    return html.Header(
        [
            html.Div([html.H2(title), *chips, resize], className="title"),
            html.P(address, className="address"),
        ]
    )
