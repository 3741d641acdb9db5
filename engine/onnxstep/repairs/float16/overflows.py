"""Judges each Inf and NaN: it is planted, alone, in the float32 run, and followed to its end.

That takes a run for each. So of very many, the later ones are planted in groups: one that does no
harm clears all of its members, and one that does is halved.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnxstep.execution.address import Address, Order
from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import Machine
from onnxstep.experiments.scores import RUINED, Score
from onnxstep.experiments.subsets import halves
from onnxstep.experiments.walking import Alter, Executed, walk
from onnxstep.progress import Beat, Progress
from onnxstep.repairs.float16.float32_statistics import Baseline, nonfinite
from onnxstep.repairs.float16.nonfinite_origins import Cause, NonfiniteOrigin, excess
from onnxstep.repairs.samples import Sample, beating
from onnxstep.tensors.metrics import EXACT_DB
from onnxstep.tensors.values import Value

FOLLOWED, FOLLOWED_STEPS = 16, 20_000  # so many are followed alone, or as many as take these steps
MORE_RUNS, RUNS_TO_FIND_ONE = 8, 32  # the second while none is known to be harmful


@dataclass(frozen=True)
class Overflow:
    """Nodes are given by address without iterations, but for `first_at`."""

    node: str
    first_at: str  # such as `loop[3]/body/add`
    tensor: str
    cause: Cause
    made: str
    elements: int
    largest: float | None
    harmless: bool | None  # None if it wasn't judged
    # The rest is known only if it was followed alone.
    impact_db: float | None = None  # the outputs' SQNR with this fault and no other
    path: tuple[str, ...] = ()  # the nodes that pass it on
    turns_nan_at: str | None = None
    ends_at: tuple[str, ...] = ()  # the nodes that take it in and give finite results
    outputs: tuple[str, ...] = ()  # the model's outputs that it reaches
    stops_at: str | None = None  # the node that fails because of it
    sample: int = 0  # in which it does most harm, counted from 0

    @property
    def mildness(self) -> tuple[int, float]:
        impact = EXACT_DB if self.impact_db is None else self.impact_db
        return [False, None, True].index(self.harmless), impact


class Judge:
    """An Inf or NaN is harmless if the outputs still reach the target."""

    def __init__(
        self, sample: Sample, baseline: Baseline, is_excused: bool, progress: Progress
    ) -> None:
        self._sample, self._baseline, self._is_excused = sample, baseline, is_excused
        self._progress = progress
        self._leader = self._new_machine()  # runs once what comes before any fault

    def all(self, origins: Sequence[NonfiniteOrigin]) -> dict[str, Overflow]:
        """Takes them in the order that they happen, and returns them by their nodes."""
        found = {each.node: _unfollowed(each, self._is_excused or None) for each in origins}
        alone = max(FOLLOWED, FOLLOWED_STEPS // max(len(self._sample.side.run.history), 1))
        groups = [origins[alone:]] if origins[alone:] and not self._is_excused else []
        groups += [[each] for each in reversed(origins[:alone])]
        runs, done, most_runs = 0, 0, alone + RUNS_TO_FIND_ONE
        while groups and runs < most_runs:
            group, runs = groups.pop(), runs + 1
            beat = beating(self._progress, "Following each Inf and NaN", done, len(origins))
            if len(group) == 1:
                found[group[0].node] = overflow = self._follow(group[0], beat)
                most_runs = most_runs if overflow.harmless else alone + MORE_RUNS
            elif self._are_harmless(group, beat):
                found |= {each.node: _unfollowed(each, True) for each in group}
            else:
                groups += reversed(halves(group))
                continue
            done += len(group)
        return found

    def _follow(self, origin: NonfiniteOrigin, beat: Beat) -> Overflow:
        machine, impact = self._machine_before([origin], beat), self._sample.impact
        trail, reached, stops_at, score = _Trail(origin, self._baseline), [], None, RUINED
        try:
            for step in walk(machine, _planting([origin])):
                trail.add(step)
                beat()
            outputs, before = machine.outputs(), impact.baseline
            reached = [n for n, x in outputs.items() if nonfinite(x).beyond(nonfinite(before[n]))]
            score = impact.score(outputs)
        except NodeError as error:
            stops_at = error.address.call.prefix(iterations=False) + error.address.node.name
        return replace(
            _unfollowed(origin, self._is_excused or self._is_met(score)),
            impact_db=score.db,
            path=tuple(trail.path),
            turns_nan_at=trail.turns_nan_at,
            ends_at=tuple(trail.ends),
            outputs=tuple(reached),
            stops_at=stops_at,
        )

    def _are_harmless(self, origins: Sequence[NonfiniteOrigin], beat: Beat) -> bool:
        machine = self._machine_before(origins, beat)
        try:
            for _ in walk(machine, _planting(origins)):
                beat()
        except NodeError:
            return False
        return self._is_met(self._sample.impact.score(machine.outputs()))

    def _machine_before(self, origins: Sequence[NonfiniteOrigin], beat: Beat) -> Machine:
        """Return a float32 run that is about to reach the first of some origins."""
        start, machine = min(each.first.order[:-1] for each in origins), self._new_machine()
        if _place(self._leader) > start:
            self._leader = self._new_machine()
        while not self._leader.finished and _place(self._leader) < start:
            self._leader.advance()
            beat()
        machine.frame = self._leader.frame.copy()
        return machine

    def _new_machine(self) -> Machine:
        sample = self._sample
        return Machine(sample.model, sample.under(sample.scenario.precision))

    def _is_met(self, score: Score) -> bool:
        return self._sample.scorer.goal.measured([score]).is_met


def _place(machine: Machine) -> Order:
    return (*machine.frame.call.order, machine.frame.position)


def _unfollowed(origin: NonfiniteOrigin, harmless: bool | None) -> Overflow:
    what = origin.tensor, origin.cause, origin.made, origin.elements, origin.largest
    return Overflow(origin.node, str(origin.first), *what, harmless)


def _planting(origins: Sequence[NonfiniteOrigin]) -> Alter:
    nodes = {origin.first.node for origin in origins}
    marks = {key: each for origin in origins for key, each in origin.marks.items()}

    def plant(address: Address, name: str, value: Value) -> Value:
        found = marks.get((str(address), name)) if address.node in nodes else None
        return value if found is None else found.onto(value)

    return plant


class _Trail:
    def __init__(self, origin: NonfiniteOrigin, baseline: Baseline) -> None:
        self.path: dict[str, None] = {}
        self.ends: dict[str, None] = {}
        self.turns_nan_at: str | None = None
        self._origin, self._baseline = origin, baseline
        self._begun = False

    def add(self, step: Executed) -> None:
        self._begun = self._begun or step.node is self._origin.first.node
        if not self._begun or not step.outputs:
            return
        if not self._tainted(step, step.node.inputs, step.inputs):
            return
        carried = self._tainted(step, step.node.outputs, step.outputs)
        (self.path if carried else self.ends)[step.site] = None
        is_inf = self._origin.made != "NaN" and self.turns_nan_at is None
        if is_inf and any(nonfinite(x).nans for x in carried):
            self.turns_nan_at = step.site

    def _tainted(
        self, step: Executed, names: Sequence[str], values: Sequence[Value]
    ) -> list[Value]:
        pairs = zip(names, values, strict=True)
        return [x for name, x in pairs if excess(self._baseline, step.address, name, x)]
