"""Decides what a dropped or opened model is to the one that is open, and asks where it can't."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from onnxstep.model import MAIN, Model, parts_of
from onnxstep_app.web.drops.generating import generation_of, with_part
from onnxstep_app.web.drops.placing import waiting, with_weights
from onnxstep_app.web.drops.sorting import are_related, missing_weights, weight_files
from onnxstep_app.web.jobs import ask_first, ask_which
from onnxstep_app.web.opened import main_model
from onnxstep_app.web.page import Page
from onnxstep_app.web.restarting import confirm_leaving


class Roles(NamedTuple):
    opened: Model | None = None  # in the place of the open one
    keeps_work: bool = False
    second: Model | None = None  # to compare with


def roles_of(page: Page, models: Sequence[Model]) -> Roles:
    if len(models) == 1:
        return _role_in_calls(page, models[0]) or _role_of_one(page, models[0], may_compare=True)
    if generation := generation_of(models, page.model):
        if _plain_name(generation) == _plain_name(page.model):
            return Roles(generation, keeps_work=True)
        confirm_leaving(page.workspace)
        return Roles(generation)
    choices = {str(place): each.name for place, each in enumerate(models)}
    is_pair = len(models) == 2 and are_related(*models)
    question = "Which model is the reference? It is opened, and compared with the other."
    place = int(ask_which(question if is_pair else "Which model should be opened?", choices))
    roles = _role_of_one(page, models[place], may_compare=False)
    return roles._replace(second=models[1 - place] if is_pair else None)


def keeps_work(page: Page, model: Model) -> bool:
    """For a model that was opened by its path, whose name alone says less than a dropped one's."""
    current = main_model(page)
    if model.path and current.path and model.path.resolve() == current.path.resolve():
        return True
    if page.workspace.has_unsaved_work and are_related(model, current):
        return _ask(model, current, may_compare=False) == "export"
    confirm_leaving(page.workspace)
    return False


def _role_in_calls(page: Page, model: Model) -> Roles | None:
    """It may be a new export of a generation's encoder or later decoder, or one that it lacks."""
    parts = parts_of(page.model)
    for name, part in parts.items():
        if _plain_name(part) == _plain_name(model):
            return None if name == MAIN else Roles(with_part(page.model, name, model), True)
    if generation := generation_of([*parts.values(), model], page.model):
        choices = {"join": "Generate text with them together", "alone": "Take it by itself"}
        if ask_which(f"{model.name} goes with {page.model.name}.", choices) == "join":
            return Roles(generation, keeps_work=True)
    return None


def _role_of_one(page: Page, model: Model, may_compare: bool) -> Roles:
    current, has_work = main_model(page), page.workspace.has_unsaved_work
    if not are_related(model, current):
        confirm_leaving(page.workspace)
        return Roles(model)
    if _plain_name(model) == _plain_name(current):
        return Roles(model, keeps_work=True)
    role = _ask(model, current, may_compare) if may_compare or has_work else "open"
    return Roles(second=model) if role == "compare" else Roles(model, role == "export")


def _ask(model: Model, current: Model, may_compare: bool) -> str:
    choices = {"compare": f"Compare {current.name} with it"} if may_compare else {}
    choices["export"] = "Open it as a new export, keeping the inputs, edits and breakpoints"
    choices["open"] = "Open it afresh, without them"
    return ask_which(f"{model.name} looks like another version of {current.name}.", choices)


def _plain_name(model: Model) -> str:
    """A browser numbers a second download, as in "model (1).onnx"."""
    return re.sub(r" ?\(\d+\)", "", model.name)


def joined(page: Page, model: Model, dropped: Sequence[Path]) -> tuple[Model, list[Path]]:
    """Return a model with its weights from this drop or an earlier one, and those files."""
    missing, earlier = missing_weights(model), waiting(page.workspace).weights
    files = {name: earlier[name] for name in missing if name in earlier}
    files |= {path.name: path for path in dropped if path.name in weight_files(model)}
    if not files and len(missing) == len(dropped) == 1:
        question = f"{model.name} keeps its weights in '{missing[0]}', not in '{dropped[0].name}'."
        ask_first(question, "Use that file anyway")
        files = {missing[0]: dropped[0]}
    return with_weights(page.workspace, model, files), list(files.values())
