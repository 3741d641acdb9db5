"""Writes the elements of `web/elements.py` as HTML. Text in them stays text."""

from html import escape

from onnxstep_app.web.elements import Element

_VOID = {"img", "meta"}
_RENAMED = {"className": "class"}


def html_of(element: Element | str | None) -> str:
    if not isinstance(element, dict):
        return escape(element or "", quote=False)
    tag = element["tag"]
    attributes = "".join(
        f' {_RENAMED.get(name, name)}="{escape(str(value))}"'
        for name, value in element["props"].items()
    )
    if tag in _VOID:
        return f"<{tag}{attributes}>"
    return f"<{tag}{attributes}>{''.join(map(html_of, element['children']))}</{tag}>"
