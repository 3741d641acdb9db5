"""The "Add" link under a side-bar list, which turns into that list's form."""

from collections.abc import Callable

from onnxstep_app.web.elements import Element, button, el, icon, shows
from onnxstep_app.web.page import Page


def adder(page: Page, what: str, make_form: Callable[[], Element]) -> Element:
    if page.view.get("adding") != what:
        return el(
            "button.link", icon("plus"), "Add", aria_label=f"Add a {what}", **shows(adding=what)
        )
    form, close = make_form(), shows(adding=None)
    buttons = (
        button("Add", type="submit", classes="primary small"),
        button("Cancel", classes="small", **close),
    )
    form["props"]["data-view"] = close["data_view"]
    form["children"].append(el(".buttons", buttons))
    return form
