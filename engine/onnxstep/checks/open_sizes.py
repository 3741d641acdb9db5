"""Runs a model at other sizes, to see that each axis that it declares open really is."""

from collections.abc import Iterator

from onnxstep.checks.baked_sizes import Baked, cause_of_failure, leads_to, losses
from onnxstep.checks.results import Outcome
from onnxstep.checks.rows import mixes_rows
from onnxstep.checks.scopes import site, subject as named
from onnxstep.checks.subject import SkippedError, Subject
from onnxstep.checks.traces import Trace, shape_of
from onnxstep.inputs.resizing import ODD_STEP, OpenSize
from onnxstep.inputs.sizing import is_named
from onnxstep.tensors.values import describe
from onnxstep.wording import listed

SHORT = 3  # tokens, which is less than any length that is traced
_NEED_ROOM = ("Conv", "Pool", "TopK", "STFT", "Pad", "Unfold")  # and fail on what is too small
_CURE = "Export it again with that size taken from the input, or declare the axis fixed."


def check_open_sizes(subject: Subject) -> Outcome:
    if not subject.sizes:
        raise SkippedError("The inputs leave no size open.")
    is_otherwise = subject.is_beyond_us or subject.is_explained or subject.fails_on_values
    if subject.base.failure and not is_otherwise:
        return _first_failure(subject)
    if subject.base.stop:
        subject.need_outputs()
    found, tried = [], []
    for size in subject.sizes:
        runs = {other: subject.trace(size.at(other).inputs) for other in _others(size)}
        faults = list(_Judge(subject, size, runs).faults())
        subject.broken_sizes += [size] * any(each.status == "failed" for each in faults)
        lengths = sorted([size.size, *(n for n, run in runs.items() if not run.failure)])
        tried.append(f"'{size.name}' at {listed((f'{n:,}' for n in lengths), '', most=4)}")
        found += faults
    fine = Outcome("passed", f"It runs with {'; '.join(tried)}.")
    return min(found, key=lambda each: each.status != "failed", default=fine)


def _others(size: OpenSize) -> list[int]:
    """A size of 1 broadcasts, and so both hides faults and has its own."""
    if size.is_batch:
        return [2, 3] if size.size == 1 else [size.size + 1, 1]
    is_short = size.others[0] == size.size + ODD_STEP and size.size > SHORT
    return [size.others[0], SHORT] if is_short else size.others


def _first_failure(subject: Subject) -> Outcome:
    """With no run that works, another that fails still shows which node loses a size."""
    base = subject.base
    others = (subject.trace(size.at(size.others[0]).inputs) for size in subject.sizes)
    causes = [cause_of_failure(base, other) for other in others]
    cause = min(causes, key=lambda each: each.kind == "fails")
    sizes = listed((f"'{size.name}' = {size.size:,}" for size in subject.sizes), "")
    start = f"It fails at the {'generated' if subject.is_generated else 'given'} sizes, {sizes}"
    return _failed(start, cause, base)._replace(more=["run"])


def _failed(start: str, cause: Baked, run: Trace) -> Outcome:
    assert run.failure is not None
    last = site(*run.failure.address)
    if cause.kind != "fails":
        said = f"{start}: {cause}, so {cause.effect}, and {named(*run.failure.address)} fails."
    elif cause.constant:
        said = f"{start}: {cause}."
    else:
        return Outcome("failed", f"{start}. {run.failure}", [last])
    cure = "Squeeze only the axes that are meant." if cause.kind == "squeezes" else _CURE
    return Outcome("failed", f"{said} {cure}", list(dict.fromkeys([cause.node, last])))


