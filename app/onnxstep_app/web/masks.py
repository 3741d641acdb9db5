"""The field that chooses a padding mask, for whatever measures an error."""

from dash import html

from onnxstep_app.web.controls import Id, choice_field
from onnxstep_app.web.page import Page


def mask_field(id: Id, page: Page, mask: str | None) -> html.Div:
    inputs = [(name, name) for name in page.model.graph.required_inputs]
    options = [("", "Automatic"), ("none", "None"), *inputs]
    return choice_field(id, "Padding mask", options, mask if mask in dict(options) else "")
