"""Starts a repair's tasks: the search, and writing one of its points."""

import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

from onnxstep.atomic import check_target
from onnxstep.errors import Error
from onnxstep.inputs import Samples
from onnxstep.model import is_hub_address, load_from_hub
from onnxstep.progress import Progress
from onnxstep.repairs import Point, Repair, Repairer, load_copy
from onnxstep_app.web.jobs import ask_first
from onnxstep_app.web.judging import Judged
from onnxstep_app.web.page import Page

SEARCH, WRITE = "repair search", "repair file"


@dataclass(frozen=True)
class Settings:
    copy: Path | None = None
    judged: Judged = field(default_factory=Judged)
    mask: str | None = None
    samples: Samples | None = None  # in place of the run's own inputs
    max_size: int | None = None
    mapping: Path | None = None


@dataclass(eq=False)
class Searched:
    repairer: Repairer
    settings: Settings
    best: Point
    picked: Point  # which is shown, and would be saved
    lock: threading.Lock = field(default_factory=threading.Lock)  # a cancelled write may linger


def searched(page: Page) -> Searched | None:
    found: Searched | None = page.workspace.result_of(SEARCH)
    return found


def written(page: Page) -> Repair | None:
    """Return the file of the picked point, if that has been saved."""
    found, file = searched(page), page.workspace.result_of(WRITE)
    return file[1] if found and file and file[0] is found.picked else None


def start_search(page: Page, settings: Settings) -> None:
    model, run, path, samples = page.model, page.run, settings.copy, settings.samples
    assert path is not None
    goal = settings.judged.goal(needs_target=True)
    scenario = replace(run.scenario, edits=(), precision=None)
    if samples:
        samples.names()  # so that a wrong folder is refused while its form is still open
    opened = None if is_hub_address(path) else load_copy(path)
    budget = run.lend_memory()

    def work(progress: Progress) -> Searched:
        copy = opened or load_from_hub(path, progress)
        names, feeds = samples.read_all(model, scenario.seed) if samples else ([], [])
        scenarios = [replace(scenario, inputs=each.values) for each in feeds] or [scenario]
        repairer = Repairer(
            model,
            copy,
            scenarios,
            names,
            goal,
            progress,
            mask=settings.mask,
            mapping=settings.mapping,
            max_size=settings.max_size,
            memory=budget,
        )
        best = repairer.search(goes_beyond=True)
        progress("Done", 1, 1)  # the last chance to be cancelled, and keep the search before
        page.workspace.drop_task(WRITE)
        return Searched(repairer, settings, best, best)

    page.workspace.start_task(SEARCH, work)


def pick(page: Page, place: int) -> None:
    found = _required(page)
    if place in range(len(found.repairer.curve)):
        found.picked = found.repairer.curve[place]


def start_writing(page: Page, target: Path) -> None:
    found = _required(page)
    point, repairer = found.picked, found.repairer
    with page.model.ledger.open(), repairer.copy.ledger.open():
        check_target(target)
    if target.exists():
        ask_first(f"{target} exists, and would be lost.", "Replace it")

    def work(progress: Progress) -> tuple[Point, Repair]:
        with found.lock:
            repairer.progress = progress
            return point, repairer.write(point, target)

    page.workspace.start_task(WRITE, work)


def _required(page: Page) -> Searched:
    if (found := searched(page)) is None:
        raise Error("That repair is gone, since the model or its inputs changed. Start another.")
    return found
