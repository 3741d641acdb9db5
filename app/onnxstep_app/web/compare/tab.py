"""The Compare tab: the verdict, the lists and the chart."""

from typing import Any

from dash import Input, callback, html

from onnxstep.debug import Session
from onnxstep.present.comparison import coverage
from onnxstep.wording import shortened
from onnxstep_app.tabs import Badge, tab
from onnxstep_app.web import parts, results
from onnxstep_app.web.commands import run_command
from onnxstep_app.web.compare import sweeping
from onnxstep_app.web.compare.chart import error_chart
from onnxstep_app.web.compare.compared import TASK, Compared, compared
from onnxstep_app.web.compare.exports import export_menu
from onnxstep_app.web.compare.lists import listings
from onnxstep_app.web.compare.requests import Request, last_request
from onnxstep_app.web.compare.sample_lists import sample_lists
from onnxstep_app.web.compare.stepping import mismatches_ahead
from onnxstep_app.web.compare.sweeping import Swept, swept
from onnxstep_app.web.compare.verdict import caveat, sweep_verdict, verdict
from onnxstep_app.web.components import Icon
from onnxstep_app.web.controls import Children, aria, button, buttons, does, shows
from onnxstep_app.web.page import Page, current_page
from onnxstep_app.web.results import Listing
from onnxstep_app.web.tasks import Task

SAMPLES = "samples"


def _badge(session: Session) -> Badge:
    page = current_page()
    found = compared(page)
    return Badge(len(found.comparison.culprits) if found else 0, True, _is_running(page))


@tab("Compare", name="compare", order=10, badge=_badge)
def compare_tab(session: Session) -> html.Div:
    page = current_page()
    task, request = page.workspace.tasks.get(TASK), last_request(page)
    # The list of samples stays up while one of them is being opened.
    if task and task.running and request and not (request.sample and swept(page)):
        return _progress(request, task)
    found, many = compared(page), swept(page)
    return _result(page, found, many) if found or many else _invitation(page, task)


@callback(Input("compare-again", "n_clicks"), prevent_initial_call=True)
def compare_again(_: int) -> None:
    run_command(sweeping.compare_again)


@callback(Input("sweep-again", "n_clicks"), prevent_initial_call=True)
def sweep_again(_: int) -> None:
    run_command(sweeping.sweep_again)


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


def _progress(request: Request, task: Task[Compared]) -> html.Div:
    where = f" on the samples in {request.samples.folder.name}" if request.samples else None
    what = html.P(["Comparing with ", html.Strong(request.label), where])
    return results.waiting("compare", [what, *results.task_progress(TASK, task)])


def _invitation(page: Page, task: Task[Compared] | None) -> html.Div:
    request = last_request(page)
    about = (
        "Find the node at which this model parts from another runtime, another precision, "
        "a second model or saved activations."
    )
    offers = [
        request is not None
        and button(f"Compare with {shortened(request.label, 40)} again", id="compare-again"),
        button("Choose what to compare with…", "primary", **shows(dialog="against")),
        button("On many samples…", **shows(dialog="samples", against=None)),
    ]
    return results.waiting("compare", [results.invitation(about, task), buttons(offers)])


def _result(page: Page, found: Compared | None, many: Swept | None) -> html.Div:
    selected, cached = found.node_at(page.selection) if found else None, page.workspace.cached
    own = cached("listings", (found, selected), lambda: listings(found, selected) if found else {})
    offered = ({SAMPLES: _samples(page, many)} if many else {}) | own
    request = last_request(page)
    is_about_samples = not own or (request and (request.samples or request.sample))
    name = results.chosen(page, "listing", offered, None if is_about_samples else next(iter(own)))
    if many and name == SAMPLES:
        top, body = sweep_verdict(page, many, found), offered[name].build()
    else:
        assert found is not None
        top = verdict(found)
        body = results.beside_chart(name, offered[name], lambda: error_chart(page, found, selected))
    bar: list[Children] = [
        results.switches("listing", offered, name, title=found and coverage(found.comparison)),
        found and _continue(page, found),
        found and export_menu(found),
        _is_running(page) and results.cancel_button(TASK),
    ]
    note = caveat(page, found, with_note=name not in ("notes", SAMPLES))
    children = [top, note, html.Div(bar, className="compare-bar"), body]
    return html.Div(children, className="result compare")


def _samples(page: Page, many: Swept) -> Listing:
    return Listing(
        "Samples", len(many.sweep.samples), lambda: sample_lists(many, many.sample(page))
    )


def _is_running(page: Page) -> bool:
    task = page.workspace.tasks.get(TASK)
    return task is not None and task.running


def _continue(page: Page, found: Compared) -> Children:
    ahead, count = mismatches_ahead(page, found), len(found.mismatches)
    if not ahead:
        symbol, text = "restart", "Back to first mismatch"
    else:
        symbol, text = "continue", f"Continue to {'first' if ahead == count else 'next'} mismatch"
    return count > 0 and button(
        [Icon(symbol), html.Span(text)],
        "small to-mismatch",
        title=f"{text}. It adds a breakpoint after each culprit.",
        **aria(label=text),
        **does("continue_to_mismatch"),
    )
