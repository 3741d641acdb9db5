"""Judges each Inf and NaN: it is planted, alone, in the float32 run, and followed to its end."""

from collections.abc import Sequence
from dataclasses import dataclass

from onnxstep.execution.address import Address
from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import Machine
from onnxstep.experiments.scores import RUINED
from onnxstep.experiments.walking import Executed, walk
from onnxstep.repairs.float16.float32_statistics import Baseline, nonfinite
from onnxstep.repairs.float16.nonfinite_origins import Cause, NonfiniteOrigin, excess
from onnxstep.repairs.samples import Beat, Sample
from onnxstep.tensors.values import Value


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
    harmless: bool
    impact_db: float  # the outputs' SQNR with this fault and no other
    path: tuple[str, ...]  # the nodes that pass it on
    turns_nan_at: str | None
    ends_at: tuple[str, ...]  # the nodes that take it in and give finite results
    outputs: tuple[str, ...]  # the model's outputs that it reaches
    stops_at: str | None  # the node that fails because of it
    sample: int = 0  # in which it does most harm, counted from 0


def judge(
    origin: NonfiniteOrigin, sample: Sample, baseline: Baseline, is_excused: bool, beat: Beat
) -> Overflow:
    """Follow an Inf or NaN. It is harmless if the outputs still reach the target."""

    def plant(address: Address, name: str, value: Value) -> Value:
        marks = (
            origin.marks.get((str(address), name)) if address.node is origin.first.node else None
        )
        return value if marks is None else marks.onto(value)

    machine = Machine(sample.model, sample.under(sample.scenario.precision))
    trail, reached, stops_at, score = _Trail(origin, baseline), [], None, RUINED
    try:
        for step in walk(machine, plant):
            trail.add(step)
            beat()
        outputs, before = machine.outputs(), sample.impact.baseline
        reached = [n for n, x in outputs.items() if nonfinite(x).beyond(nonfinite(before[n]))]
        score = sample.impact.score(outputs)
    except NodeError as error:
        stops_at = error.address.call.prefix(iterations=False) + error.address.node.name
    return Overflow(
        node=origin.node,
        first_at=str(origin.first),
        tensor=origin.tensor,
        cause=origin.cause,
        made=origin.made,
        elements=origin.elements,
        largest=origin.largest,
        harmless=is_excused or sample.scorer.goal.measured([score]).is_met,
        impact_db=score.db,
        path=tuple(trail.path),
        turns_nan_at=trail.turns_nan_at,
        ends_at=tuple(trail.ends),
        outputs=tuple(reached),
        stops_at=stops_at,
    )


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
