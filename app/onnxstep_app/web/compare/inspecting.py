"""What a comparison adds to the inspector: their value beside ours, and the errors."""

from collections.abc import Callable
from typing import TypeVar

from dash import html
from dash.development.base_component import Component

from onnxstep.comparison import Culprit, TensorResult, explanation, mask_of
from onnxstep.errors import Error
from onnxstep.present import SCALE, comparison as words
from onnxstep.tensors import Metrics, Tensor, Value
from onnxstep.wording import counted, decibels
from onnxstep_app.web.compare.compared import Compared, compared
from onnxstep_app.web.controls import (
    Attributes,
    Children,
    aria,
    count,
    definitions,
    does,
    heading,
    link,
    note,
    selects,
    shows,
)
from onnxstep_app.web.inspector import hooks
from onnxstep_app.web.messages import in_page_words
from onnxstep_app.web.page import Page, Selection

T = TypeVar("T")

MOST_NODES = 12

_OTHER_DRAWS = (
    "These errors were measured on their random draws or picks. The pictures show this run's own."
)


@hooks.other_side
def their_value(page: Page, selection: Selection, name: str) -> hooks.Other | None:
    found = compared(page)
    name = found.tensor_at(selection, name) if found else name
    result = found.comparison.by_name.get(name) if found else None
    if found is None or result is None or result.status == "unchecked":
        return None

    def read() -> tuple[Value, Tensor | None]:
        return found.comparison.theirs(name), mask_of(found.comparison, name)

    theirs, mask = _read(page, found, "their value", name, read) or (None, None)
    own_label = "This run, changed since" if found.drift(page) else "This run"
    label = words.other_name(found.comparison)
    return None if theirs is None else hooks.Other(label, theirs, own_label, mask=mask)


@hooks.summary
def errors(page: Page, selection: Selection, name: str) -> Component | None:
    if (found := compared(page)) is None:
        return None
    name = found.tensor_at(selection, name)
    result, rank = found.comparison.by_name.get(name), _rank(found, selection, name)
    if (unexamined := _unexamined(found, selection)) or (result is None and not rank):
        return unexamined
    checked = result if result and result.status != "unchecked" else None
    drift = found.drift(page)
    facts = [
        _status(result, rank),
        checked is not None and link("Use their value here", **does("use_their_value", name=name)),
        bool(rank and found.culprit(rank).nodes)
        and link("Export reproducer", **exports_reproducer(rank)),
    ]
    children = [
        _three_errors(found, checked, found.culprit(rank) if rank else None),
        html.Div(facts, className="facts"),
        result is not None and not checked and note(f"Unchecked, because {result.reason}."),
        bool(drift) and note(f"Measured before the run's {drift} changed.", "drift"),
        name in found.adopted and note(_OTHER_DRAWS, "drift"),
    ]
    return html.Div(children, className="errors")


@hooks.section
def details(page: Page, selection: Selection, name: str) -> Component | None:
    if (found := compared(page)) is None:
        return None
    content = _details(page, found, selection, found.tensor_at(selection, name))
    return (
        html.Section([heading("Error"), *content], className="error-details")
        if any(content)
        else None
    )


def _details(page: Page, found: Compared, selection: Selection, name: str) -> list[Children]:
    result, rank = found.comparison.by_name.get(name), _rank(found, selection, name)
    is_checked = result is not None and result.status != "unchecked"
    theirs = words.counterpart(result) if result else ""
    return [
        bool(rank) and _blame(found, found.culprit(rank)),
        bool(theirs) and html.P(f"Their tensor is {theirs}.", className="note"),
        _region(found, _writer(found, selection, name)),
        is_checked and _all_metrics(page, found, name),
    ]


def exports_reproducer(rank: int) -> Attributes:
    return {**does("make_reproducer", rank=rank), **shows(dialog="reproducer")}


def _writer(found: Compared, selection: Selection, name: str) -> str:
    """Return the node that the figures are about. For a weight, that is the one that reads it."""
    node = found.graph.producers.get(name)
    return node.name if node else found.node_at(selection) or ""


