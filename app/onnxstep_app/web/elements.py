"""The markup of panels, as plain data. Text in it is only ever text.

One Dash component draws a whole panel from this. A Dash component for each element would cost
more than a step's whole round trip.
"""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeAlias

Element: TypeAlias = dict[str, Any]
Child: TypeAlias = "Element | str | int | bool | Iterable[Child] | None"


def el(selector: str, /, *children: Child, **attributes: Any) -> Element:
    """Return an element such as `el("span.muted", "text", title="a hint", data_step=3)`.

    Attributes have React's names, with `_` for `-`. None and False children are left out.
    """
    tag, names = _parse(selector)
    more = attributes.pop("classes", "")
    props = {name.replace("_", "-"): v for name, v in attributes.items() if v is not None}
    if names or more:
        props["className"] = f"{names} {more}" if names and more else names or more
    return {"tag": tag, "props": props, "children": _flatten(children, [])}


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


@lru_cache(maxsize=1024)
def _parse(selector: str) -> tuple[str, str]:
    tag, *classes = selector.split(".")
    return tag or "div", " ".join(classes)


def _flatten(children: Iterable[Child], flat: list[Child]) -> list[Child]:
    for child in children:
        if isinstance(child, (dict, str)):
            flat.append(child)
        elif child is None or isinstance(child, bool):
            flat.append(None)  # keeps its siblings' places, so that React keeps their state
        elif isinstance(child, int):
            flat.append(str(child))
        else:
            _flatten(child, flat)
    return flat
