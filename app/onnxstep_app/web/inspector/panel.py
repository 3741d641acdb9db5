"""Puts the inspector together."""

from onnxstep.errors import Error
from onnxstep.model import Node
from onnxstep_app.web import parts
from onnxstep_app.web.elements import Child, Element, el, icon_button, shows
from onnxstep_app.web.inspector import hooks, node_section
from onnxstep_app.web.inspector.inspected import address_of, chosen_name, inspected
from onnxstep_app.web.inspector.iterations import iteration_sliders
from onnxstep_app.web.inspector.model_section import model_section
from onnxstep_app.web.inspector.neighbours import neighbours
from onnxstep_app.web.inspector.tensor_section import tensor_parts
from onnxstep_app.web.page import Page, Selection


@parts.panel("inspector")
def inspector(page: Page) -> Element:
    if (selection := page.selection) is None:
        return el(".inspector", model_section(page), key="model")
    name, node = chosen_name(selection), selection.node
    figures, values = _tensor(page, selection) if name else (None, None)
    about = _node(page, selection, node, name) if node else _lone_tensor(page, selection, name)
    summaries = [made for summary in hooks.SUMMARIES if (made := summary(page, selection, name))]
    return el(
        ".inspector",
        el(".about", about, figures, bool(summaries) and el(".summaries", summaries)),
        el(".tensor", values),
        el(
            ".background",
            [section(page, selection, name) for section in hooks.SECTIONS],
            node_section.source(node) if node else None,
            node_section.documentation(page, node) if node else None,
        ),
        classes="enlarged" if page.view.get("enlarged") else "",
    )


def _tensor(page: Page, selection: Selection) -> tuple[Child, Child]:
    try:
        return tensor_parts(page, selection, inspected(page))
    except Error as error:
        return None, el("p.error-text", str(error))


def _node(page: Page, selection: Selection, node: Node, name: str) -> list[Child]:
    address = node_section.node_address(page, selection, node)
    return [
        _title(page, node.op, node_section.chips(page, selection, node, address), address),
        iteration_sliders(page, selection, address),
        node_section.failure(page, selection, node, address),
        node_section.ports(page, selection, node, address, name),
        neighbours(selection, name),
        node_section.attributes(page, node),
    ]


def _lone_tensor(page: Page, selection: Selection, name: str) -> list[Child]:
    """An input or a weight, which no node makes."""
    address = address_of(selection, name)
    kind = "Input" if name in selection.graph.required_inputs else "Weight"
    return [
        _title(page, kind, None, address),
        iteration_sliders(page, selection, address),
        el(".ports", node_section.port(page, selection, "", name, True, {})),
        neighbours(selection, name),
    ]


def _title(page: Page, title: str, chips: Child, address: str) -> Element:
    if page.view.get("enlarged"):
        resize = icon_button("shrink", "Back to the graph (e)", **shows(enlarged=False))
    else:
        resize = icon_button("enlarge", "Enlarge to the full window (e)", **shows(enlarged=True))
    return el("header", el(".title", el("h2", title), chips, resize), el("p.address", address))
