"""What a comparison adds to the inspector: their value beside ours, and the errors."""

from collections.abc import Callable
from typing import TypeVar

from onnxstep.comparison.results import Culprit, TensorResult
from onnxstep.errors import Error
from onnxstep.tensors.metrics import Metrics
from onnxstep.tensors.values import Value
from onnxstep_app.report import words
from onnxstep_app.report.words import decibels
from onnxstep_app.web.compare.compared import Compared, compared
from onnxstep_app.web.elements import Child, Element, button, does, el, heading, selects, shows
from onnxstep_app.web.inspector import hooks
from onnxstep_app.web.page import Page, Selection
from onnxstep_app.wording import counted

T = TypeVar("T")

MOST_NODES = 12


@hooks.other_side
def their_value(page: Page, selection: Selection, name: str) -> hooks.Other | None:
    found = compared(page)
    result = found and _result(found, selection, name)
    if found is None or result is None or result.status == "unchecked":
        return None

    def read() -> Value:
        return found.comparison.theirs(name)

    theirs = _read(page, found, "their value", name, read)
    own_label = "This run, changed since" if found.drift(page) else "This run"
    return None if theirs is None else hooks.Other(found.comparison.against, theirs, own_label)


@hooks.section
def errors(page: Page, selection: Selection, name: str) -> Element | None:
    if (found := compared(page)) is None:
        return None
    if selection.graph is not found.graph:
        note = "A graph inside a node is compared as a whole, at that node."
        return el("section.errors", heading("Error"), el("p.note", note))
    result = found.comparison.by_name.get(name)
    node = result.node if result else selection.node and selection.node.name
    rank = found.rank_of.get(node or "") or _rank_of_input(found, name)
    if result is None and not rank:
        return None
    culprit = found.culprit(rank) if rank else None
    is_checked = result is not None and result.status != "unchecked"
    drift = found.drift(page)
    return el(
        "section.errors",
        heading("Error", _status(result, rank)),
        bool(drift) and el("p.note.drift", f"These are from before the change of {drift}."),
        _three_errors(result if is_checked else None, culprit),
        el(
            ".buttons",
            is_checked and button("Use their value here", **does("use_their_value", name=name)),
            bool(rank) and button("Export reproducer", **exports_reproducer(rank)),
        ),
        result and not is_checked and el("p.note", f"Unchecked: {result.reason}"),
        culprit and _blame(culprit),
        _region(found, node or ""),
        is_checked and _all_metrics(page, found, name),
    )


def exports_reproducer(rank: int) -> dict[str, str]:
    return {**does("make_reproducer", rank=rank), **shows(dialog="reproducer")}


def _result(found: Compared, selection: Selection, name: str) -> TensorResult | None:
    """An inner graph may reuse a name of the main graph, or capture it."""
    call = selection.call and selection.cursor.run.holder(selection.call, name)
    is_main = (call.graph if call else selection.graph) is found.graph
    return found.comparison.by_name.get(name) if is_main else None


def _rank_of_input(found: Compared, name: str) -> int:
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


def _status(result: TensorResult | None, rank: int) -> Child:
    if rank:
        return el("span.count.bad", f"culprit {rank}")
    return result and el("span.count", words.STATUSES[result.status], classes=result.status)


def _three_errors(result: TensorResult | None, culprit: Culprit | None) -> Child:
    if (source := result or culprit) is None:
        return None
    impact = culprit and culprit.impact_db
    return el(
        "dl.figures-list",
        _figure(words.TOTAL, decibels(source.total_db, "dB")),
        _figure(words.LOCAL, decibels(source.local_db, "dB")),
        culprit and _figure(words.IMPACT, decibels(impact, "dB"), "error-text"),
        title=words.SCALE,
    )


def _figure(name: str, text: str, classes: str = "") -> Child:
    return el("dt", name), el("dd", text, classes=classes)


def _blame(culprit: Culprit) -> Child:
    facts = [_figure(*fact) for fact in words.culprit_facts(culprit)]
    return el("p.reason", culprit.reason), bool(facts) and el("dl.figures-list", facts)


def _region(found: Compared, node: str) -> Child:
    region = found.region_of.get(node)
    if region is None or len(region.nodes) < 2:
        return None
    links = [
        el("button.attribute", found.graph.by_name[name].op, title=name, **selects(name))
        for name in region.nodes[-MOST_NODES:]
    ]
    about = f"The other side has nothing in between, so {counted(len(region.nodes), 'node')}"
    return el("p.note", f"{about} are judged as one:"), el(".attributes", links)


def _all_metrics(page: Page, found: Compared, name: str) -> Child:
    """They take several passes over both tensors, so they are worked out only while they show."""
    is_open = bool(page.view.get("all_metrics"))
    text = "Hide the metrics" if is_open else "Show all metrics"
    switch = el("button.link", text, aria_expanded=is_open, **shows(all_metrics=not is_open))

    def measure() -> list[Metrics]:
        return [found.comparison.metrics(name, local=local) for local in (False, True)]

    both = _read(page, found, "metrics", name, measure) if is_open else None
    if both is None:
        return switch
    rows = [
        el("tr", el("th", title), el("td", total), el("td", local))
        for (title, total), (_, local) in zip(*map(words.metric_rows, both), strict=True)
    ]
    head = el("tr", el("td"), el("th", "Total"), el("th", "Local"))
    differences = [el("p.note", f"Differs in {each}.") for each in both[0].differences]
    return switch, el("table.metrics", el("tbody", head, rows)), differences
