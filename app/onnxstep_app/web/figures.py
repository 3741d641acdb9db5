"""Plotly charts, as the plain JSON that plotly.js takes: importing plotly.py would cost more."""

import html
from collections.abc import Sequence
from typing import Any

from onnxstep_app.web.elements import Element, widget


def plot(traces: Sequence[dict[str, Any]], classes: str = "", **layout: Any) -> Element:
    """Return a chart that fills its box. Colours may be written as "var(--accent)".

    A click on a point whose `customdata` is an address selects that node.
    """
    return widget("plot", classes, figure={"data": traces, "layout": layout})


def label(text: str) -> str:
    """Plotly reads tags in its labels, so any text from a model goes through here."""
    return html.escape(text, quote=False).replace("%{", "%\u200b{")
