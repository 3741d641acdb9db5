"""The Edit dialog, and the inspector's other commands."""

import numpy as np

from onnxstep.debug import Expression
from onnxstep.errors import Error
from onnxstep.tensors import describe, index_text, parse_slice, select
from onnxstep_app.web import parts
from onnxstep_app.web.elements import Element, button, does, el, field, form, selects, shows
from onnxstep_app.web.inspector import pinning
from onnxstep_app.web.inspector.inspected import inspected
from onnxstep_app.web.inspector.options import options_of
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import path_field, typed_path

_EXAMPLES = 'such as 0, x * 2, nan_to_num(x), clip(x, -1, 1) or t["other"]; x is the old value'


@parts.dialog("edit", "Edit a tensor")
def edit_dialog(page: Page) -> Element:
    subject, options = inspected(page), options_of(page.view)
    is_tensor = isinstance(subject.value, np.ndarray)
    fits = is_tensor and options.shape == subject.value.shape
    index = index_text(options.focus) if fits and options.focus else ""
    part = el("input.mono", name="index", value=index, placeholder="the whole tensor")
    hint = 'such as zeros((1, 8)), [1, 2, 3] or t["input"]' if subject.problem else _EXAMPLES
    kind = "has no value yet" if subject.problem else describe(subject.value)
    node = page.view.get("node")
    return form(
        does("edit_tensor", tensor=subject.address),
        el("p.edited-tensor", el("code", subject.address), el("span", kind)),
        is_tensor and field("Part", part, "an element or a slice, such as [0, :4]"),
        field("New value", el("input.mono", name="expression", data_focus=True), hint),
        field(
            "Or a file",
            path_field("path", "File of the new value"),
            ".npy, .npz, .pb, .csv or another tensor file",
        ),
        el("p.muted", "What follows runs again. The model's file is never changed."),
        el(
            ".buttons",
            button("Apply", type="submit", classes="primary"),
            button("Cancel", **shows(dialog=None)),
        ),
        data_check="check_edit",
        **(selects(node, subject.name) if node else selects(None, subject.address)),
    )


@parts.query("check_edit")
def check_edit(page: Page, tensor: str, expression: str, path: str, index: str = "") -> None:
    """Refuse, as it is typed, what is sure to fail."""
    if expression.strip():
        Expression(expression)
    if isinstance(value := inspected(page).value, np.ndarray):
        select(parse_slice(index), value.shape)


@parts.command("edit_tensor")
def edit_tensor(page: Page, tensor: str, expression: str, path: str, index: str = "") -> None:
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
