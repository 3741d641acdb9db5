"""The part of the inspector that shows a tensor's values."""

from dash import html
from dash.development.base_component import Component

from onnxstep.errors import Error
from onnxstep.tensors import as_index
from onnxstep_app.web import parts
from onnxstep_app.web.components import TensorPictures
from onnxstep_app.web.controls import (
    Children,
    aria,
    button,
    data,
    does,
    icon_button,
    menu,
    menu_item,
    shows,
)
from onnxstep_app.web.inspector import controls
from onnxstep_app.web.inspector.export import downloads
from onnxstep_app.web.inspector.figures import caption, figures, focus_reading
from onnxstep_app.web.inspector.framing import Json
from onnxstep_app.web.inspector.inspected import Inspected, inspected, shown
from onnxstep_app.web.inspector.options import options_of
from onnxstep_app.web.inspector.pinning import pinned
from onnxstep_app.web.inspector.showing import Showing
from onnxstep_app.web.names import name_label
from onnxstep_app.web.page import Page, Selection


def tensor_parts(page: Page, selection: Selection, subject: Inspected) -> tuple[Children, Children]:
    """Return the tensor's figures, and its controls and pictures."""
    if subject.problem:
        return None, _no_value(page, selection, subject)
    result, asked = shown(page, selection, subject), options_of(page.view)
    showing = result.showing
    items = controls.item_sliders(result.opened.levels, showing.options if showing else asked)
    note = bool(result.note) and html.P(result.note, className="note")
    if showing is None:
        return items, [html.Div([note, _edit_button()], className="tensor-tools")]
    return [items, figures(showing, subject.address)], [
        controls.view_tabs(showing),
        html.Div(
            [controls.slice_box(showing, asked.slice), *_tools(page, subject, showing)],
            className="tensor-tools",
        ),
        bool(showing.slice_error)
        and html.P(showing.slice_error, className="error-text", role="alert"),
        *controls.axis_controls(showing),
        _pin_bar(page, subject),
        note,
        focus_reading(showing),
        TensorPictures("pictures"),
        controls.scale_switch(showing),
        subject.real and html.P(f"Real = {subject.real.formula}", className="note"),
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


def _edit_button(text: str = "Edit") -> Component:
    return button(text, **shows(dialog="edit"))


def _tools(page: Page, subject: Inspected, showing: Showing) -> list[Children]:
    pin = pinned(page)
    is_pinned = pin is not None and pin.is_of(page, subject.address)
    label = "Unpin" if is_pinned else "Pin, to set beside another tensor"
    action = does("unpin" if is_pinned else "pin")
    return [
        _edit_button(),
        _save_menu(showing),
        icon_button("pin", label, **aria(pressed=is_pinned), **action),
    ]


def _save_menu(showing: Showing) -> Component:
    x, part = showing.facets[0].tensor, showing.frame.text()
    is_narrower = x[as_index(showing.frame.sliced)].size < x.size
    items = [
        menu_item("Tensor as .npy", **downloads("npy", whole=True)),
        menu_item("Tensor as CSV", **downloads("csv", whole=True)),
        is_narrower and menu_item("Slice as .npy", part, **downloads("npy", whole=False)),
        is_narrower and menu_item("Slice as CSV", part, **downloads("csv", whole=False)),
        menu_item("Copy as NumPy code", part * is_narrower, **data(copy="tensor_code")),
    ]
    return menu("Save", items)


def _pin_bar(page: Page, subject: Inspected) -> Children:
    if (pin := pinned(page)) is None:
        return None
    if pin.is_of(page, subject.address):
        text: list[Component] = [html.Span("Pinned. Select another tensor to see both.")]
    else:
        text = [html.Span("Pinned"), name_label(pin.address)]
    return html.Div([*text, icon_button("close", "Unpin", **does("unpin"))], className="pin-bar")


def _no_value(page: Page, selection: Selection, subject: Inspected) -> Component:
    """A node that can't run has its own offer, beside its error."""
    producer = selection.graph.producers.get(subject.name)
    reason = page.session.stop.reason
    if producer is not None and reason == "end":  # in a branch that wasn't taken
        return html.Div(html.P(subject.problem, className="note"), className="no-value")
    can_run = producer is not None and reason != "error"
    run = producer and does("run_through", node=selection.prefix + producer.name)
    return html.Div(
        [
            html.P(subject.problem, className="note"),
            button("Run through its node", **run)
            if run and can_run
            else _edit_button("Give a value"),
        ],
        className="no-value",
    )
