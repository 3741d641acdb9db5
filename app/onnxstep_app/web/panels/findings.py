"""The Findings tab: what is wrong with the model, what the run contradicts, and the checks."""

from dash import MATCH, Input, callback, html

from onnxstep.checks import CheckResult, Checks, run_checks
from onnxstep.comparison import UNCACHED
from onnxstep.debug import Session
from onnxstep.model import Finding
from onnxstep.present import Line, checks as described
from onnxstep.present.card import TONES
from onnxstep.programs import script_of
from onnxstep_app.tabs import Badge, tab
from onnxstep_app.web import results
from onnxstep_app.web.commands import clicked, run_action, run_command
from onnxstep_app.web.compare.choosing import compare_with
from onnxstep_app.web.controls import Children, button, muted, shows
from onnxstep_app.web.page import Page, current_page

TASK = "checks"
_SEVERITIES = ["error", "warning", "note"]
_FAULTY = ["failed", "warning"]
_WORST_FIRST = [*_FAULTY, "passed", "skipped"]
_ABOUT = "The checks try other sizes, a batch, padding, a cache, onnxruntime and float16."


def _badge(session: Session) -> Badge:
    page = current_page()
    task = page.workspace.tasks.get(TASK)
    found: list[str] = [each.severity for each in page.findings if each.severity != "note"]
    found += [x.status for x in _unlisted(page) if x.status in _FAULTY]
    is_bad = "error" in found or "failed" in found
    return Badge(len(found), is_bad, is_busy=bool(task and task.running))


@tab("Findings", name="findings", order=90, badge=_badge)
def findings_tab(session: Session) -> Children:
    page = current_page()
    checks: Checks | None = page.workspace.result_of(TASK)
    found = sorted(page.findings, key=lambda each: _SEVERITIES.index(each.severity))
    if checks:  # they have read the weights that a note says were left
        found = [x for x in found if x.severity != "note" or x in page.model.findings]
    ran = sorted(_unlisted(page), key=lambda each: _WORST_FIRST.index(each.status))
    nothing = "No faults in the model, and the run has contradicted none of its declared types."
    listing = [
        _findings(found) if found or checks else muted(nothing, "no-findings"),
        _checks(page, [each for each in ran if each.status in _FAULTY]),
        _findings(checks.unreached if checks else []),
        _checks(page, [each for each in ran if each.status not in _FAULTY]),
    ]
    body = html.Div(listing, className="listing")
    return html.Div([_bar(page, checks), body], className="result")


def _unlisted(page: Page) -> list[CheckResult]:
    """Return the checks that have been run, but for those whose findings are listed anyway."""
    checks: Checks | None = page.workspace.result_of(TASK)
    said = [each.message for each in page.findings]
    ran = checks.checks if checks else []
    return [each for each in ran if not each.message.startswith(tuple(said))]


def _bar(page: Page, checks: Checks | None) -> html.Div:
    task = page.workspace.tasks.get(TASK)
    if task and task.running:
        return html.Div(results.task_progress(TASK, task), className="fix")
    said = html.P(checks.summary) if checks and not (task and task.error) else None
    start = button("Check again" if checks else "Run the checks", "small", id="run-checks")
    return html.Div([said or results.invitation(_ABOUT, task), start], className="fix")


def _findings(found: list[Finding]) -> html.Div:
    shown = [
        results.line(Line(each.message, TONES[each.severity]), each.node, each.tensor)
        for each in found[: results.MOST_LINES]
    ]
    return results.findings(shown, len(found))


def _checks(page: Page, ran: list[CheckResult]) -> html.Div:
    return html.Div([_check(page, each) for each in ran], className="findings checks")


def _check(page: Page, check: CheckResult) -> html.Div:
    said = results.line(described.line(check), next(iter(check.nodes), None))
    return html.Div([said, _offer(page, check)], className="check")


def _offer(page: Page, check: CheckResult) -> Children:
    """Return the click that stands for the check's command."""
    match check.more:
        case ["precision", *_]:
            return button("Study", "small", **shows(tab="precision"))
        case ["compare", _, against, *_]:
            is_of_calls = script_of(page.model) is not None
            if check.name == "runtime" or is_of_calls == (against == UNCACHED):
                return button("Compare", "small", id={"compare-check": against})
    return None


@callback(Input("run-checks", "n_clicks"), prevent_initial_call=True)
def start_checks(_: int) -> None:
    run_action(_start)


@callback(Input({"compare-check": MATCH}, "n_clicks"), prevent_initial_call=True)
def compare_check(_: int) -> None:
    run_command(compare_with, clicked(), then={"tab": "compare"})


def _start(page: Page) -> None:
    run, feed = page.run, page.feed
    parts = run.model, feed, run.scenario, run.store.budget
    page.workspace.start_task(TASK, lambda progress: run_checks(*parts, progress))
