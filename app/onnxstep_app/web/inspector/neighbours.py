"""Links from the inspected tensor to the node that makes it, and to those that read it."""

from dash import html
from dash.development.base_component import Component

from onnxstep.model import Graph, Node
from onnxstep_app.web.controls import Children, data, selects
from onnxstep_app.web.page import Selection

MOST_READERS = 100


def neighbours(selection: Selection, name: str) -> Children:
    """The selected node is left out. A link keeps the tensor selected, and the iteration."""
    graphs = _graphs_out_to_holder(selection, name)
    prefix, holder = graphs[-1]
    maker = holder.producers.get(name)
    makers = [_link(prefix, maker, name)] if maker and maker is not selection.node else []
    readers = [
        _link(prefix, node, name)
        for prefix, graph in graphs
        for node in graph.consumers.get(name, ())[:MOST_READERS]
        if node is not selection.node
    ]
    return bool(makers or readers) and html.Div(
        [
            bool(makers) and html.Span(["From", *makers], **data(links="producer")),
            bool(readers) and html.Span(["To", *readers], **data(links="consumers")),
        ],
        className="neighbours",
    )


def _graphs_out_to_holder(selection: Selection, name: str) -> list[tuple[str, Graph]]:
    """Return the selected graph and those around it, as far as the one that defines a name."""
    if selection.call is None:
        return [(selection.prefix, selection.graph)]
    holder = selection.cursor.run.holder(selection.call, name) or selection.call
    calls = (call for call in selection.call.outwards() if call.depth >= holder.depth)
    return [(call.prefix(), call.graph) for call in calls]


def _link(prefix: str, node: Node, name: str) -> Component:
    address = prefix + node.name
    return html.Button(node.op, className="link", title=address, **selects(address, name))
