"""Starts profiling beside the session, and keeps and exports what it found."""

import io
from dataclasses import dataclass, replace
from pathlib import Path

from flask import Response, send_file

from onnxstep.errors import Error
from onnxstep.execution import Scenario
from onnxstep.profile import (
    DEFAULT_RUNS,
    PROFILERS,
    Report,
    RuntimeProfile,
    attach,
    check_installed,
    chrome_trace,
    csv_table,
    profile,
    profile_runtime,
    read_profile,
)
from onnxstep.progress import Progress
from onnxstep_app.web import parts
from onnxstep_app.web.inspector.export import file_name
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import typed_path
from onnxstep_app.web.tasks import Task

MOST_RUNS = 1000


@dataclass(frozen=True, eq=False)
class Outcome:
    report: Report
    scenario: Scenario
    problem: str | None = None  # why onnxruntime's times are missing


def task_of(page: Page) -> Task[Outcome] | None:
    return page.workspace.tasks.get("profile")


def report_of(page: Page) -> Report | None:
    task = task_of(page)
    return task.result.report if task and task.result else None


def is_stale(page: Page, outcome: Outcome) -> bool:
    """Other inputs drop the task, but an edit or another precision doesn't."""
    then, now = outcome.scenario, page.run.scenario
    return (then.edits, then.precision) != (now.edits, now.precision)


@parts.action("profile")
def start(page: Page, runs: str = "", runtime: str = "", path: str = "") -> None:
    """Time our kernels, and add those of `runtime`: a runtime's name, or "file"."""
    count = _run_count(runs)
    if runtime in PROFILERS:
        check_installed(runtime)
    recorded = read_profile(typed_path(path)) if runtime == "file" else None
    model, scenario = page.model, page.run.scenario

    def theirs(progress: Progress) -> RuntimeProfile | None:
        if runtime in PROFILERS:
            return profile_runtime(runtime, model, scenario.inputs, count, progress)
        return recorded

    def work(progress: Progress) -> Outcome:
        ours = profile(model, scenario, count, progress)
        outcome = Outcome(Report(ours), scenario)
        try:
            found = theirs(progress)
            return replace(outcome, report=Report(ours, found and attach(ours, found)))
        except Error as error:
            return replace(outcome, problem=str(error))

    page.workspace.start_task("profile", work)


@parts.action("cancel_profile")
def cancel(page: Page) -> None:
    page.workspace.drop_task("profile")


@parts.query("profile_file", uses_session=False)
def profile_file(page: Page, kind: str) -> Response:
    if (report := report_of(page)) is None:
        raise Error("There is no profile to save yet.")
    write, ending = (csv_table, "profile.csv") if kind == "csv" else (chrome_trace, "trace.json")
    name = file_name(Path(report.ours.model).stem, ending)
    data = io.BytesIO(write(report))
    return send_file(data, "application/octet-stream", as_attachment=True, download_name=name)


def _run_count(text: str) -> int:
    text = text.strip() or str(DEFAULT_RUNS)
    if not (text.isdecimal() and len(text) < 9 and 1 <= int(text) <= MOST_RUNS):
        raise Error(f"Give a number of runs from 1 to {MOST_RUNS:,}.")
    return int(text)
