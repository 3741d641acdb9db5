"""Makes the run that a list of edits leads to, sharing what it can with an earlier run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from onnxstep.debug.cursor import Cursor
from onnxstep.debug.edits import UserEdit, check_fit, current_value, find_tensor, placed
from onnxstep.errors import Error
from onnxstep.execution.address import DONE, Order, locate_tensor
from onnxstep.execution.failures import NodeError
from onnxstep.execution.run import Run
from onnxstep.execution.scenario import Edit
from onnxstep.tensors.values import Value


def forked(run: Run, edits: Sequence[Edit]) -> Run:
    differing = set(edits) ^ set(run.scenario.edits)
    if not differing and tuple(edits) == run.scenario.edits:
        return run
    tick = run.history.first_from(min((edit.order for edit in differing), default=()))
    return run.fork(replace(run.scenario, edits=tuple(edits)), tick)


def rerun(run: Run, edits: Sequence[Edit]) -> Run:
    """Return the run of some edits, in which each `t[...]` has the value that they lead to.

    The executor keeps only the values that nodes still need, so those are read here, beforehand.
    """
    edits = list(edits)
    for place in sorted(range(len(edits)), key=lambda place: edits[place].order):
        edit = edits[place]
        if isinstance(edit, UserEdit) and edit.addresses:
            run = forked(run, _seen_by(edits, place))
            edits[place] = _with_operands(edit, run)
    return forked(run, edits)


def with_edit(run: Run, edit: UserEdit) -> Run:
    """Return a run with one more edit, or raise Error to say why that doesn't fit."""
    for address in edit.addresses.values():
        _operand(run, address)
    check_fit(_with_operands(edit, run), run)
    return rerun(run, [*run.scenario.edits, edit])


def _seen_by(edits: Sequence[Edit], place: int) -> list[Edit]:
    """Those that come earlier, and later ones that can't lead back to this one."""
    edit = edits[place]
    return [
        each
        for at, each in enumerate(edits)
        if (each.order, at) < (edit.order, place)
        or (each.tensor != edit.tensor and not (isinstance(each, UserEdit) and each.addresses))
    ]


def _with_operands(edit: UserEdit, run: Run) -> UserEdit:
    operands = {}
    for name, address in edit.addresses.items():
        with suppress(Error):  # the run will stop at this edit and say so, if it gets that far
            operands[name] = _operand(run, address)
    is_same = operands.keys() == edit.operands.keys()
    if is_same and all(edit.operands[name] is value for name, value in operands.items()):
        return edit
    return replace(edit, operands=operands)


def _operand(run: Run, address: str) -> Value:
    call, name = find_tensor(Cursor(run), address)
    run.extend_to(run.made_at(call, name))
    return run.value(call, name)


def carried(edits: Sequence[Edit], run: Run, is_same_run: bool) -> tuple[Run, list[str]]:
    """Give a run that has no edits those that apply to it. Returns a note on each that doesn't."""
    kept: dict[Edit, Edit] = {}
    notes = []
    for edit in sorted(edits, key=lambda edit: edit.order):
        try:
            run = _carry(edit, run, is_same_run)
            kept[edit] = run.scenario.edits[-1]
        except Error as error:
            notes.append(f"The edit '{edit}' no longer applies. {error}")
    return rerun(run, [kept[edit] for edit in edits if edit in kept]), notes


def _carry(edit: Edit, run: Run, is_same_run: bool) -> Run:
    if not isinstance(edit, UserEdit) and is_same_run:  # such as a forced token
        return forked(run, [*run.scenario.edits, edit])
    if not isinstance(edit, UserEdit) or (edit.is_of_run and not is_same_run):
        raise Error("Its value came from the earlier run.")
    location = locate_tensor(run.model, edit.tensor)
    if location.static_prefix and not edit.prefix:
        raise Error(f"The main graph has no tensor '{edit.name}'.")
    for address in edit.addresses.values():
        locate_tensor(run.model, address)
    try:
        call, name = find_tensor(Cursor(run), edit.tensor)
        is_supplied = current_value(run, call, name) is None
        return with_edit(run, placed(edit, run, call, is_supplied))
    except NodeError:  # an earlier node fails. The edit waits for that to be mended
        producer = location.graph.producers.get(location.name)
        step: Order = (location.graph.positions[producer], DONE) if producer else ()
        return forked(run, [*run.scenario.edits, replace(edit, order=location.order + step)])
