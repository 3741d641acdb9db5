"""The Profile tab: its controls, its summary, and the choice of table or chart."""

import json
from collections.abc import Callable

from onnxstep.present.profile import TABLES, run_times
from onnxstep.profile import DEFAULT_RUNS, Report
from onnxstep.wording import amount_text, counted, seconds_text, size_text
from onnxstep_app.web import parts
from onnxstep_app.web.elements import (
    Child,
    Element,
    button,
    choice,
    does,
    el,
    empty_state,
    field,
    form,
    menu,
    menu_item,
    selects,
    shows,
)
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import path_field
from onnxstep_app.web.profile import charts
from onnxstep_app.web.profile.work import Outcome, is_stale, task_of
from onnxstep_app.web.tables import drawn
from onnxstep_app.web.tasks import Task

# A chart also takes the address of the selected node, which it marks.
_CHARTS: dict[str, Callable[[Report, str | None], Element]] = {
    "Timeline": charts.timeline,
    "Icicle": charts.icicle,
    "Memory": charts.memory,
}


@parts.tab("profile", "Profile", order=30)
def profile_tab(page: Page) -> Element:
    task = task_of(page)
    if task and task.running:
        return _progress(task)
    if task is None or task.result is None:
        return _invitation(task.error if task else None)
    outcome = task.result
    names = [name for name in (*TABLES, *_CHARTS) if name != "Kernels" or outcome.report.runtime]
    shown = name if (name := page.view.get("profile")) in names else names[0]
    return el(
        ".profile",
        el(".profile-bar", _switch(names, shown), _controls(outcome.report)),
        _summary(outcome.report),
        [el("p.profile-warning", text, role="alert") for text in _warnings(page, outcome)],
        el(".profile-view", _view(page, outcome.report, shown), key=shown, data_shows=shown),
    )


@parts.dialog("profile", "Profile")
def settings(page: Page) -> Element:
    sources = [("", "None"), ("onnxruntime", "Run onnxruntime"), ("file", "From a profile file")]
    source = page.view.get("profile_source") or ""
    runs = el("input", name="runs", value=str(DEFAULT_RUNS), inputMode="numeric")
    path = path_field("path", "Profile file", placeholder="onnxruntime_profile.json")
    return form(
        does("profile"),
        field("Timed runs", runs, "After one to warm up. Each node's time is its median."),
        field(
            "onnxruntime's times",
            choice(sources, name="runtime", value=source, data_bind="profile_source"),
        ),
        source == "file" and field("File", path, "As SessionOptions.enable_profiling writes it."),
        el(".buttons", button("Start", type="submit", classes="primary")),
    )


def _invitation(error: str | None) -> Element:
    return empty_state(
        el("p.error-text", error, role="alert")
        if error
        else el(
            "p",
            "Time every node, and count its operations and memory. Our times are NumPy's; "
            "onnxruntime's show what a deployment would take.",
        ),
        el(
            ".buttons.profile-start",
            button("Profile in NumPy", classes="primary", **does("profile")),
            button("With onnxruntime", **does("profile", runtime="onnxruntime")),
            button("With a profile file…", **shows(dialog="profile", profile_source="file")),
        ),
    )


def _progress(task: Task[Outcome]) -> Element:
    return empty_state(
        el("p", f"{task.stage}…", role="status"),
        el(
            ".buttons.profile-start",
            el("progress", value=task.fraction and round(task.fraction, 2), max=1),
            button("Cancel", classes="small", **does("cancel_profile")),
        ),
    )


def _switch(names: list[str], shown: str) -> Element:
    buttons = [el("button", n, aria_pressed=n == shown, **shows(profile=n)) for n in names]
    return el(".profile-switch", buttons, role="group", aria_label="Profile view")


def _controls(report: Report) -> Element:
    def saves(kind: str) -> dict[str, str]:
        return {"data_download": "profile_file", "data_arguments": json.dumps({"kind": kind})}

    return el(
        ".profile-controls",
        menu(
            "Colour graph",
            menu_item("By time in NumPy", **shows(colour="profile")),
            bool(report.runtime) and menu_item("By time in onnxruntime", **shows(colour="runtime")),
            menu_item("By FLOPs", **shows(colour="flops")),
        ),
        menu(
            "Export",
            menu_item("Chrome trace", "Opens in Perfetto", **saves("trace")),
            menu_item("CSV", "A row for each node", **saves("csv")),
        ),
        button("Again…", **shows(dialog="profile")),
    )


def _summary(report: Report) -> Element:
    ours, runtime, total = report.ours, report.runtime, report.ours.total
    runs = ours.run_seconds
    spread = run_times(report).capitalize()
    left_out = f"Without {', '.join(ours.uncounted)}" if ours.uncounted else None
    least = "at least " if left_out else ""
    return el(
        "p.profile-summary",
        _fact(seconds_text(total.seconds), f"in NumPy, {counted(len(runs), 'run')}", title=spread),
        runtime is not None
        and _fact(seconds_text(runtime.seconds), "in onnxruntime", title=runtime.source),
        _fact(least + amount_text(total.flops or 0, "FLOP"), "", title=left_out),
        _fact(amount_text(total.parameters), "parameters"),
        ours.peak is not None
        and _fact(size_text(total.live_bytes), "live at the peak", **selects(ours.peak.address)),
    )


def _fact(figure: str, words: str, **attributes: str | None) -> Child:
    return el("span", el("b", figure), f" {words}", **attributes)


def _warnings(page: Page, outcome: Outcome) -> list[str]:
    runtime, scenario = outcome.report.runtime, outcome.scenario
    warnings = [outcome.problem, *outcome.report.notes]
    if runtime and (scenario.edits or scenario.precision):
        warnings.append("onnxruntime ran the model as stored, without edits or another precision.")
    if is_stale(page, outcome):
        warnings.append("The edits or the precision have changed since this profile.")
    return [warning for warning in warnings if warning]


def _table(report: Report, name: str) -> Element:
    table = TABLES[name](report)
    if name == "Scopes" and not table.items:
        return empty_state("This model's node names and metadata tell of no scopes.")
    return drawn(table)


def _view(page: Page, report: Report, name: str) -> Element:
    if name in TABLES:
        return page.workspace.cached("profile", (report, name), lambda: _table(report, name))
    selection = page.selection
    address = selection.prefix + selection.node.name if selection and selection.node else None
    key = report, name, address
    return page.workspace.cached("profile", key, lambda: _CHARTS[name](report, address))
