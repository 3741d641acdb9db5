"""A tensor's statistics, as cards. One that names an element leads to it."""

from dash import html
from dash.development.base_component import Component

from onnxstep.tensors import Number, Shape, holds_numbers, index_text, statistics_of
from onnxstep.wording import counted, percent, rounded
from onnxstep_app.web.controls import Children, data, does, icon_button, shows
from onnxstep_app.web.inspector.controls import jump_to
from onnxstep_app.web.inspector.facets import Facet
from onnxstep_app.web.inspector.framing import Json
from onnxstep_app.web.inspector.showing import Showing
from onnxstep_app.web.inspector.text import element


def figures(showing: Showing, address: str) -> Children:
    facet = showing.facets[0]
    if not holds_numbers(facet.tensor.dtype):
        return None
    found = facet.statistics
    of = " |x|" if facet.tensor.dtype.kind == "c" else ""

    def extreme(name: str, number: Number | None, index: Shape | None) -> Component:
        exact = "No value is finite" if index is None else element(facet.tensor, index)
        return _card(showing, name + of, rounded(number), exact, index)

    spread = f"{rounded(found.mean, 3)} ± {rounded(found.std, 3)}"
    moments = f"Mean {rounded(found.mean, 9)}, standard deviation {rounded(found.std, 9)}"
    counts = f"{found.nans:,} NaN, {found.positive_infs:,} Inf and {found.negative_infs:,} −Inf"
    cards = [
        extreme("min", found.min, found.min_at),
        extreme("max", found.max, found.max_at),
        _card(showing, f"mean{of} ± std", "–" if found.mean is None else spread, moments),
        _card(showing, "NaN / Inf", f"{found.nans} / {found.infs}", counts),
    ]
    is_alarming = bool(found.nans or found.infs)
    return html.Div(
        [
            html.Div(cards, className="cards " + ("alarming" * is_alarming)),
            html.Div(_facts(showing, address), className="facts"),
        ],
        className="figures",
    )


def _card(
    showing: Showing, name: str, text: str, hint: str, index: Shape | None = None
) -> Component:
    content = [html.Small(name), html.Span(text)]
    if not index:
        return html.Div(content, className="card", title=hint, **data(figure=name))
    hint = f"{hint} at {index_text(index)}. Click to go there."
    jump = shows(**jump_to(showing, index))
    return html.Button(content, className="card", title=hint, **data(figure=name), **jump)


def _facts(showing: Showing, address: str) -> list[Children]:
    found = showing.facets[0].statistics

    def jump(text: str, index: Shape | None) -> Component | None:
        if not index:
            return None
        return html.Button(text, className="link", **shows(**jump_to(showing, index)))

    if found.nans or found.infs:
        question = f"Where did this {'NaN' if found.nans else 'Inf'} come from?"
        first: Component = html.Button(
            question, className="link", **does("find_origin", name=address)
        )
    else:
        first = html.Span(f"{counted(found.size, 'value')}, {_zeros(found.zeros / found.size)}")
    return [
        first,
        jump("First NaN", found.first_nan) or jump("First Inf", found.first_inf),
        jump("Largest |x|" if (found.min or 0) < 0 else "Largest", found.largest_at),
    ]


def _zeros(share: float) -> str:
    if share in (0, 1):
        return "all zero" if share else "no zeros"
    return f"{percent(share)} zeros"


def focus_reading(showing: Showing) -> Children:
    """The element that was jumped to. It stays while stepping, to follow it from node to node."""
    if not (index := showing.options.focus):
        return None
    linked = [facet for facet in showing.facets if facet.tensor.shape == showing.frame.shape]
    values = " · ".join(f"{facet.label} {element(facet.tensor, index)}".strip() for facet in linked)
    close = icon_button(
        "close", "Stop pointing it out", **shows(**showing.options.changed(focus=()))
    )
    return html.Div([html.Output(f"{index_text(index)} = {values}"), close], className="reading")


def caption(showing: Showing, facet: Facet) -> Json:
    """Return what is written above a facet's picture, and where a click on that leads."""
    found, label = facet.statistics, {"kind": facet.kind, "label": facet.label}
    if facet.kind != "difference":
        found = found if facet.counted is None else statistics_of(facet.tensor[facet.counted])
        is_ranged = found.min is not None
        return {**label, "text": f"{rounded(found.min)} to {rounded(found.max)}" * is_ranged}
    if found.zeros == found.size:
        where = "they are identical" if facet.mask is None else "only the padding may differ"
        return {**label, "text": f"none: {where}"}
    places = (found.first_nan, found.first_inf, found.largest_at)
    worst = next(place for place in places if place is not None)
    text = f"worst {element(facet.tensor, worst, 4)} at {index_text(worst)}"
    return {**label, "text": text, "jump": jump_to(showing, worst)}
