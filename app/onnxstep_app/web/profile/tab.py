"""The Profile tab: its controls, its summary, and the choice of table or chart."""

from typing import Any

from dash import MATCH, Input, Output, State, callback, html

from onnxstep.debug import Session
from onnxstep.present import Section
from onnxstep.present.profile import TABLES, run_times
from onnxstep.profile import DEFAULT_RUNS, Report
from onnxstep.wording import amount_text, counted, seconds_text, size_text
from onnxstep_app.tabs import tab
from onnxstep_app.web import results
from onnxstep_app.web.charts import plot
from onnxstep_app.web.commands import clicked, run_action
from onnxstep_app.web.controls import (
    Children,
    aria,
    box,
    busy,
    button,
    buttons,
    choice_field,
    data,
    empty_state,
    form,
    menu,
    menu_item,
    path_field,
    pressable,
    selects,
    shows,
    text_field,
)
from onnxstep_app.web.dialogs import dialog
from onnxstep_app.web.page import Page, current_page
from onnxstep_app.web.profile import charts, work
from onnxstep_app.web.profile.work import TASK, Outcome

# A chart also takes the address of the selected node, which it marks.
_CHARTS = {"Timeline": charts.timeline, "Icicle": charts.icicle, "Memory": charts.memory}
_SOURCES = [("", "None"), ("onnxruntime", "Run onnxruntime"), ("file", "From a profile file")]


@tab("Profile", name="profile", order=30)
def profile_tab(session: Session) -> html.Div:
    page = current_page()
    task = page.workspace.tasks.get(TASK)
    if task and task.running:
        return results.waiting("", results.task_progress(TASK, task))
    if task and task.latest:
        return _result(page, task.latest, task.error)
    about = (
        "Time every node, and count its operations and memory. Our times are NumPy's; "
        "onnxruntime's show what a deployment would take."
    )
    offers = [
        button("Profile in NumPy", "primary", id={"profile-with": ""}),
        button("With onnxruntime", id={"profile-with": "onnxruntime"}),
        button("With a profile file…", **shows(dialog="profile", profile_source="file")),
    ]
    return results.waiting("", [results.invitation(about, task), buttons(offers)])


@callback(Input({"profile-with": MATCH}, "n_clicks"), prevent_initial_call=True)
def profile_with(_: int) -> None:
    run_action(work.start, "", clicked())


@callback(Input({"export-profile": MATCH}, "n_clicks"), prevent_initial_call=True)
def export_profile(_: int) -> None:
    run_action(work.export, clicked())


@dialog("profile", "Profile")
def settings(page: Page) -> html.Form:
    source = page.view.get("profile_source") or ""
    medians = "After one to warm up. Each node's time is its median."
    path = path_field(
        "profile-path",
        "Profile file",
        placeholder="onnxruntime_profile.json",
        hint="As SessionOptions.enable_profiling writes it.",
        takes=["profile"],
    )
    fields = [
        text_field("profile-runs", "Timed runs", DEFAULT_RUNS, hint=medians),
        choice_field("profile-source", "onnxruntime's times", _SOURCES, source),
        box("profile-file", path, hidden=hide_file(source)),
    ]
    return form("profile", fields, "Start")


@callback(
    Output("profile-file", "hidden"), Input("profile-source", "value"), prevent_initial_call=True
)
def hide_file(source: str) -> bool:
    return source != "file"


@callback(
    Output("profile-error", "children"),
    Input("profile-submit", "n_clicks"),
    State("profile-runs", "value"),
    State("profile-source", "value"),
    State("profile-path", "value"),
    running=busy("profile"),
    prevent_initial_call=True,
)
def submit_profile(_: int, runs: str, source: str, path: str) -> str:
    return run_action(work.start, runs, source, path, then={"profile_source": source})


def _result(page: Page, outcome: Outcome, error: str | None) -> html.Div:
    report = outcome.report
    names = [name for name in (*TABLES, *_CHARTS) if name != "Kernels" or report.runtime]
    shown = name if (name := page.view.get("profile")) in names else names[0]
    warnings = _warnings(page, outcome)
    view = _view(page, report, shown)
    children = [
        html.Div([_switch(names, shown), _controls(report)], className="profile-bar"),
        _summary(report),
        error and results.failure(TASK, f"The new profile failed, so this is the last. {error}"),
        html.Div([html.P(text, className="profile-warning", role="alert") for text in warnings]),
        box(f"profile-{shown}", view, className="profile-view", **data(shows=shown)),
    ]
    return html.Div(children, className="profile")


def _switch(names: list[str], shown: str) -> html.Div:
    choices = [html.Button(x, **aria(pressed=x == shown), **shows(profile=x)) for x in names]
    return html.Div(choices, className="profile-switch", role="group", **aria(label="Profile view"))


def _controls(report: Report) -> html.Div:
    colours = [
        menu_item("By time in NumPy", **shows(colour="profile")),
        bool(report.runtime) and menu_item("By time in onnxruntime", **shows(colour="runtime")),
        menu_item("By FLOPs", **shows(colour="flops")),
    ]
    exports = [
        menu_item("Chrome trace", "Opens in Perfetto", id={"export-profile": "trace"}),
        menu_item("CSV", "A row for each node", id={"export-profile": "csv"}),
    ]
    again = button("Again…", **shows(dialog="profile"))
    menus = [menu("Colour graph", colours), menu("Export", exports), again]
    return html.Div(menus, className="profile-controls")


def _summary(report: Report) -> html.P:
    ours, runtime, total = report.ours, report.runtime, report.ours.total
    runs = counted(len(ours.run_seconds), "run")
    left_out = f"Without {', '.join(ours.uncounted)}" if ours.uncounted else None
    least = "at least " if left_out else ""
    live = _fact(size_text(total.live_bytes), "live at the peak")
    facts = [
        _fact(seconds_text(total.seconds), f"in NumPy, {runs}", run_times(report).capitalize()),
        runtime and _fact(seconds_text(runtime.seconds), "in onnxruntime", runtime.source),
        _fact(least + amount_text(total.flops or 0, "FLOP"), "", left_out),
        _fact(amount_text(total.parameters), "parameters"),
        pressable(live, **selects(ours.peak.address)) if ours.peak else None,
    ]
    return html.P(list[Any](facts), className="profile-summary")


def _fact(figure: str, words: str, title: str | None = None) -> html.Span:
    return html.Span([html.B(figure), f" {words}"], title=title)


def _warnings(page: Page, outcome: Outcome) -> list[str]:
    runtime, scenario = outcome.report.runtime, outcome.scenario
    warnings = [outcome.problem, *outcome.report.notes]
    if runtime and (scenario.edits or scenario.precision):
        warnings.append("onnxruntime ran the model as stored, without edits or another precision.")
    if work.is_stale(page, outcome):
        warnings.append("The edits or the precision have changed since this profile.")
    return [warning for warning in warnings if warning]


def _view(page: Page, report: Report, name: str) -> Children:
    cached = page.workspace.cached
    if name in TABLES:
        table = cached("profile table", (report, name), lambda: TABLES[name](report))
        if name == "Scopes" and not table.items:
            return empty_state("This model's node names and metadata tell of no scopes.")
        return results.section(name, Section(table=table), table)
    selection = page.selection
    address = selection.prefix + selection.node.name if selection and selection.node else None
    key = report, name, address
    return plot(name, cached("profile chart", key, lambda: _CHARTS[name](report, address)))
