"""Carries a session's work to a file and back, or over to another model or other inputs."""

import os
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from onnxstep.atomic import check_target
from onnxstep.debug import saved
from onnxstep.debug.breakpoints import Breakpoint, Check
from onnxstep.debug.cursor import Cursor
from onnxstep.debug.session import Session, cursor_of, feed_of, place, set_feed
from onnxstep.debug.stop import Stop
from onnxstep.errors import Error, ModelChangedError, ModelError
from onnxstep.execution.failures import NodeError
from onnxstep.execution.run import Run
from onnxstep.execution.scenario import Edit
from onnxstep.inputs.feed import Feed, frozen_copy
from onnxstep.model.digest import digest
from onnxstep.model.graph import Model
from onnxstep.model.hub import is_hub_address
from onnxstep.model.loader import ModelSource, load

_BREAKPOINT_PARTS = [each.name for each in fields(Breakpoint) if each.init]


def save(session: Session, path: str | os.PathLike[str]) -> None:
    cursor, model, feed = cursor_of(session), session.model, feed_of(session)
    check_target(path)
    scenario, stop = cursor.main.run.scenario, session.stop
    breakpoints = [each for each in session.breakpoints if can_be_saved(each)]
    state = {
        "model": {**_paths(model, Path(path)), "sha256": digest(model)},
        "inputs": [[name, saved.Stored(value)] for name, value in feed.values.items()],
        "generated": sorted(feed.generated),
        "tokens": feed.tokens,
        "seed": int(scenario.seed),
        "precision": scenario.precision and str(scenario.precision),
        "max_iterations": int(scenario.max_iterations),
        "breakpoints": [{**_parts(b), "hit_ticks": sorted(b.hit_ticks)} for b in breakpoints],
        "watches": session.watches,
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


def reopen(
    path: str | os.PathLike[str], model: ModelSource | None, memory: str | int | None
) -> Session:
    try:
        state = saved.read(path)
        opened = load(_find_model(state["model"], Path(path)) if model is None else model)
        is_same = digest(opened) == state["model"]["sha256"]
        if model is None and not is_same:
            raise ModelChangedError(
                f"{opened.path} has changed since {path} was saved. To keep the saved inputs, "
                "breakpoints and watches, name the model too: --with-model, or model= in Python."
            )
        session = _new_session(opened, state, memory)
        if is_same:
            _restore_place(session, state)
        return session
    except saved.DAMAGE as error:
        raise Error(f"{path} is damaged, or is not a saved session ({error}).") from error


def carry_over(old: Session, new: Session) -> list[str]:
    """Give a new session an old one's breakpoints and watches. Returns what didn't fit."""
    new.watches = list(old.watches)
    is_same_run = new.model is old.model and feed_of(new) is feed_of(old)
    notes = [
        f"The breakpoint '{each}' was dropped: it was about the earlier run."
        if isinstance(each.when, Check) and not is_same_run
        else _add_breakpoint(new, _parts(each))
        for each in old.breakpoints
    ]
    return [note for note in notes if note]


def _parts(breakpoint: Breakpoint) -> dict[str, Any]:
    return {name: getattr(breakpoint, name) for name in _BREAKPOINT_PARTS}


def _add_breakpoint(session: Session, parts: dict[str, Any]) -> str | None:
    place_parts = {name: parts[name] for name in _BREAKPOINT_PARTS if name != "enabled"}
    try:
        session.add_breakpoint(**place_parts).enabled = bool(parts["enabled"])
    except Error as error:
        return f"A breakpoint was dropped. {error}"
    return None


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


def _find_model(entry: dict[str, Any], session_path: Path) -> Path | str:
    if is_hub_address(address := entry.get("hub")):
        return str(address)
    if entry["path"] is None:
        raise ModelError(
            f"{session_path} was saved for a model without a file. Name the model too."
        )
    candidates = [session_path.parent / (entry["relative_path"] or ""), Path(entry["path"])]
    if found := next((each for each in candidates if each.is_file()), None):
        return found
    raise ModelError(
        f"The model of {session_path} is missing: {entry['path']} does not exist. "
        "If it has moved, name it too: --with-model, or model= in Python."
    )


def _positions(cursor: Cursor) -> list[int]:
    return [*(_positions(cursor.outer) if cursor.outer else ()), cursor.position]


def _edit_state(edit: Edit) -> dict[str, Any]:
    order = [part if isinstance(part, int) else "done" for part in edit.order]  # JSON has no Inf
    return {**vars(edit), "value": saved.Stored(edit.value), "order": order}


def _restored_edit(state: dict[str, Any]) -> Edit:
    order = tuple(float("inf") if part == "done" else int(part) for part in state["order"])
    return Edit(**{**state, "value": frozen_copy(state["value"]), "order": order})


def _new_session(model: Model, state: dict[str, Any], memory: str | int | None) -> Session:
    settings = {name: state[name] for name in ("seed", "precision", "max_iterations")}
    session = Session(model, dict(state["inputs"]), memory=memory, **settings)
    notes = [note for parts in state["breakpoints"] if (note := _add_breakpoint(session, parts))]
    tokens = tuple(map(tuple, state["tokens"]))
    set_feed(session, Feed(session.inputs, tuple(notes), frozenset(state["generated"]), tokens))
    session.watches = [str(text) for text in state["watches"]]
    return session


def _restore_place(session: Session, state: dict[str, Any]) -> None:
    plain = cursor_of(session).run
    scenario = replace(plain.scenario, edits=tuple(map(_restored_edit, state["edits"])))
    cursor = Cursor(Run(session.model, scenario, plain.store.budget))
    for breakpoint, parts in zip(session.breakpoints, state["breakpoints"], strict=True):
        breakpoint.hit_ticks = set(parts["hit_ticks"])
    try:
        for depth, position in enumerate(state["positions"]):
            cursor = (depth and cursor.side_view()) or cursor
            while cursor.position < position and cursor.run.extend():
                cursor.position += 1
        if state["stop"]["reason"] == "error":
            cursor.run.extend()
        place(session, cursor, _restored_stop(session, cursor, state["stop"]))
    except NodeError as error:
        place(session, cursor, cursor.failure(error))


def _restored_stop(session: Session, cursor: Cursor, state: dict[str, Any]) -> Stop:
    if state["reason"] == "end":
        return cursor.stop("end")
    if state["reason"] != "breakpoint":
        return cursor.stop_after("paused" if state["reason"] == "paused" else "step")
    index, before = state["breakpoint"], state["before"]
    address = cursor.upcoming if before else cursor.run.history.address(cursor.position - 1)
    breakpoint = None if index is None else session.breakpoints[index]
    return replace(cursor.stop("breakpoint", address, before), breakpoint=breakpoint)
