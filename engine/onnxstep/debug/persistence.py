"""Carries a session's work to a file and back."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from onnxstep.atomic import check_target
from onnxstep.debug import saved
from onnxstep.debug.breakpoints import Breakpoint, Trigger
from onnxstep.debug.cursor import Cursor
from onnxstep.debug.edits import UserEdit, typed
from onnxstep.debug.expressions import Expression
from onnxstep.debug.stop import Stop
from onnxstep.errors import Error, ModelChangedError, ModelError
from onnxstep.execution.address import DONE
from onnxstep.execution.failures import NodeError
from onnxstep.execution.precision import Policy, as_policy
from onnxstep.execution.precision.overrides import fitted
from onnxstep.execution.run import Run
from onnxstep.execution.scenario import Edit
from onnxstep.inputs.carrying import carried_feed
from onnxstep.inputs.feed import Feed, frozen_copy
from onnxstep.model.digest import digest
from onnxstep.model.graph import Model
from onnxstep.model.hub import is_hub_address
from onnxstep.model.loader import ModelSource, load
from onnxstep.model.program import MAIN, Program
from onnxstep.programs.building import calls_of, program_of
from onnxstep.programs.options import Calls

_BREAKPOINT_PARTS = [each.name for each in fields(Breakpoint) if each.init]
_EDIT_PARTS = ("prefix", "name", "index", "text")
_EDIT_FLAGS = ("reshapes", "is_supplied", "is_of_run")


def save(
    path: str | os.PathLike[str],
    feed: Feed,
    cursor: Cursor,
    stop: Stop,
    breakpoints: Iterable[Breakpoint],
    watches: list[str],
) -> None:
    check_target(path)
    model, scenario = cursor.main.run.model, cursor.main.run.scenario
    breakpoints = [each for each in breakpoints if can_be_saved(each)]
    state = {
        "model": {**_paths(model, Path(path)), "sha256": digest(model)},
        "calls": _calls_state(model, Path(path)),
        "inputs": [[name, saved.Stored(value)] for name, value in feed.values.items()],
        "generated": sorted(feed.generated),
        "tokens": feed.tokens,
        "seed": int(scenario.seed),
        "precision": scenario.precision and str(scenario.precision),
        "max_iterations": int(scenario.max_iterations),
        "breakpoints": [{**parts_of(b), "hit_ticks": sorted(b.hit_ticks)} for b in breakpoints],
        "watches": watches,
        "edits": [_edit_state(edit) for edit in scenario.edits],
        "positions": _positions(cursor),
        "stop": {
            "reason": stop.reason,
            "before": stop.before,
            "breakpoint": next(
                (i for i, b in enumerate(breakpoints) if b is stop.breakpoint), None
            ),
        },
    }
    saved.write(path, state)


def can_be_saved(breakpoint: Breakpoint) -> bool:
    return isinstance(breakpoint.when, str | None)


class MissingModelError(ModelError):
    """A session's model is not where it was."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name  # of its file, if it had one


class ReplacedModelError(ModelChangedError):
    """A session's model is not what it was."""

    def __init__(self, message: str, model: Model | None = None) -> None:
        super().__init__(message)
        self.model = model  # as it is now


def saved_model(state: dict[str, Any], path: Path, given: ModelSource | None) -> tuple[Model, bool]:
    """Return the model, and whether it is the very one that the session was saved on."""
    changed = []
    for source in _model_places(state["model"], path) if given is None else [given]:
        model = _with_calls(load(source), state.get("calls"), path)
        if (is_same := digest(model) == state["model"]["sha256"]) or given is not None:
            return model, is_same
        changed.append(model)
    raise ReplacedModelError(
        f"{changed[0].path} has changed since {path} was saved. To keep the saved work that still "
        "applies, name the model too: --with-model, or model= in Python.",
        changed[0],
    )


def _with_calls(model: Model, calls: dict[str, Any] | None, path: Path) -> Model:
    if not calls or isinstance(model, Program):
        return model
    files = {name: _model_places(entry, path)[0] for name, entry in calls["parts"].items()}
    return program_of(model, Calls(**calls["settings"] | files))


def saved_settings(state: dict[str, Any], model: Model) -> tuple[Feed, Policy | None, list[str]]:
    """Return the inputs and the precision, as far as they fit a model, and notes on the rest."""
    values, tokens = frozen_copy(dict(state["inputs"])), tuple(map(tuple, state["tokens"]))
    stored = Feed(values, (), frozenset(state["generated"]), tokens)
    feed, lost = carried_feed(stored, model, state["seed"])
    policy = as_policy(state["precision"])
    policy, unfit = fitted(policy, model) if policy else (None, [])
    return feed, policy, [*lost, *unfit]


def is_saved_on(path: Path, model: Model) -> bool:
    """Say whether a saved session is about this very model."""
    with saved.explaining_damage(path):
        return bool(saved.read(path)["model"]["sha256"] == digest(model))


def parts_of(breakpoint: Breakpoint) -> dict[str, Any]:
    return {name: getattr(breakpoint, name) for name in _BREAKPOINT_PARTS}


