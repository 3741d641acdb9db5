"""plotly.py figures in the page's colours. Plotly's script loads with the first one that shows."""

from __future__ import annotations

import html as markup
import re
from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go
from dash import MATCH, ClientsideFunction, Input, clientside_callback, dcc, html

from onnxstep_app.web.controls import Children
from onnxstep_app.web.page import current_page

_VARIABLE = re.compile(r"var\(--([\w-]+)\)")
_AXIS = {
    "gridcolor": "var(--border)",
    "zerolinecolor": "var(--border)",
    "linecolor": "var(--border)",
    "automargin": True,
}
_STYLE = {
    "font": {"family": "var(--font)", "size": 11, "color": "var(--muted)"},
    "paper_bgcolor": "rgba(0, 0, 0, 0)",
    "plot_bgcolor": "rgba(0, 0, 0, 0)",
    "colorway": [f"var(--{name})" for name in ("accent", "current", "good", "bad", "muted")],
    "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
    "hoverlabel": {
        "bgcolor": "var(--surface)",
        "bordercolor": "var(--border)",
        "font": {"color": "var(--text)"},
    },
    "showlegend": False,
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}


def figure(traces: Sequence[Any], **layout: Any) -> go.Figure:
    """Return a figure in the page's style. A colour of the page is written as "var(--accent)"."""
    return go.Figure(list(traces), go.Layout(template={"layout": _STYLE}, **layout))


def plot(name: str, shown: go.Figure) -> html.Div:
    """Return a chart that fills its box. A click selects the node in a point's `customdata`."""
    palette = current_page().view.get("palette") or {}
    graph = dcc.Graph(
        id={"chart": name},
        figure=_coloured(shown.to_plotly_json(), palette),
        config={"displayModeBar": False},
        responsive=True,
    )
    return html.Div(graph, className="plot")


def chart(name: str, shown: go.Figure, caption: Children) -> html.Figure:
    return html.Figure([html.Figcaption(caption), plot(name, shown)], className="chart")


def label(text: str) -> str:
    """Plotly reads tags in its labels, so any text from a model goes through here."""
    return markup.escape(text, quote=False).replace("%{", "%\u200b{")


# In the browser, since Dash drops the server's answer if the chart is drawn again meanwhile.
clientside_callback(
    ClientsideFunction("charts", "selectPoint"),
    Input({"chart": MATCH}, "clickData"),
    prevent_initial_call=True,
)


def _coloured(part: Any, palette: Mapping[str, str], key: str = "") -> Any:
    """Plotly's script can't look a colour up in the style sheet, so the browser has sent them."""
    if isinstance(part, dict):
        return {name: _coloured(each, palette, name) for name, each in part.items()}
    is_style = "color" in key or key == "family"
    if isinstance(part, list | tuple) and part and (is_style or isinstance(part[0], dict)):
        return [_coloured(each, palette, key) for each in part]
    found = _VARIABLE.fullmatch(part) if is_style and isinstance(part, str) else None
    return palette.get(found[1], part) if found else part
