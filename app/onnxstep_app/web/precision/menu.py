"""The toolbar's Precision menu, and the dialog of its overrides."""

import json
from typing import Any

from dash import MATCH, Input, Output, State, callback, dcc, html

from onnxstep.execution import TYPES
from onnxstep.present.study import TYPE_NAMES
from onnxstep_app.web import parts
from onnxstep_app.web.commands import clicked, run_command
from onnxstep_app.web.components import Name
from onnxstep_app.web.controls import (
    Children,
    aria,
    box,
    busy,
    choice_field,
    count,
    form,
    heading,
    icon_button,
    link,
    menu,
    menu_item,
    muted,
    shows,
    text_field,
)
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.names import name_labels
from onnxstep_app.web.page import Page
from onnxstep_app.web.precision import switching

_CHOICES = {
    "": "The model's own types",
    "fp16": "Weights and results are really rounded",
    "bf16": "The range of float32, with fewer digits",
    "mixed": "Products, sums, Pow, Exp and Log stay float32",
    "fp64": "The yardstick",
}
_KINDS = {"op": ("Operator", "Softmax"), "scope": ("Scope", "layer.0"), "node": ("Node", "a name")}
MOST_LISTED = 200


def precision_menu(page: Page) -> list[Children]:
    state = policy(page)
    label, choices = show_menu(state)
    items = [
        box("precision-choices", choices),
        heading("More"),
        menu_item("Overrides…", "By operator, scope or node", **shows(dialog="overrides")),
        menu_item("What does float16 break?", "Opens the Precision tab", **shows(tab="precision")),
    ]
    title = html.Span(label, id="precision-label", className="slot", disable_n_clicks=True)
    shown = menu(title, items, "precision-menu", id="precision-menu")
    return [dcc.Store("policy", data=state), shown]


@parts.store("policy", when="always")
def policy(page: Page) -> dict[str, Any]:
    found = switching.policy_of(page)
    return {"name": found.name if found else "", "overrides": found.overrides if found else ()}


@callback(
    Output("precision-label", "children"),
    Output("precision-choices", "children"),
    Input("policy", "data"),
    prevent_initial_call=True,
)
def show_menu(state: dict[str, Any]) -> tuple[Children, Children]:
    overrides = len(state["overrides"])
    label = [
        html.Span("Precision", className="muted"),
        html.Span(state["name"] or "as stored", className="clipped"),
        overrides > 0 and count(f"+{overrides:,}", title="Overrides"),
    ]
    choices = [
        menu_item(
            name or "As stored",
            hint,
            id={"precision": name},
            role="menuitemradio",
            **aria(checked=name == state["name"]),
        )
        for name, hint in _CHOICES.items()
    ]
    return label, choices


@callback(Input({"precision": MATCH}, "n_clicks"), prevent_initial_call=True)
def choose_precision(_: int) -> None:
    run_command(switching.set_precision, clicked() or None)


@dialog("overrides", "Precision overrides")
def overrides_dialog(page: Page) -> html.Div:
    kinds = [(name, title) for name, (title, _) in _KINDS.items()]
    types = [(name, TYPE_NAMES[name]) for name in sorted(TYPES, key=lambda name: name != "fp32")]
    fields = [
        choice_field("override-kind", "Override by", kinds, is_label_shown=False),
        text_field(
            "override-target",
            "Name",
            placeholder=_KINDS["op"][1],
            is_code=True,
            is_label_shown=False,
            takes_focus=True,
        ),
        choice_field("override-type", "Type", types, is_label_shown=False),
    ]
    listed = box("override-list", list_overrides(policy(page)), className="slot")
    return html.Div([listed, form("override", fields, "Add")], className="overrides")


@callback(Output("override-list", "children"), Input("policy", "data"), prevent_initial_call=True)
def list_overrides(state: dict[str, Any]) -> list[Children]:
    listed, more = state["overrides"][-MOST_LISTED:], len(state["overrides"]) - MOST_LISTED
    labels = name_labels([target for _, target, _ in listed])
    rows = [_row(label, *each) for label, each in zip(labels, listed, strict=True)]
    earlier = more > 0 and muted(f"{more:,} earlier ones are not listed.")
    return [
        muted(f"Exceptions to {state['name'] or 'fp32'}. Where two apply, the later counts."),
        bool(rows) and html.Div([earlier, *rows], className="override-list"),
        len(rows) > 1 and link("Remove them all", id="clear-overrides"),
    ]


def _row(label: Name, kind: str, target: str, precision: str) -> html.Div:
    id = {"remove-override": json.dumps([kind, target])}
    children = [
        html.Span(_KINDS[kind][0], className="muted"),
        label,
        html.Span(TYPE_NAMES[precision]),
        icon_button("close", f"Remove the override of {target}", id=id),
    ]
    return html.Div(children, className="override")


@callback(
    Output("override-target", "placeholder"),
    Input("override-kind", "value"),
    prevent_initial_call=True,
)
def show_example(kind: str) -> str:
    return _KINDS[kind][1]


@callback(
    Output("override-error", "children"),
    Input("override-submit", "n_clicks"),
    State("override-kind", "value"),
    State("override-target", "value"),
    State("override-type", "value"),
    running=busy("override"),
    prevent_initial_call=True,
)
def add_override(_: int, kind: str, target: str, precision: str) -> str:
    return run_command(switching.override, kind, target, precision)


@callback(Input({"remove-override": MATCH}, "n_clicks"), prevent_initial_call=True)
def remove_override(_: int) -> None:
    run_command(switching.override, *json.loads(clicked()), "")


@callback(Input("clear-overrides", "n_clicks"), prevent_initial_call=True)
def clear_overrides(_: int) -> None:
    run_command(switching.clear_overrides)
