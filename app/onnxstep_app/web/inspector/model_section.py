"""The model card, which the inspector shows while nothing is selected."""

from collections.abc import Iterable, Sequence

from dash import html
from dash.development.base_component import Component

from onnxstep.model import MAIN, Card, Port, model_card, parts_of, restated
from onnxstep.present.card import facts
from onnxstep.wording import clipped, counted, size_text
from onnxstep_app.web.controls import (
    Children,
    definitions,
    heading,
    note,
    selects,
    shows,
)
from onnxstep_app.web.inspector.text import short_type
from onnxstep_app.web.messages import in_page_words
from onnxstep_app.web.names import name_label, name_labels
from onnxstep_app.web.page import Page

MOST_ROWS = 200
LONGEST_DOC = 2000


def model_section(page: Page) -> Component:
    card = page.workspace.cached("model card", page.model, lambda: model_card(page.model))
    domains = _operator_domains(card)
    opsets = [
        html.Span(f"{'opset' if domain == 'ai.onnx' else domain} {version}", className="chip")
        for domain, version in card.opsets.items()
        if domain in domains
    ]
    about = facts(card) | {"Functions": ", ".join(function.name for function in card.functions)}
    if not card.subgraphs:
        del about["Nodes"]  # it has a card of its own
    path = card.path and html.P(
        html.Bdi(card.path), className="address clipped name", title=card.path
    )
    return html.Div(
        [
            html.Header([html.Div([html.H2(card.name), *opsets], className="title"), path]),
            bool(card.doc) and html.P(clipped(card.doc, LONGEST_DOC), className="note"),
            html.Div(_totals(page, card), className="cards"),
            _section("Inputs", _ports(page, card.inputs)),
            *(note(in_page_words(each)) for each in page.feed.notes),
            _section("Outputs", _ports(page, card.outputs)),
            _section("About", _facts(about.items())),
            _section("Metadata", _facts(card.metadata.items())),
            _section("Operators", _operators(card)),
        ],
        className="model-card",
    )


def _operator_domains(card: Card) -> set[str]:
    """Leave out the domains of the model's own functions, and those that nothing uses."""
    operators = card.operators.keys() - {function.name for function in card.functions}
    return {"ai.onnx", *(name.rpartition(".")[0] for name in operators)}


def _section(title: str, content: Component | None) -> Children:
    return None if content is None else html.Section([heading(title), content])


def _totals(page: Page, card: Card) -> list[Component]:
    def total(name: str, text: str) -> list[Component]:
        return [html.Small(name), html.Span(text)]

    findings = total("findings", str(len(page.findings)))
    return [
        html.Div(
            total("nodes", f"{card.nodes:,}"), className="card", title=counted(card.steps, "step")
        ),
        html.Div(total("parameters", f"{card.parameters:,}"), className="card"),
        html.Div(total("weights", size_text(card.parameter_bytes)), className="card"),
        html.Button(findings, className="card", **shows(tab="findings")),
    ]


def _ports(page: Page, ports: Sequence[Port]) -> Component | None:
    shown = ports[:MOST_ROWS]
    rows = [
        html.Button(
            [
                label,
                html.Span(
                    short_type(restated(parts_of(page.model)[MAIN].graph.type_of(port.name), {})),
                    className="type",
                ),
            ],
            className="port",
            title=f"{port.name}\n{port.type}",
            **selects(None, port.name),
        )
        for port, label in zip(shown, name_labels([each.name for each in shown]), strict=True)
    ]
    return html.Div([*rows, _rest(len(ports))], className="ports") if rows else None


def _facts(pairs: Iterable[tuple[str, str]]) -> Component | None:
    rows = [(clipped(key), clipped(text, 500)) for key, text in pairs if text]
    return html.Div([definitions(rows[:MOST_ROWS]), _rest(len(rows))]) if rows else None


def _operators(card: Card) -> Component | None:
    most = max(card.operators.values(), default=0)
    cells = [
        cell
        for name, number in list(card.operators.items())[:MOST_ROWS]
        for cell in (
            name_label(name),
            html.I(style={"width": f"{100 * number / most:.1f}%"}),
            html.Span(f"{number:,}"),
        )
    ]
    listed = html.Div([html.Div(cells, className="operators"), _rest(len(card.operators))])
    return listed if cells else None


def _rest(count: int) -> Children:
    return count > MOST_ROWS and html.P(f"And {count - MOST_ROWS:,} more.", className="note")