def _rank(found: Compared, selection: Selection, name: str) -> int:
    """Return 0 for what is no culprit."""
    if rank := found.rank_of(_writer(found, selection, name)):
        return rank
    ranked = enumerate(found.comparison.culprits, 1)
    return next((rank for rank, each in ranked if not each.nodes and name in each.tensors), 0)


def _read(page: Page, found: Compared, what: str, name: str, read: Callable[[], T]) -> T | None:
    """Keep the latest read. While an export has the comparison, a step goes on without it."""

    def read_if_free() -> T:
        if not found.lock.acquire(blocking=False):
            raise BlockingIOError
        try:
            return read()
        finally:
            found.lock.release()

    try:
        return page.workspace.cached(what, (found, name), read_if_free)
    except (BlockingIOError, Error):
        return None


def _status(result: TensorResult | None, rank: int) -> Children:
    if rank:
        return count(f"culprit {rank}", "bad")
    if result is None:
        return None
    return count(words.STATUSES[result.status], result.status)


def _unexamined(found: Compared, selection: Selection) -> Component | None:
    calls, number = found.comparison.calls, selection.call.number if selection.call else None
    if calls is None or number is None or number in calls.examined:
        return None
    links = [link(f"call {n}", **does("seek_call", number=n)) for n in calls.examined if n >= 0]
    said = note(f"Call {number} was compared by its outputs. These were, node by node:")
    return html.Div([said, html.Div(links, className="examined")], className="errors")


def _three_errors(
    found: Compared, result: TensorResult | None, culprit: Culprit | None
) -> Children:
    if (source := result or culprit) is None:
        return None
    metric, impact = found.impact_of(culprit) if culprit else ("", decibels(None))
    cards = [
        _card("total SQNR", f"{words.TOTAL}. {SCALE}", decibels(source.total_db)),
        _card("local SQNR", f"{words.LOCAL}. {SCALE}", decibels(source.local_db)),
        _card(f"{metric} alone" if metric else "impact on outputs", words.IMPACT, impact),
    ]
    is_weighed = bool(culprit and culprit.impact_db is not None)
    return html.Div(cards, className=f"cards {'alarming' * is_weighed}")


def _card(name: str, meaning: str, figure: str) -> Component:
    hint = "Not measured" if figure == decibels(None) else meaning
    return html.Div([html.Small(name), html.Span(figure)], className="card", title=hint)


def _blame(found: Compared, culprit: Culprit) -> Children:
    facts = words.culprit_facts(culprit)
    reason = in_page_words(explanation(found.comparison, culprit))
    return html.P(reason, className="reason"), bool(facts) and definitions(facts)


def _region(found: Compared, node: str) -> Children:
    region = found.region_of.get(node)
    if region is None or len(region.nodes) < 2:
        return None
    links = [
        html.Button(
            found.graph.by_name[name].op, className="attribute", title=name, **selects(name)
        )
        for name in region.nodes[-MOST_NODES:]
    ]
    about = f"The other side has nothing in between, so {counted(len(region.nodes), 'node')}"
    return note(f"{about} are judged as one:"), html.Div(links, className="attributes")


def _all_metrics(page: Page, found: Compared, name: str) -> Children:
    """They take several passes over both tensors, so they are worked out only while they show."""
    is_open = bool(page.view.get("all_metrics"))
    text = "Hide the metrics" if is_open else "Show all metrics"
    switch = html.Button(
        text, className="link", **aria(expanded=is_open), **shows(all_metrics=not is_open)
    )

    def measure() -> list[Metrics]:
        return [found.comparison.metrics(name, local=local) for local in (False, True)]

    both = _read(page, found, "metrics", name, measure) if is_open else None
    if both is None:
        return switch
    rows = [
        html.Tr([html.Th(title), html.Td(total), html.Td(local)])
        for (title, total), (_, local) in zip(*map(words.metric_rows, both), strict=True)
    ]
    head = html.Tr([html.Td(), html.Th("Total"), html.Th("Local")])
    differences = [html.P(f"Differs in {each}.", className="note") for each in both[0].differences]
    return switch, html.Table(html.Tbody([head, *rows]), className="metrics"), differences