class _Judge:
    def __init__(self, subject: Subject, size: OpenSize, runs: dict[int, Trace]) -> None:
        self._subject, self._base, self._size, self._runs = subject, subject.base, size, runs

    def faults(self) -> Iterator[Outcome]:
        size = self._size
        for other, run in self._runs.items():
            start = f"'{size.name}' is declared open, but at {other:,}"
            found = self._failure(start, other, run) if run.failure else self._silent(start, other)
            if found:
                lengths = [(each, each.size) for each in self._subject.sizes] + [(size, other)]
                dims = {axis.key: n for each, n in lengths for axis in each.axes}
                options = (word for key, n in dims.items() for word in ("--dim", f"{key}={n}"))
                yield found._replace(more=["run", *options])

    def _failure(self, start: str, other: int, run: Trace) -> Outcome | None:
        size, cause = self._size, cause_of_failure(run, self._base)
        found = _failed(f"{start} it fails", cause, run)
        assert run.failure is not None
        if size.is_batch or cause.kind != "fails":
            return found
        rest_work = all(not each.failure for each in self._runs.values() if each is not run)
        if other < size.size and rest_work and _is_too_small(run, self._base):
            return None
        if other > size.size and rest_work and len(self._runs) > 1 and self._is_limit(cause):
            return Outcome("warning", f"{start} it passes a limit. {run.failure}", found.nodes)
        if not cause.constant and not self._subject.trace(size.at(2 * size.size).inputs).failure:
            message = f"'{size.name}' can be {size.size:,} or twice that, but not {other:,}."
            return Outcome("warning", f"{message} {run.failure}", found.nodes)
        return found

    def _is_limit(self, cause: Baked) -> bool:
        """A table of positions ends somewhere. A cut that is baked in was seen as a loss."""
        return cause.step.address.node.op not in ("Reshape", "Expand", "Split")

    def _silent(self, start: str, other: int) -> Outcome | None:
        found = list(losses(self._base, self._runs[other]))
        for loss in found:
            if why := self._harm(loss, other):
                message = f"{start} {why}: {loss}, so {loss.effect}. {_CURE}"
                return Outcome("failed", message, [loss.node])
        for loss in found if other > self._size.size > 1 else ():
            if loss.kind == "pins" and loss.size == self._size.size:
                message = f"{start} the size is lost: {loss}, so {loss.effect}."
                return Outcome("warning", message, [loss.node])
        return None

    def _harm(self, loss: Baked, other: int) -> str | None:
        if loss.kind in ("mixes", "pools"):
            return "its values are mixed up" if loss.kind == "mixes" else "some of it is ignored"
        for name, value in self._runs[other].outputs.items():
            if self._is_stuck(name, other, loss) and leads_to(loss, [name]):
                return f"the output '{name}' is {describe(value)}"
        may_mix = loss.kind == "folds" and self._size.is_batch
        return "rows are mixed" if may_mix and mixes_rows(self._subject) else None

    def _is_stuck(self, name: str, other: int, loss: Baked) -> bool:
        """Say whether an axis of an output should have moved, and stayed as a node holds it."""
        size, runs = self._size, (self._base, self._runs[other])
        old, new = (shape_of(run.outputs[name]) or () for run in runs)
        if not old or len(old) != len(new) or (size.size, other) in zip(old, new, strict=True):
            return False
        keys = {axis.key for axis in size.axes if is_named(axis)}
        declared = self._subject.model.graph.type_of(name).shape or ()
        tied = [axis for axis, symbol in enumerate(declared[: len(old)]) if symbol in keys]
        tied += [0] * (size.is_batch and loss.kind == "folds")
        return any(old[axis] == new[axis] == loss.size for axis in tied)


def _is_too_small(run: Trace, base: Trace) -> bool:
    """A kernel needs room, and strides may leave nothing of a short input."""
    assert run.failure is not None
    emptied = (
        0 in (new or ()) and 0 not in (old or ())
        for name in run.steps.keys() & base.steps.keys()
        for new, old in zip(run.steps[name].outputs, base.steps[name].outputs, strict=False)
    )
    return any(word in run.failure.address.node.op for word in _NEED_ROOM) or any(emptied)
