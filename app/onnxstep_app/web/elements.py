"""The markup of panels.

One Dash component draws a whole panel from this. A Dash component for each element would cost
more than a step's whole round trip.
"""

import json
from collections.abc import Iterable
from typing import Any

from onnxstep_app.markup import Child as Child, Element as Element, el as el


def widget(kind: str, /, classes: str = "", **data: Any) -> Element:
    """Return an element that a JavaScript widget draws; see `defineWidget`."""
    return {"widget": kind, "classes": classes, "data": data}


def does(action: str, /, **arguments: Any) -> dict[str, Any]:
    """Return the attributes that make a button, a form or a field send an action."""
    return {"data_action": action, "data_arguments": json.dumps(arguments)}


def shows(**view: Any) -> dict[str, Any]:
    """Return the attributes that make a click change the browser's view state."""
    return {"data_view": json.dumps(view)}


def selects(node: str | None, tensor: str | None = None) -> dict[str, Any]:
    """Return the attributes that make a click select a node, or a tensor, by its address."""
    return shows(node=node, tensor=tensor, card=False)


def icon(name: str) -> Element:
    """Return one of the symbols in assets/icons.svg."""
    return el("svg.icon", el("use", href=f"#icon-{name}"), aria_hidden="true")


def button(*children: Child, **attributes: Any) -> Element:
    return el("button.button", *children, **{"type": "button", **attributes})


def icon_button(name: str, label: str, **attributes: Any) -> Element:
    return el(
        "button.icon-button", icon(name), type="button", title=label, aria_label=label, **attributes
    )


def menu(label: Child, *items: Child, classes: str = "", **attributes: Any) -> Element:
    summary = el("summary.button", label, icon("down"), **attributes)
    return el("details.menu", summary, el(".menu-items", *items), classes=classes)


def menu_item(label: Child, hint: Child = None, **attributes: Any) -> Element:
    return el(
        "button.menu-item",
        el("span", label),
        hint and el("small", hint),
        type="button",
        **attributes,
    )


def field(label: str, control: Element, hint: Child = None) -> Element:
    return el("label.field", el("span", label), control, hint and el("small", hint))


def choice(options: Iterable[tuple[str, str]], **attributes: Any) -> Element:
    """Return a drop-down list of (value, label) pairs."""
    return el("select", [el("option", text, value=value) for value, text in options], **attributes)


def form(action: dict[str, Any], *children: Child, **attributes: Any) -> Element:
    """Return a form that sends its named fields with an action, and shows what is wrong."""
    return el("form", *children, el("p.form-error", role="alert"), **action, **attributes)


def heading(text: str, *extras: Child) -> Element:
    return el("h2.heading", el("span", text), *extras)


def empty_state(*children: Child) -> Element:
    return el(".empty-state", *children)
