"""Links from the inspected tensor to the node that makes it, and to those that read it."""

from onnxstep.model import Graph, Node
from onnxstep_app.web.elements import Child, Element, el, selects
from onnxstep_app.web.page import Selection

MOST_READERS = 100


def neighbours(selection: Selection, name: str) -> Child:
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
    return bool(makers or readers) and el(
        ".neighbours",
        bool(makers) and el("span", "From", makers, data_links="producer"),
        bool(readers) and el("span", "To", readers, data_links="consumers"),
    )


def _graphs_out_to_holder(selection: Selection, name: str) -> list[tuple[str, Graph]]:
    """Return the selected graph and those around it, as far as the one that defines a name."""
    if selection.call is None:
        return [(selection.prefix, selection.graph)]
    holder = selection.cursor.run.holder(selection.call, name) or selection.call
    calls = (call for call in selection.call.outwards() if call.depth >= holder.depth)
    return [(call.prefix(), call.graph) for call in calls]


def _link(prefix: str, node: Node, name: str) -> Element:
    address = prefix + node.name
    return el("button.link", node.op, type="button", title=address, **selects(address, name))
