"""The page's fixed frame, whose slots the panels fill."""

from typing import Any

from dash import html
from dash.development.base_component import Component

SIDE_SLOTS = ("breakpoints", "watches", "edits", "stack")


class Slot(Component):
    """Draws the panel of its name. Its other half is in assets/js/shell/slot.js."""

    _namespace = "onnxstep"
    _type = "Slot"

    def __init__(self, name: str) -> None:
        self._prop_names = self.available_properties = ["id"]
        self._valid_wildcard_attributes = self.available_wildcard_properties = []
        super().__init__(id=f"slot-{name}")  # type: ignore[no-untyped-call]


def frame() -> Any:
    # The scripts own whatever is inside #search, #outline and #graph.
    sidebar = [
        html.Div(id="search"),
        html.Div(id="outline"),
        html.Div(list(map(Slot, SIDE_SLOTS)), id="debugging"),
    ]
    toolbar = [Slot("model"), Slot("moves"), Slot("tools")]
    drawer = html.Section([Slot("tabs"), Slot("tab")], id="drawer")
    return html.Div(
        [
            html.Header(toolbar, id="toolbar", className="toolbar"),
            html.Aside(sidebar, id="sidebar"),
            html.Main([Slot("banner"), html.Div(id="graph"), drawer], id="centre"),
            html.Aside(Slot("inspector"), id="inspector"),
            html.Footer(Slot("statusbar"), id="statusbar"),
            Slot("dialog"),
            html.Div(id="notices", role="log"),
        ],
        id="app",
    )
