"""The part of the inspector that shows a tensor's values."""

from onnxstep.errors import Error
from onnxstep.tensors import as_index
from onnxstep_app.web import parts
from onnxstep_app.web.elements import (
    Child,
    Element,
    button,
    does,
    el,
    icon_button,
    menu,
    menu_item,
    shows,
    widget,
)
from onnxstep_app.web.inspector import controls
from onnxstep_app.web.inspector.export import downloads
from onnxstep_app.web.inspector.figures import caption, figures, focus_reading
from onnxstep_app.web.inspector.framing import Json
from onnxstep_app.web.inspector.inspected import Inspected, inspected, shown
from onnxstep_app.web.inspector.options import options_of
from onnxstep_app.web.inspector.pinning import pinned
from onnxstep_app.web.inspector.showing import Showing
from onnxstep_app.web.page import Page, Selection


def tensor_parts(page: Page, selection: Selection, subject: Inspected) -> tuple[Child, Child]:
    """Return the tensor's figures, and its controls and pictures."""
    if subject.problem:
        return None, _no_value(page, selection, subject)
    result, asked = shown(page, selection, subject), options_of(page.view)
    showing = result.showing
    items = controls.item_sliders(result.opened.levels, showing.options if showing else asked)
    note = bool(result.note) and el("p.note", result.note)
    if showing is None:
        return items, [el(".tensor-tools", note, _edit_button())]
    return [items, figures(showing, subject.address)], [
        controls.view_tabs(showing),
        el(
            ".tensor-tools",
            controls.slice_box(showing, asked.slice),
            _tools(page, subject, showing),
        ),
        bool(showing.slice_error) and el("p.error-text", showing.slice_error, role="alert"),
        controls.axis_controls(showing),
        _pin_bar(page, subject),
        note,
        focus_reading(showing),
        widget("tensor-pictures"),
        controls.scale_switch(showing),
        subject.real and el("p.note", f"Real = {subject.real.formula}"),
    ]


@parts.feed("pictures")
def pictures(page: Page) -> Json | None:
    """They are large, so they travel apart from the panel, and only when they have changed."""
    try:
        subject = inspected(page)
        if subject.problem or page.selection is None:
            return None
        showing = shown(page, page.selection, subject).showing
    except Error:
        return None  # the panel says why
    if showing is None:
        return None
    asked, is_paired = options_of(page.view), len(showing.facets) > 1
    return {
        "view": showing.view,
        "pictures": showing.pictures,
        "captions": [caption(showing, facet) for facet in showing.facets if is_paired],
        "height": showing.height,
        "options": showing.options.changed()["inspect"],
        "is_scrolled": bool(asked.corner) and asked.shape == showing.frame.shape,
    }


def _edit_button(text: str = "Edit") -> Element:
    return button(text, **shows(dialog="edit"))


def _tools(page: Page, subject: Inspected, showing: Showing) -> list[Child]:
    pin = pinned(page)
    is_pinned = pin is not None and pin.is_of(page, subject.address)
    label = "Unpin" if is_pinned else "Pin, to set beside another tensor"
    action = does("unpin" if is_pinned else "pin")
    return [
        _edit_button(),
        _save_menu(showing),
        icon_button("pin", label, aria_pressed=is_pinned, **action),
    ]


def _save_menu(showing: Showing) -> Element:
    x, part = showing.facets[0].tensor, showing.frame.text()
    is_narrower = x[as_index(showing.frame.sliced)].size < x.size
    return menu(
        "Save",
        menu_item("Tensor as .npy", **downloads("npy", whole=True)),
        menu_item("Tensor as CSV", **downloads("csv", whole=True)),
        is_narrower and menu_item("Slice as .npy", part, **downloads("npy", whole=False)),
        is_narrower and menu_item("Slice as CSV", part, **downloads("csv", whole=False)),
        menu_item("Copy as NumPy code", is_narrower and part, data_copy="tensor_code"),
    )


def _pin_bar(page: Page, subject: Inspected) -> Child:
    if (pin := pinned(page)) is None:
        return None
    if pin.is_of(page, subject.address):
        text = [el("span", "Pinned. Select another tensor to see both.")]
    else:
        text = [
            el("span", "Pinned"),
            el("span.clipped.name", el("bdi", pin.address), title=pin.address),
        ]
    return el(".pin-bar", text, icon_button("close", "Unpin", **does("unpin")))


def _no_value(page: Page, selection: Selection, subject: Inspected) -> Element:
    """A node that can't run has its own offer, beside its error."""
    producer = selection.graph.producers.get(subject.name)
    reason = page.session.stop.reason
    if producer is not None and reason == "end":  # in a branch that wasn't taken
        return el(".no-value", el("p.note", subject.problem))
    can_run = producer is not None and reason != "error"
    run = producer and does("run_through", node=selection.prefix + producer.name)
    return el(
        ".no-value",
        el("p.note", subject.problem),
        button("Run through its node", **run) if run and can_run else _edit_button("Give a value"),
    )
