"""The Precision tab: a verdict, the lists and chart behind it, and the way to a fix."""

from dash import MATCH, Input, callback, html

from onnxstep.debug import Session
from onnxstep.present import study as wording
from onnxstep.repairs import Rescue
from onnxstep.wording import counted, percent
from onnxstep_app.tabs import Badge, tab
from onnxstep_app.web import results
from onnxstep_app.web.commands import clicked, run_action, run_command
from onnxstep_app.web.components import Icon
from onnxstep_app.web.controls import (
    Children,
    box,
    button,
    buttons,
    muted,
    pressable,
    selects,
    shows,
)
from onnxstep_app.web.names import name_label
from onnxstep_app.web.page import Page, current_page
from onnxstep_app.web.precision import studying
from onnxstep_app.web.precision.chart import range_chart
from onnxstep_app.web.precision.lists import listings
from onnxstep_app.web.precision.studying import (
    SEARCH,
    STUDY,
    WRITE,
    Studied,
    rescued,
    studied,
    task_of,
    written,
)
from onnxstep_app.web.precision.switching import policy_of


def _badge(session: Session) -> Badge:
    page = current_page()
    tasks, result = [task_of(page, name) for name in (STUDY, SEARCH, WRITE)], studied(page)
    harmful = sum(each.harmless is False for each in result.found.overflows) if result else 0
    return Badge(harmful, True, any(task and task.running for task in tasks))


@tab("Precision", name="precision", order=20, badge=_badge)
def precision_tab(session: Session) -> html.Div:
    page = current_page()
    task = task_of(page, STUDY)
    if task and task.running:
        return results.waiting("precision", results.task_progress(STUDY, task))
    if result := studied(page):
        return _result(page, result, task.error if task else None)
    about = "Find what a 16-bit type breaks in this model, and the few nodes to keep in float32."
    offers = [
        button("Try float16", "primary", id={"try-precision": "fp16"}),
        button("Try bfloat16", id={"try-precision": "bf16"}),
        button("Options…", **shows(dialog="study")),
    ]
    return results.waiting("precision", [results.invitation(about, task), buttons(offers)])


@callback(Input({"try-precision": MATCH}, "n_clicks"), prevent_initial_call=True)
def try_precision(_: int) -> None:
    run_action(studying.start_study, clicked())


@callback(Input("find-fix", "n_clicks"), prevent_initial_call=True)
def find_fix(_: int) -> None:
    run_action(studying.start_search)


@callback(Input("apply-fix", "n_clicks"), prevent_initial_call=True)
def apply_fix(_: int) -> None:
    run_command(studying.apply_rescue, then={"colour": "precision"})


@callback(Input("fix-as-code", "n_clicks"), prevent_initial_call=True)
def fix_as_code(_: int) -> None:
    run_action(studying.start_converter, then={"dialog": "block_list"})


def _result(page: Page, result: Studied, error: str | None) -> html.Div:
    cached, rescue = page.workspace.cached, rescued(page)
    offered = cached("precision lists", (result, rescue), lambda: listings(result.found, rescue))
    name = results.chosen(page, "precision_list", offered)
    children = [
        _verdict(result),
        error and results.failure(STUDY, f"The new study failed, so this is the last. {error}"),
        box("fix", _fix(page, result), className="fix"),
        results.switches("precision_list", offered, name),
        results.beside_chart(name, offered[name], lambda: range_chart(page, result)),
    ]
    return html.Div(children, className="result precision")


def _verdict(result: Studied) -> html.Div:
    found = result.found
    headline, detail = wording.verdict(found)
    children = [
        Icon("error" if found.is_degraded else "check"),
        html.P([html.Strong(headline), f" {detail} ", *_lead(result)]),
        button("Options…", "small", **shows(dialog="study")),
    ]
    return box("precision-verdict", children, className=f"summary {'is-bad' * found.is_degraded}")


def _lead(result: Studied) -> list[Children]:
    """Name the node to look at first."""
    found = result.found
    if first := found.first_harmful:
        words, node = "First harmful overflow: ", first.node
    elif found.is_degraded and found.culprits:
        words, node = "Most impact: ", found.culprits[0].node
    elif (misses := found.near_misses) and misses[0].node:
        share = percent(1 / misses[0].headroom)
        words, node = f"Near miss: {share} of the limit at ", misses[0].node
    else:
        return []
    return [words, pressable(name_label(node), role="link", **selects(node))]


def _fix(page: Page, result: Studied) -> list[Children]:
    for name in (SEARCH, WRITE):
        if (task := task_of(page, name)) and task.running:
            return results.task_progress(name, task)
    if rescue := rescued(page):
        return _rescue(page, result, rescue)
    text, offer = "No node needs to be kept in float32.", "Prepare the converted model"
    if result.found.is_degraded:
        text, offer = "Search for a small set of nodes to keep in float32.", "Find a fix"
    failure = _failure(page, SEARCH)
    return [
        muted(text) if failure is None else failure,
        button(offer, "small primary", id="find-fix"),
    ]


def _rescue(page: Page, result: Studied, rescue: Rescue) -> list[Children]:
    file, is_applied = written(page), policy_of(page) == rescue.policy
    sentences = [wording.rescue(rescue), *wording.caveats(rescue)]
    text = " ".join([*sentences, wording.written(file, file.path.name)] if file else sentences)
    apply = "In use" if is_applied else "Step with it"
    return [
        Icon("check" if rescue.metric.is_met else "warning"),
        html.P([text, " ", _failure(page, WRITE)], title=counted(rescue.runs, "forward run")),
        button(apply, "small", id="apply-fix", disabled=is_applied),
        rescue.policy.name == "fp16" and button("As code…", "small", id="fix-as-code"),
        button("Save model…", "small primary", **shows(dialog="mixed")),
    ]


def _failure(page: Page, name: str) -> html.Span | None:
    task = task_of(page, name)
    return (
        html.Span(task.error, className="error-text", role="alert") if task and task.error else None
    )
