"""The Compare tab: the verdict, the lists and the chart."""

from typing import Any

from onnxstep.present import error_curve_of
from onnxstep.present.comparison import coverage
from onnxstep_app.web import parts
from onnxstep_app.web.compare.chart import error_chart
from onnxstep_app.web.compare.compared import TASK, Compared, compared
from onnxstep_app.web.compare.exports import export_menu
from onnxstep_app.web.compare.lists import Listing, listings
from onnxstep_app.web.compare.requests import Request, last_request
from onnxstep_app.web.compare.sample_lists import frequency_table, sample_table
from onnxstep_app.web.compare.stepping import mismatches_ahead
from onnxstep_app.web.compare.sweeping import Swept, swept
from onnxstep_app.web.compare.verdict import caveat, sweep_verdict, verdict
from onnxstep_app.web.elements import Child, Element, button, does, el, icon, shows
from onnxstep_app.web.page import Page
from onnxstep_app.web.tasks import Task

SAMPLES = "samples"


def _title(page: Page) -> Child:
    found = compared(page)
    count = len(found.comparison.culprits) if found else 0
    spinner = _is_running(page) and el("span.spinner")
    return "Compare", spinner, count > 0 and el("span.count.bad", count)


@parts.tab("compare", _title, order=10)
def compare_tab(page: Page) -> Element:
    task, request = page.workspace.tasks.get(TASK), last_request(page)
    # The list of samples stays up while one of them is being opened.
    if task and task.running and request and not request.sample:
        return _progress(request, task)
    found, many = compared(page), swept(page)
    if found or many:
        return _result(page, found, many)
    return _invitation(page, task.error if task else None)


@parts.feed("comparison", when="stepping")
def state(page: Page) -> dict[str, Any] | None:
    """Tells the script when to bring up the tab, and what to show once there is a result."""
    found = compared(page)
    request = found.request if found else last_request(page)
    if request is None or not (found or TASK in page.workspace.tasks):
        return None
    culprits = found.comparison.culprits if found else []
    weighed = sum(each.impact_db is not None for each in culprits)
    is_unmoved = not page.cursor.position
    return {
        "id": request.id,
        "done": found is not None,
        "sample": request.sample,
        "colour": "impact" if weighed > 1 else "total_error" if culprits else None,
        "culprit": found.place_of(culprits[0]) if found and culprits and is_unmoved else None,
    }


def _progress(request: Request, task: Task[Compared]) -> Element:
    where = f" on the samples in {request.samples.folder.name}" if request.samples else None
    return el(
        ".compare.waiting",
        el("p", "Comparing with ", el("strong", request.label), where),
        el("progress", value=task.fraction, aria_label="Progress"),
        el("p.muted.clipped", task.stage),
        button("Cancel", **does("cancel_comparing")),
        key="progress",
    )


def _invitation(page: Page, error: str | None) -> Element:
    request = last_request(page)
    about = (
        "Find the node at which this model parts from another runtime, another precision, "
        "a second model or saved activations."
    )
    return el(
        ".compare.waiting",
        el("p.error-text", error, role="alert") if error else el("p.muted", about),
        el(
            ".buttons",
            request is not None
            and button(f"Compare with {request.label} again", **does("compare_again")),
            button("Choose what to compare with…", classes="primary", **shows(dialog="against")),
            button("On many samples…", **shows(dialog="samples", against=None)),
        ),
        key="invitation",
    )


def _result(page: Page, found: Compared | None, many: Swept | None) -> Element:
    offered = page.workspace.cached("listings", found, lambda: listings(found) if found else {})
    counts = {SAMPLES: ("Samples", len(many.sweep.samples))} if many else {}
    counts |= {name: (each.title, each.count) for name, each in offered.items()}
    request = last_request(page)
    is_about_samples = not offered or (request and (request.samples or request.sample))
    usual = next(iter(counts if is_about_samples else offered))
    chosen = name if (name := page.view.get("listing")) in counts else usual
    switches = [
        el(
            "button.switch",
            f"{title} ",
            el("span", f"{count:,}"),
            aria_pressed=name == chosen,
            **shows(listing=name),
        )
        for name, (title, count) in counts.items()
    ]
    if many and chosen == SAMPLES:
        top, body = sweep_verdict(page, many, found), _samples(page, many)
    else:
        assert found is not None
        top, body = verdict(found), _listed(page, found, chosen, offered[chosen])
    return el(
        ".compare",
        top,
        caveat(page, found, with_note=chosen not in ("notes", SAMPLES)),
        el(
            ".compare-bar",
            el(".switches", switches, title=found and coverage(found.comparison)),
            found is not None and [_continue(page, found), export_menu(found)],
            _is_running(page) and button("Cancel", classes="small", **does("cancel_comparing")),
        ),
        body,
        key="result",
    )


def _listed(page: Page, found: Compared, name: str, listing: Listing) -> Element:
    selection, cached = page.selection, page.workspace.cached
    selected = found.node_at(selection)
    node = found.graph.by_name.get(selected or "")
    listed = cached("listing", (found, name, selected), lambda: listing.build(selected))
    curve = cached("error curve", found, lambda: error_curve_of(found.comparison))
    step = found.graph.positions.get(node, -1) + 1 if node else None
    chart = cached("error chart", (found, step), lambda: error_chart(curve, step or None))
    classes = "wide" * listing.is_wide
    return el(".split", el(".listing", listed, key=name), chart, classes=classes, key="one")


def _samples(page: Page, many: Swept) -> Element:
    def build() -> Element:
        tables = sample_table(many.sweep, opened), frequency_table(many.sweep)
        return el(".split.even", tables, key="many")

    opened = many.sample(page)
    return page.workspace.cached("samples", (many, opened), build)


def _is_running(page: Page) -> bool:
    task = page.workspace.tasks.get(TASK)
    return task is not None and task.running


def _continue(page: Page, found: Compared) -> Child:
    ahead, count = mismatches_ahead(page, found), len(found.mismatches)
    if not ahead:
        symbol, text = "restart", "Back to first mismatch"
    else:
        symbol, text = "continue", f"Continue to {'first' if ahead == count else 'next'} mismatch"
    return count > 0 and button(
        icon(symbol),
        el("span", text),
        classes="small to-mismatch",
        title=f"{text}. It adds a breakpoint after each culprit.",
        aria_label=text,
        **does("continue_to_mismatch"),
    )
