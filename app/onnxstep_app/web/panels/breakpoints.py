"""The side bar's breakpoints, and the form that adds one."""

from typing import Any

from onnxstep.debug import Breakpoint, Trigger
from onnxstep.errors import Error
from onnxstep_app.web import parts
from onnxstep_app.web.elements import Element, choice, does, el, form, heading, icon_button, selects
from onnxstep_app.web.page import Page
from onnxstep_app.web.panels.adding import adder
from onnxstep_app.web.panels.moving import selected_address

KINDS = {
    "when": ("Condition", 'op == "Pow" and max > 4e4'),
    "node": ("Node", "a name, or loop[3]/body/add"),
    "op": ("Operator", "Softmax"),
    "pattern": ("Name pattern", "*/attention/*"),
    "iteration": ("Loop iteration", "3"),
}


@parts.panel("breakpoints", when="always")
def breakpoints(page: Page) -> Element:
    listed = page.session.breakpoints
    standing = next((each for each in listed if _is_first_nonfinite(each)), None)
    rows = [_row(page, each) for each in listed if each is not standing]
    return el(
        "section.side",
        heading("Breakpoints"),
        _row(page, standing),
        rows,
        adder(page, "breakpoint", lambda: _form(page)),
    )


def _is_first_nonfinite(breakpoint: Breakpoint) -> bool:
    return str(breakpoint) == str(Breakpoint(first_nonfinite=True)) and breakpoint.first_nonfinite


def _row(page: Page, breakpoint: Breakpoint | None) -> Element:
    """The most wanted breakpoint is always listed, even before it exists."""
    shown = breakpoint or Breakpoint(first_nonfinite=True, enabled=False)
    key, text = breakpoint and str(id(breakpoint)), str(shown)
    is_hit = breakpoint is not None and page.session.stop.breakpoint is breakpoint
    is_code = isinstance(shown.when, str)
    switch = does("switch_breakpoint", key=key)
    name = el("bdi", text, **(selects(shown.node) if shown.node else {}))
    return el(
        ".side-row",
        el("input", type="checkbox", checked=shown.enabled, aria_label=text, **switch),
        el("span.clipped", name, title=text, classes="mono" if is_code else "name"),
        shown.hits > 0 and el("span.count", shown.hits, title="Hits"),
        not _is_first_nonfinite(shown)
        and icon_button("close", f"Remove {text}", **does("remove_breakpoint", key=key)),
        shown.problem and el("small.error-text", shown.problem),
        classes="is-current" if is_hit else "",
        key=key or "standing",
    )


def _form(page: Page) -> Element:
    kind = page.view.get("breakpoint_kind") or "when"
    kinds = [(name, title) for name, (title, _) in KINDS.items()]
    return form(
        does("add_breakpoint"),
        choice(kinds, name="kind", value=kind, data_bind="breakpoint_kind", aria_label="Break on"),
        el(
            "input.mono",
            name="text",
            placeholder=KINDS[kind][1],
            aria_label="Breakpoint",
            data_focus="",
        ),
        data_check="check_breakpoint",
    )


def _parts(kind: str, text: str) -> dict[str, Any]:
    if kind not in KINDS or (kind == "iteration" and not text.strip().isdecimal()):
        raise Error("An iteration is a whole number, from 0.")
    return {kind: int(text) if kind == "iteration" else text.strip()}


@parts.query("check_breakpoint", uses_session=False)
def check(page: Page, kind: str, text: str) -> str | None:
    try:
        breakpoint = Breakpoint(**_parts(kind, text))
        return Trigger(page.model, breakpoint).breakpoint.problem
    except Error as error:
        return str(error) if text.strip() else None


@parts.action("add_breakpoint")
def add(page: Page, kind: str, text: str) -> None:
    page.session.add_breakpoint(**_parts(kind, text))


@parts.command("toggle_breakpoint")
def toggle(page: Page, node: str | None = None) -> None:
    address = node or selected_address(page)
    there = [each for each in page.session.breakpoints if each.node == str(each) == address]
    for breakpoint in there:
        page.session.remove_breakpoint(breakpoint)
    if not there:
        page.session.add_breakpoint(node=address)


@parts.action("switch_breakpoint")
def switch(page: Page, key: str | None, value: bool) -> None:
    breakpoint = _find(page, key) if key else page.session.add_breakpoint(first_nonfinite=True)
    breakpoint.enabled = value


@parts.action("remove_breakpoint")
def remove(page: Page, key: str) -> None:
    page.session.remove_breakpoint(_find(page, key))


def _find(page: Page, key: str) -> Breakpoint:
    for breakpoint in page.session.breakpoints:
        if str(id(breakpoint)) == key:
            return breakpoint
    raise Error("That breakpoint has been removed.")
