"""The model card, which the inspector shows while nothing is selected."""

from collections.abc import Iterable, Sequence

from onnxstep.model import Card, Port, model_card, restated
from onnxstep.present.card import facts
from onnxstep.wording import clipped, counted, size_text
from onnxstep_app.web.elements import Child, Element, el, heading, selects, shows
from onnxstep_app.web.inspector.text import short_type
from onnxstep_app.web.page import Page

MOST_ROWS = 200
LONGEST_DOC = 2000


def model_section(page: Page) -> Element:
    card = page.workspace.cached("model card", page.model, lambda: model_card(page.model))
    domains = _operator_domains(card)
    opsets = [
        el("span.chip", f"{'opset' if domain == 'ai.onnx' else domain} {version}")
        for domain, version in card.opsets.items()
        if domain in domains
    ]
    about = facts(card) | {"Functions": ", ".join(function.name for function in card.functions)}
    if not card.subgraphs:
        del about["Nodes"]  # it has a card of its own
    path = card.path and el("p.address.clipped.name", el("bdi", card.path), title=card.path)
    return el(
        ".model-card",
        el("header", el(".title", el("h2", card.name), opsets), path),
        bool(card.doc) and el("p.note", clipped(card.doc, LONGEST_DOC)),
        el(".cards", _totals(page, card)),
        _section("Inputs", _ports(page, card.inputs)),
        [el("p.note", note) for note in page.feed.notes],
        _section("Outputs", _ports(page, card.outputs)),
        _section("About", _facts(about.items())),
        _section("Metadata", _facts(card.metadata.items())),
        _section("Operators", _operators(card)),
    )


def _operator_domains(card: Card) -> set[str]:
    """Leave out the domains of the model's own functions, and those that nothing uses."""
    operators = card.operators.keys() - {function.name for function in card.functions}
    return {"ai.onnx", *(name.rpartition(".")[0] for name in operators)}


def _section(title: str, content: Element | None) -> Child:
    return content and el("section", heading(title), content)


def _totals(page: Page, card: Card) -> list[Element]:
    def total(name: str, text: str) -> list[Element]:
        return [el("small", name), el("span", text)]

    findings = total("findings", str(len(page.findings)))
    return [
        el(".card", total("nodes", f"{card.nodes:,}"), title=counted(card.steps, "step")),
        el(".card", total("parameters", f"{card.parameters:,}")),
        el(".card", total("weights", size_text(card.parameter_bytes))),
        el("button.card", findings, type="button", **shows(tab="findings")),
    ]


def _ports(page: Page, ports: Sequence[Port]) -> Element | None:
    rows = [
        el(
            "button.port",
            el("span.clipped.name", el("bdi", port.name)),
            el("span.type", short_type(restated(page.model.graph.type_of(port.name), {}))),
            type="button",
            title=f"{port.name}\n{port.type}",
            **selects(None, port.name),
        )
        for port in ports[:MOST_ROWS]
    ]
    return el(".ports", rows, _rest(len(ports))) if rows else None


def _facts(pairs: Iterable[tuple[str, str]]) -> Element | None:
    rows = [[el("dt", clipped(key)), el("dd", clipped(text, 500))] for key, text in pairs if text]
    return el("div", el("dl", rows[:MOST_ROWS]), _rest(len(rows))) if rows else None


def _operators(card: Card) -> Element | None:
    most = max(card.operators.values(), default=0)
    rows = [
        [
            el("span.clipped.name", el("bdi", name), title=name),
            el("i", style={"width": f"{100 * count / most:.1f}%"}),
            el("span", f"{count:,}"),
        ]
        for name, count in list(card.operators.items())[:MOST_ROWS]
    ]
    return el("div", el(".operators", rows), _rest(len(card.operators))) if rows else None


def _rest(count: int) -> Child:
    return count > MOST_ROWS and el("p.note", f"And {count - MOST_ROWS:,} more.")
