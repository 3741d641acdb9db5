"""The side bar's watches."""

import numpy as np

from onnxstep.debug import Expression
from onnxstep.errors import Error
from onnxstep.tensors import Value, describe, widen
from onnxstep_app.web import parts
from onnxstep_app.web.elements import Element, does, el, form, heading, icon_button
from onnxstep_app.web.page import Page
from onnxstep_app.web.panels.adding import adder

VALUES_SHOWN = 8


@parts.panel("watches")
def watches(page: Page) -> Element:
    texts = tuple(page.session.watches)
    # While the run moves, the last values stay: a watch may cost a replay.
    key = texts, page.workspace.revision
    rows = page.workspace.cached("watches", key, lambda: [_row(page, text) for text in texts])
    return el("section.side", heading("Watch"), rows, adder(page, "watch", _form))


def _row(page: Page, text: str) -> Element:
    try:
        value = page.session.evaluate(text)
        shown = el("span.value", _value_text(value), title=describe(value))
    except Error as error:
        shown = el("span.value.muted", "no value", title=str(error))
    remove = icon_button("close", f"Remove {text}", **does("remove_watch", text=text))
    return el(".side-row.watch", el("span.clipped.mono", text, title=text), remove, shown)


def _value_text(value: Value) -> str:
    if not isinstance(value, np.ndarray) or value.size > VALUES_SHOWN:
        return describe(value)
    text = np.array2string(widen(value), separator=", ", formatter={"float_kind": "{:.5g}".format})
    return text[:200]


def _form() -> Element:
    text = el(
        "input.mono", name="text", placeholder="abs(x).max()", aria_label="Watch", data_focus=""
    )
    return form(does("add_watch"), text, data_check="check_watch")


@parts.query("check_watch", uses_session=False)
def check(page: Page, text: str) -> str | None:
    try:
        Expression(text)
    except Error as error:
        return str(error) if text.strip() else None
    return None


@parts.action("add_watch")
def add(page: Page, text: str) -> None:
    page.session.add_watch(text)


@parts.action("remove_watch")
def remove(page: Page, text: str) -> None:
    page.session.watches = [each for each in page.session.watches if each != text]
