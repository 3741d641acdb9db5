"""Dash's components in the page's styles: buttons, menus and form fields."""

import json
from collections.abc import Iterable
from typing import Any, TypeAlias

from dash import Output, dcc, html
from dash.development.base_component import Component

from onnxstep_app.web.components import FileChooser, Icon

# A component, a text, or a flat list of them. None and False show nothing.
Children: TypeAlias = Any
Id: TypeAlias = str | dict[str, Any]
Attributes: TypeAlias = dict[str, Any]


def does(action: str, /, **arguments: Any) -> Attributes:
    """Make a click or a change send an action through the quick exchange, as a key does.

    This is for what moves the run, and for `Live` panes. Anything else is a callback.
    """
    return {"data-action": action, "data-arguments": json.dumps(arguments)}


def shows(**view: Any) -> Attributes:
    """Make a click change this browser tab's view, such as its dialog."""
    return {"data-view": json.dumps(view)}


def selects(node: str | None, tensor: str | None = None) -> Attributes:
    """Make a click select a node, or a tensor, by its address."""
    return shows(node=node, tensor=tensor, card=False)


def aria(**states: Any) -> Attributes:
    return {f"aria-{name}": value for name, value in states.items()}


def data(**values: Any) -> Attributes:
    return {f"data-{name.replace('_', '-')}": value for name, value in values.items()}


def box(id: str, children: Children = None, **attributes: Any) -> html.Div:
    """Return a Div for a callback to fill. Counting its clicks would redraw it at each one."""
    return html.Div(children, id=id, disable_n_clicks=True, **attributes)


def button(children: Children, kind: str = "", **attributes: Any) -> html.Button:
    """`kind` is any of "primary" and "small"."""
    return html.Button(children, className=f"button {kind}", **{"type": "button", **attributes})


def icon_button(icon: str, label: str, kind: str = "", **attributes: Any) -> html.Button:
    look: Attributes = {"className": f"icon-button {kind}", "type": "button", "title": label}
    return html.Button(Icon(icon), **look, **aria(label=label), **attributes)


def link(children: Children, **attributes: Any) -> html.Button:
    return html.Button(children, className="link", type="button", **attributes)


def pressable(children: Children, kind: str = "", **attributes: Any) -> html.Span:
    """Return text that answers a click, and that the keyboard can reach and press."""
    return html.Span(children, className=kind, tabIndex=0, **data(presses=""), **attributes)


def menu(label: Children, items: Children, kind: str = "", **attributes: Any) -> html.Details:
    """The attributes are those of the button that opens it."""
    parts = label if isinstance(label, list) else [label]
    summary = html.Summary(
        [*parts, Icon("down")], className="button", disable_n_clicks=True, **attributes
    )
    return html.Details(
        [summary, html.Div(items, className="menu-items")], className=f"menu {kind}"
    )


def menu_item(label: Children, hint: str | None = None, **attributes: Any) -> html.Button:
    content = [html.Span(label), html.Small(hint) if hint else None]
    return html.Button(content, className="menu-item", type="button", **attributes)


def heading(text: str) -> html.H2:
    return html.H2(text, className="heading")


def muted(children: Children, kind: str = "", **attributes: Any) -> html.P:
    return html.P(children, className=f"muted {kind}", **attributes)


def note(text: str, kind: str = "") -> html.P:
    return html.P(text, className=f"note {kind}")


def definitions(terms: Iterable[tuple[str, Children]]) -> html.Dl:
    return html.Dl([part for term, text in terms for part in (html.Dt(term), html.Dd(text))])


def alert(text: str) -> html.P:
    return html.P(text, className="error-text", role="alert")


def count(text: str | int, kind: str = "", **attributes: Any) -> html.Span:
    return html.Span(text, className=f"count {kind}", **attributes)


def spinner() -> html.Span:
    return html.Span(className="spinner")


def progress(fraction: float | None, label: str = "Progress") -> html.Progress:
    value = None if fraction is None else f"{fraction:.2f}"
    return html.Progress(value=value, **aria(label=label))


def empty_state(children: Children, kind: str = "") -> html.Div:
    return html.Div(children, className=f"empty-state {kind}")


def buttons(children: Children) -> html.Div:
    return html.Div(children, className="buttons")


def form(name: str, children: list[Children], submit: str, *others: Children) -> html.Form:
    """Return a form with the button `NAME-submit`, which Enter presses, and `NAME-error`."""
    error = html.P(id=f"{name}-error", className="form-error", role="alert", disable_n_clicks=True)
    send = button(submit, "primary", id=f"{name}-submit", type="submit")
    return html.Form([*children, error, buttons([send, *others])])


def busy(name: str) -> list[tuple[Output, Any, Any]]:
    """Return the `running` of a form's callback, which keeps it from being sent twice."""
    return [(Output(f"{name}-submit", "aria-disabled"), True, False)]


def text_field(
    id: Id,
    label: str,
    value: object = "",
    *,
    placeholder: str = "",
    is_code: bool = False,
    **field: Any,
) -> html.Div:
    """The other keywords, of this and of the fields below, are those of `labelled`."""
    return labelled(id, label, _text_box(id, str(value), placeholder, is_code), **field)


def path_field(
    id: Id,
    label: str,
    value: object = "",
    *,
    placeholder: str = "",
    takes: Iterable[str] = (),
    **field: Any,
) -> html.Div:
    """Return a field for a path on the server, which also takes chosen or dropped files.

    `takes` names the kinds of file (drops/fields.py) that it gets from anywhere on its dialog.
    """
    parts = [_text_box(id, str(value or ""), placeholder, True), FileChooser(label, id)]
    marks = data(takes=" ".join(takes))
    return labelled(id, label, html.Div(parts, className="path-field", **marks), **field)


def choice_field(
    id: Id, label: str, options: Iterable[tuple[str, str]], value: str | None = None, **field: Any
) -> html.Div:
    """`options` are (value, text) pairs. With no `value`, the first is chosen."""
    listed: list[Any] = [{"value": value, "label": text} for value, text in options]
    chosen = listed[0]["value"] if value is None else value
    control = dcc.Dropdown(listed, chosen, id=id, clearable=False, searchable=False, maxHeight=320)
    named = html.Div(control, className="choice", role="group", **aria(label=label))
    return labelled(id, label, named, **field)


def tick(id: Id, label: Children, is_on: bool = False) -> dcc.Checklist:
    """Return one check box, whose `value` is an empty list while it is off."""
    options: list[Any] = [{"value": "on", "label": label}]
    return dcc.Checklist(options, ["on"] if is_on else [], id=id, className="tick")


def labelled(
    id: Id,
    label: str,
    control: Component,
    *,
    hint: str = "",
    is_label_shown: bool = True,
    takes_focus: bool = False,
) -> html.Div:
    target = id if isinstance(id, str) else _as_in_the_page(id)
    title = html.Label(label, htmlFor=target, className="" if is_label_shown else "unseen")
    parts = [title, control, html.Small(hint) if hint else None]
    return html.Div(parts, className="field", **(data(focus="") if takes_focus else {}))


def _text_box(id: Id, value: str, placeholder: str, is_code: bool) -> dcc.Input:
    kind = "mono" if is_code else ""
    return dcc.Input(value, id=id, placeholder=placeholder, className=kind, spellCheck=False)


def _as_in_the_page(id: dict[str, Any]) -> str:
    return json.dumps(id, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
