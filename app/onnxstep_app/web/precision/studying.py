"""Starts and stops a study's tasks: explaining, searching, writing and trying the converter."""

import math
from dataclasses import dataclass, replace
from typing import Any

from onnxstep.atomic import check_target
from onnxstep.errors import Error
from onnxstep.execution import Policy
from onnxstep.inputs import Feed, Samples
from onnxstep.progress import Progress
from onnxstep.repairs import (
    Explanation,
    MixedPrecisionFinder,
    Rescue,
    Written,
    try_converter,
    write_mixed,
)
from onnxstep_app.web import parts
from onnxstep_app.web.jobs import ask_first
from onnxstep_app.web.judging import Judged
from onnxstep_app.web.page import Page
from onnxstep_app.web.paths import typed_path
from onnxstep_app.web.precision.switching import policy_of, switch
from onnxstep_app.web.restarting import restart
from onnxstep_app.web.tasks import Task

STUDY, SEARCH, WRITE = "precision study", "precision search", "precision file"
CONVERT = "precision converter"
_USUAL = Judged()


@dataclass(frozen=True, eq=False)
class Studied:
    finder: MixedPrecisionFinder
    found: Explanation
    settings: dict[str, Any]  # as the form sent them
    feeds: list[tuple[str, Feed]]  # the run's own inputs, then each sample, with what to call it


def task_of(page: Page, name: str) -> Task[Any] | None:
    return page.workspace.tasks.get(name)


def studied(page: Page) -> Studied | None:
    task = task_of(page, STUDY)
    return task.latest if task else None


def rescued(page: Page) -> Rescue | None:
    task = task_of(page, SEARCH)
    return task.result if task else None


def written(page: Page) -> Written | None:
    task = task_of(page, WRITE)
    return task.result if task else None


def start_study(
    page: Page,
    to: str,
    judged: Judged = _USUAL,
    mask: str = "",
    samples: str = "",
    with_overrides: bool = False,
) -> None:
    model, run, own, first = page.model, page.run, policy_of(page), page.feed
    policy = Policy(to, own.overrides if own and with_overrides else ())
    goal = judged.goal(needs_target=True)
    folder = Samples(typed_path(samples)) if samples.strip() else None
    names = folder.names() if folder else []
    scenario, budget = replace(run.scenario, edits=()), run.lend_memory()
    settings = {"to": to, "judged": judged, "mask": mask, "samples": samples}

    def work(progress: Progress) -> Studied:
        feeds = [folder.read(model, name, scenario.seed) for name in names if folder]
        others = [replace(scenario, inputs=feed.values) for feed in feeds]
        finder = MixedPrecisionFinder(
            model,
            [scenario, *others],
            policy,
            goal=goal,
            mask=mask or None,
            memory=budget,
            progress=progress,
        )
        found = finder.explain(progress)
        progress("Done", 1, 1)  # the last chance to be cancelled, and keep the study before
        for name in (SEARCH, WRITE, CONVERT):
            page.workspace.drop_task(name)
        named = [(f"the sample '{name}'", feed) for name, feed in zip(names, feeds, strict=True)]
        return Studied(finder, found, settings, [("the inputs that you had", first), *named])

    page.workspace.start_task(STUDY, work)


def start_search(page: Page) -> None:
    page.workspace.start_task(SEARCH, _required(page).finder.rescue)


def start_writing(page: Page, path: str) -> None:
    finder, rescue, target = _required(page).finder, _required_rescue(page), typed_path(path)
    with page.model.ledger.open():
        check_target(target)
    if target.exists():
        ask_first(f"{target} exists, and would be lost.", "Replace it")
    page.workspace.start_task(WRITE, lambda progress: write_mixed(finder, rescue, target, progress))


def start_converter(page: Page) -> None:
    finder, rescue = _required(page).finder, _required_rescue(page)
    if task_of(page, CONVERT) is None:
        page.workspace.start_task(CONVERT, lambda progress: try_converter(finder, rescue, progress))


@parts.command("go_to_overflow")
def go_to_overflow(page: Page, address: str) -> str:
    """Run in the studied precision to just after the node that makes an Inf."""
    study, own = _required(page), policy_of(page)
    policy = study.found.policy.overridden(own.overrides if own else ())
    sample = next((each.sample for each in study.found.overflows if each.first_at == address), 0)
    name, feed = study.feeds[sample]
    if feed is page.feed:
        notes = [switch(page, policy)]
    else:
        tasks = (STUDY, SEARCH, WRITE, CONVERT)  # they are about every sample
        notes = restart(page.workspace, kept_tasks=tasks, inputs=feed, precision=policy)
        notes.insert(0, f"Now running on {name}, where this happens.")
    session = page.session
    paused = [each for each in session.breakpoints if each.enabled]
    try:
        for each in paused:
            each.enabled = False
        if session.run_to(address).reason == "breakpoint":
            session.step()
    finally:
        for each in paused:
            each.enabled = True
    if (tick := page.cursor.last_tick()) is not None and math.isfinite(page.run.peak(tick)):
        notes.append("It stays finite here, with your overrides and edits.")
    return " ".join(notes).strip()


def apply_rescue(page: Page) -> str:
    return switch(page, _required_rescue(page).policy)


def _required(page: Page) -> Studied:
    if (found := studied(page)) is None:
        raise Error("That study is gone, since the model or its inputs changed. Start another.")
    return found


def _required_rescue(page: Page) -> Rescue:
    if (found := rescued(page)) is None:
        raise Error("Search for a fix first.")
    return found
