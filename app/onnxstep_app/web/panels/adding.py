"""The "Add" link under a side-bar list, which turns into that list's form."""

from dash import html

from onnxstep_app.web.components import Icon
from onnxstep_app.web.controls import Children, aria, button, form, link, shows


def add_link(what: str) -> html.Button:
    return link([Icon("plus"), "Add"], **aria(label=f"Add a {what}"), **shows(adding=what))


def add_form(what: str, fields: list[Children]) -> html.Form:
    return form(what, fields, "Add", button("Cancel", **shows(adding=None)))
