"""The page's fixed frame, whose slots the panels fill."""

from typing import Any

from dash import dcc, html
from dash.development.base_component import Component

SIDE_SLOTS = ("breakpoints", "watches", "edits", "stack")


class _Own(Component):
    """A Dash component whose other half is in assets/js/shell/slot.js."""

    _namespace = "onnxstep"

    def __init__(self, name: str) -> None:
        self._prop_names = self.available_properties = ["id", "data"]
        self._valid_wildcard_attributes = self.available_wildcard_properties = []
        super().__init__(id=name)  # type: ignore[no-untyped-call]


class Slot(_Own):
    """Draws the panel of its name."""

    _type = "Slot"

    def __init__(self, name: str) -> None:
        super().__init__(f"slot-{name}")


class Mailbox(_Own):
    """Hands each reply to the script at once. A Store would need a second callback for that."""

    _type = "Mailbox"


def frame() -> Any:
    # The scripts own whatever is inside #search, #outline and #graph.
    sidebar = [
        html.Div(id="search"),
        html.Div(id="outline"),
        html.Div(list(map(Slot, SIDE_SLOTS)), id="debugging"),
    ]
    drawer = html.Section([Slot("tabs"), Slot("tab")], id="drawer")
    return html.Div(
        [
            html.Header(Slot("toolbar"), id="toolbar"),
            html.Aside(sidebar, id="sidebar"),
            html.Main([Slot("banner"), html.Div(id="graph"), drawer], id="centre"),
            html.Aside(Slot("inspector"), id="inspector"),
            html.Footer(Slot("statusbar"), id="statusbar"),
            Slot("dialog"),
            html.Div(id="notices", role="log"),
            dcc.Store(id="request"),
            Mailbox("reply"),
        ],
        id="app",
    )
