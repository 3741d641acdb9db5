"""The Compare tab: the verdict, the lists and the chart."""

from typing import Any

from onnxstep_app.report import words
from onnxstep_app.report.course import course_of
from onnxstep_app.web import parts
from onnxstep_app.web.compare.chart import error_chart
from onnxstep_app.web.compare.compared import TASK, Compared, compared
from onnxstep_app.web.compare.exports import export_menu
from onnxstep_app.web.compare.lists import listings
from onnxstep_app.web.compare.requests import last_request
from onnxstep_app.web.compare.stepping import mismatches_ahead
from onnxstep_app.web.elements import Child, Element, button, does, el, icon, selects, shows
from onnxstep_app.web.page import Page
from onnxstep_app.web.tasks import Task


def _title(page: Page) -> Child:
    task, found = page.workspace.tasks.get(TASK), compared(page)
    count = len(found.comparison.culprits) if found else 0
    is_running = task is not None and task.running
    return "Compare", is_running and el("span.spinner"), count > 0 and el("span.count.bad", count)


@parts.tab("compare", _title, order=10)
def compare_tab(page: Page) -> Element:
    task = page.workspace.tasks.get(TASK)
    if found := compared(page):
        return _result(page, found)
    if task and not task.error:
        return _progress(page, task)
    return _invitation(page, task.error if task else None)


@parts.feed("comparison", when="stepping")
def state(page: Page) -> dict[str, Any] | None:
    """Tells the script when to bring up the tab, and what to show once there is a result."""
    request, found = last_request(page), compared(page)
    if request is None or TASK not in page.workspace.tasks:
        return None
    culprits = found.comparison.culprits if found else []
    weighed = sum(each.impact_db is not None for each in culprits)
    is_unmoved = not page.cursor.position
    return {
        "id": request.id,
        "done": found is not None,
        "colour": "impact" if weighed > 1 else "total_error" if culprits else None,
        "culprit": found.place_of(culprits[0]) if found and culprits and is_unmoved else None,
    }


def _progress(page: Page, task: Task[Compared]) -> Element:
    request = last_request(page)
    return el(
        ".compare.waiting",
        el("p", "Comparing with ", el("strong", request.label if request else "")),
        el("progress", value=task.fraction, aria_label="Progress"),
        el("p.muted.clipped", task.stage),
        button("Cancel", **does("stop_comparing")),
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
        ),
        key="invitation",
    )


def _result(page: Page, found: Compared) -> Element:
    selection, cached = page.selection, page.workspace.cached
    node = selection.node if selection and selection.graph is found.graph else None
    offered = listings(found)
    chosen = name if (name := page.view.get("listing")) in offered else next(iter(offered))
    switches = [
        el(
            "button.switch",
            f"{listing.title} ",
            el("span", f"{listing.count:,}"),
            aria_pressed=name == chosen,
            **shows(listing=name),
        )
        for name, listing in offered.items()
    ]
    selected = node.name if node else None
    listed = cached("listing", (found, chosen, selected), lambda: offered[chosen].build(selected))
    course = cached("course", found, lambda: course_of(found.comparison))
    step = found.graph.positions.get(node, -1) + 1 if node else None
    return el(
        ".compare",
        _verdict(found),
        _drift(page, found) or (chosen != "notes" and _first_note(found)),
        el(
            ".compare-bar",
            el(".switches", switches, title=words.coverage(found.comparison)),
            _continue(page, found),
            export_menu(found),
        ),
        el(
            ".split",
            el(".listing", listed, key=chosen),
            cached("error chart", (found, step), lambda: error_chart(course, step or None)),
            classes="wide" * offered[chosen].is_wide,
        ),
        key="result",
    )


def _verdict(found: Compared) -> Element:
    """The worst culprit's name is a link, wherever the sentence has it."""
    comparison = found.comparison
    content: list[Child] = [comparison.summary]
    for name in comparison.culprits[0].nodes if comparison.culprits else ():
        before, has_name, after = comparison.summary.partition(f"'{name}'")
        if has_name:
            content = [before, el("a", name, role="link", **selects(name)), after]
    symbol = icon("error" if comparison.culprits else "check")
    return el(
        ".verdict",
        symbol,
        el("p", content, title=comparison.summary),
        id="verdict",
        data_verdict=comparison.verdict,
    )


def _first_note(found: Compared) -> Child:
    notes = found.comparison.notes
    return bool(notes) and el(
        "button.first-note",
        icon("note"),
        el("span.clipped", notes[0]),
        title=notes[0],
        **shows(listing="notes"),
    )


def _drift(page: Page, found: Compared) -> Child:
    if not (drift := found.drift(page)):
        return None
    text = f"These figures are from before the run's {drift} changed, so its values may differ."
    again = el("button.link", "Compare again", **does("compare_again"))
    return el(".drift", icon("warning"), el("span", text), again, role="status")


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
