"""The Edit dialog, and the inspector's other commands."""

from typing import Any

import numpy as np
from dash import Input, Output, State, callback, dcc, html

from onnxstep.debug import Expression
from onnxstep.errors import Error
from onnxstep.tensors import describe, index_text, parse_slice, select
from onnxstep_app.web import parts
from onnxstep_app.web.commands import run_command
from onnxstep_app.web.controls import busy, button, form, muted, path_field, shows, text_field
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.inspector import pinning
from onnxstep_app.web.inspector.inspected import inspected
from onnxstep_app.web.inspector.options import options_of
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import typed_path

_EXAMPLES = 'such as 0, x * 2, nan_to_num(x), clip(x, -1, 1) or t["other"]; x is the old value'


@dialog("edit", "Edit a tensor")
def edit_dialog(page: Page) -> html.Form:
    subject, options = inspected(page), options_of(page.view)
    shape = subject.value.shape if isinstance(subject.value, np.ndarray) else None
    part = text_field(
        "edit-part",
        "Part",
        index_text(options.focus) if options.shape == shape and options.focus else "",
        placeholder="the whole tensor",
        is_code=True,
        hint="an element or a slice, such as [0, :4]",
    )
    hint = 'such as zeros((1, 8)), [1, 2, 3] or t["input"]' if subject.problem else _EXAMPLES
    kind = "has no value yet" if subject.problem else describe(subject.value)
    node = page.view.get("node")
    selection = {"node": node, "tensor": subject.name if node else subject.address, "card": False}
    fields = [
        dcc.Store("edited", data={"tensor": subject.address, "shape": shape, "view": selection}),
        html.P([html.Code(subject.address), html.Span(kind)], className="edited-tensor"),
        html.Div(part, hidden=shape is None),
        text_field("edit-value", "New value", is_code=True, hint=hint, takes_focus=True),
        path_field(
            "edit-path",
            "Or a file",
            hint=".npy, .npz, .pb, .csv or another tensor file",
            takes=["tensors"],
        ),
        muted("What follows runs again. The model's file is never changed."),
    ]
    return form("edit", fields, "Apply", button("Cancel", **shows(dialog=None)))


@callback(
    Output("edit-error", "children", allow_duplicate=True),
    Input("edit-value", "value"),
    Input("edit-part", "value"),
    State("edited", "data"),
    prevent_initial_call=True,
)
def check_as_typed(expression: str, index: str, edited: dict[str, Any]) -> str | None:
    """Refuse what is sure to fail."""
    try:
        if expression.strip():
            Expression(expression)
        if edited["shape"] is not None:
            select(parse_slice(index), tuple(edited["shape"]))
    except Error as error:
        return str(error)
    return None


@callback(
    Output("edit-error", "children"),
    Input("edit-submit", "n_clicks"),
    State("edit-value", "value"),
    State("edit-path", "value"),
    State("edit-part", "value"),
    State("edited", "data"),
    running=busy("edit"),
    prevent_initial_call=True,
)
def submit_edit(_: int, expression: str, path: str, index: str, edited: dict[str, Any]) -> str:
    return run_command(_edit, edited["tensor"], expression, path, index, then=edited["view"])


def _edit(page: Page, tensor: str, expression: str, path: str, index: str) -> None:
    if bool(expression.strip()) == bool(path.strip()):
        raise Error("Give either a new value or a file.")
    value = expression if expression.strip() else typed_path(path)
    page.session.edit(tensor, value, index.strip() or None)


@parts.command("run_through")
def run_through(page: Page, node: str) -> None:
    stop = page.session.run_to(node)
    if stop.before and stop.breakpoint is None and stop.reason not in ("error", "paused"):
        page.session.step()


@parts.command("pin")
def pin(page: Page) -> None:
    subject = inspected(page)
    pinning.pin(page, subject.address, subject.value, subject.real.values if subject.real else None)


@parts.action("unpin")
def unpin(page: Page) -> None:
    pinning.unpin(page)
