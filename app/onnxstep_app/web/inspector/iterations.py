"""Sliders that choose which iteration of each loop around the selection is meant."""

from dash import html
from dash.development.base_component import Component

from onnxstep.errors import Error
from onnxstep.execution import Location, locate_node, locate_tensor
from onnxstep.model import body_prefix, parts_of
from onnxstep_app.web.inspector.controls import slider
from onnxstep_app.web.inspector.options import VALUE
from onnxstep_app.web.page import Page, Selection


def iteration_sliders(page: Page, selection: Selection, address: str) -> Component | None:
    """`address` is the selected node's, or else the selected tensor's."""
    if not selection.prefix and not page.cursor.floor:
        return None
    try:
        location = (locate_node if selection.node else locate_tensor)(page.model, address)
    except Error:
        return None  # ONNX's own definition of an operator is nowhere in the model
    cursor = page.cursor.main
    is_split = "with_past" in parts_of(page.model)  # then a call's number also picks the file
    sliders: list[Component] = []
    for depth, hop in enumerate(location.hops):
        way = (*location.hops[:depth], hop._replace(iteration=None))
        latest = cursor.run.follow(way, cursor.position)
        if latest is None or latest.iteration is None or (latest.is_model and is_split):
            continue
        at = latest.iteration if hop.iteration is None else min(hop.iteration, latest.iteration)
        chosen = _with_iteration(location, depth)
        choice = (
            {"node": chosen, "tensor": selection.tensor} if selection.node else {"tensor": chosen}
        )
        label = hop.node.name if sliders else ""
        sliders.append(
            slider(
                "call" if latest.is_model else "iteration",
                at,
                range(latest.iteration + 1),
                choice,
                label,
            )
        )
    return html.Div(sliders, className="sliders")


def _with_iteration(location: Location, depth: int) -> str:
    """Inner loops get no number: another outer iteration may have run them fewer times."""
    hop = location.hops[depth]
    before, _, after = body_prefix(hop.node, hop.name, 0).rpartition("[0]")
    numbered = f"{before}[{VALUE}]{after}"
    outer = Location(location.hops[:depth], hop.graph, numbered)
    inner = tuple(each._replace(iteration=None) for each in location.hops[depth + 1 :])
    return f"{outer}{location._replace(hops=inner)}"