def triggers_on(
    model: Model, breakpoints: Iterable[dict[str, Any]]
) -> tuple[list[Trigger], list[str]]:
    """Return the breakpoints that fit a model, and a note on each that doesn't."""
    triggers, notes = [], []
    for parts in breakpoints:
        breakpoint = Breakpoint(
            **{name: parts[name] for name in _BREAKPOINT_PARTS if name in parts}
        )
        try:
            triggers.append(Trigger(model, breakpoint))
        except Error as error:
            notes.append(f"The breakpoint '{breakpoint}' no longer applies. {error}")
    return triggers, notes


def _calls_state(model: Model, session_path: Path) -> dict[str, Any] | None:
    if not isinstance(model, Program):
        return None
    others = {name: part for name, part in model.parts.items() if name != MAIN}
    if nameless := [name for name, part in others.items() if not part.path]:
        raise Error(f"A session can be saved only if {nameless[0]} is given as a file.")
    parts = {name: _paths(part, session_path) for name, part in others.items()}
    return {"settings": calls_of(model).settings(), "parts": parts}


def _paths(model: Model, session_path: Path) -> dict[str, str | None]:
    """Keep both, so that the session survives being moved alone or with its model."""
    paths: dict[str, str | None] = {"path": None, "relative_path": None}
    if model.hub:
        paths["hub"] = str(model.hub)
    if model.path:
        paths["path"] = str(model.path.absolute())
        with suppress(ValueError):  # on another drive
            relative = os.path.relpath(model.path.absolute(), session_path.absolute().parent)
            paths["relative_path"] = Path(relative).as_posix()
    return paths


def _model_places(entry: dict[str, Any], session_path: Path) -> Sequence[Path | str]:
    if is_hub_address(address := entry.get("hub")):
        return [str(address)]
    if entry["path"] is None:
        raise MissingModelError(
            f"{session_path} was saved for a model without a file. Name the model too."
        )
    folder, name = session_path.parent, PureWindowsPath(entry["path"]).name  # splits at / and \\
    candidates = [folder / (entry["relative_path"] or ""), Path(entry["path"]), folder / name]
    if found := {each.resolve(): each for each in candidates if each.is_file()}:
        return list(found.values())
    raise MissingModelError(
        f"The model of {session_path} is missing: {entry['path']} does not exist. "
        "If it has moved, name it too: --with-model, or model= in Python.",
        name,
    )


def _positions(cursor: Cursor) -> list[int]:
    return [*(_positions(cursor.outer) if cursor.outer else ()), cursor.position]


def _edit_state(edit: Edit) -> dict[str, Any]:
    order = [part if isinstance(part, int) else "done" for part in edit.order]  # JSON has no Inf
    state = {name: getattr(edit, name) for name in _EDIT_PARTS}
    state |= {"value": saved.Stored(edit.value), "order": order}
    if not isinstance(edit, UserEdit):
        return state
    return state | {
        **{name: getattr(edit, name) for name in _EDIT_FLAGS},
        "value": saved.Stored(None if edit.expression else edit.value),
        "expression": edit.expression and edit.expression.text,
        "addresses": list(edit.addresses.items()),
        "operands": [[name, saved.Stored(value)] for name, value in edit.operands.items()],
    }


def saved_edits(state: dict[str, Any]) -> list[Edit]:
    """They have yet to learn their tensors' types from a model."""
    return list(map(_restored_edit, state["edits"]))


def _restored_edit(state: dict[str, Any]) -> Edit:
    order = tuple(DONE if part == "done" else int(part) for part in state["order"])
    parts = {name: state[name] for name in _EDIT_PARTS}
    parts |= {"value": state.get("expression") or frozen_copy(state["value"]), "order": order}
    if "expression" not in state:
        return Edit(**parts)
    return UserEdit(
        **parts,
        **{name: state[name] for name in _EDIT_FLAGS},
        expression=state["expression"] and Expression(state["expression"]),
        addresses=dict(state["addresses"]),
        operands=frozen_copy(dict(state["operands"])),
    )


def saved_place(
    state: dict[str, Any], plain: Run, breakpoints: Sequence[Breakpoint]
) -> tuple[Cursor, Stop]:
    """Replay a run, with the saved edits, up to where it stood."""
    edits = tuple(typed(x, plain) if isinstance(x, UserEdit) else x for x in saved_edits(state))
    cursor = Cursor(Run(plain.model, replace(plain.scenario, edits=edits), plain.store.budget))
    for breakpoint, parts in zip(breakpoints, state["breakpoints"], strict=True):
        breakpoint.hit_ticks = set(parts["hit_ticks"])
    try:
        for depth, position in enumerate(state["positions"]):
            cursor = (depth and cursor.side_view()) or cursor
            while cursor.position < position and cursor.run.extend():
                cursor.position += 1
        if state["stop"]["reason"] == "error":
            cursor.run.extend()
        return cursor, _restored_stop(state["stop"], cursor, breakpoints)
    except NodeError as error:
        return cursor, cursor.failure(error)


def _restored_stop(
    state: dict[str, Any], cursor: Cursor, breakpoints: Sequence[Breakpoint]
) -> Stop:
    if state["reason"] == "end":
        return cursor.stop("end")
    if state["reason"] != "breakpoint":
        return cursor.stop_after("paused" if state["reason"] == "paused" else "step")
    index, before = state["breakpoint"], state["before"]
    address = cursor.upcoming if before else cursor.run.history.address(cursor.position - 1)
    breakpoint = None if index is None else breakpoints[index]
    return replace(cursor.stop("breakpoint", address, before), breakpoint=breakpoint)
