"""Starts profiling beside the session, and keeps and exports what it found."""

from dataclasses import dataclass, replace
from pathlib import Path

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
from onnxstep_app.web.commands import send_file
from onnxstep_app.web.inspector.export import file_name
from onnxstep_app.web.messages import explain
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import typed_path

TASK = "profile"
MOST_RUNS = 1000


@dataclass(frozen=True, eq=False)
class Outcome:
    report: Report
    scenario: Scenario
    problem: str | None = None  # why onnxruntime's times are missing


def report_of(page: Page) -> Report | None:
    outcome: Outcome | None = page.workspace.result_of(TASK)
    return outcome.report if outcome else None


def is_stale(page: Page, outcome: Outcome) -> bool:
    """Other inputs drop the task, but an edit or another precision doesn't."""
    then, now = outcome.scenario, page.run.scenario
    return (then.edits, then.precision) != (now.edits, now.precision)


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
            if recorded:
                raise  # it is of another model, and must not replace the profile before
            return replace(outcome, problem=explain(error))

    page.workspace.start_task(TASK, work)


def export(page: Page, kind: str) -> None:
    if (report := report_of(page)) is None:
        raise Error("There is no profile to save yet.")
    write, ending = (csv_table, "profile.csv") if kind == "csv" else (chrome_trace, "trace.json")
    send_file(file_name(Path(report.ours.model).stem, ending), write(report))


def _run_count(text: str) -> int:
    text = text.strip() or str(DEFAULT_RUNS)
    if not (text.isdecimal() and len(text) < 9 and 1 <= int(text) <= MOST_RUNS):
        raise Error(f"Give a number of runs from 1 to {MOST_RUNS:,}.")
    return int(text)
