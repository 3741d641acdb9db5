"""One pass over the graph that finds every tensor's total and local error.

Each tensor that they have takes the place of ours as soon as it is compared, so every region is
run once, on their values of its inputs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from onnxstep.comparison.pairing import DRAWN, Pairing, in_type_of
from onnxstep.comparison.results import Status, TensorResult
from onnxstep.comparison.rounding import Arbiter
from onnxstep.comparison.tolerance import Grade
from onnxstep.execution.failures import NodeError
from onnxstep.experiments.regions import in_order, upstream
from onnxstep.experiments.sides import walk_nodes
from onnxstep.experiments.spill import Spill
from onnxstep.model.graph import Node
from onnxstep.progress import Progress
from onnxstep.tensors import metrics
from onnxstep.tensors.values import Value

ABSENT = "the other side doesn't have it"
AFTER_DRAW = "it depends on random numbers that the other side doesn't give"


@dataclass
class Survey:
    local: Spill  # our results on their inputs, of the tensors whose error is created
    tensors: dict[str, TensorResult] = field(default_factory=dict)
    grades: dict[str, Grade] = field(default_factory=dict)
    nearer: dict[str, Literal["ours", "theirs"] | None] = field(default_factory=dict)
    excused: list[str] = field(default_factory=list)  # beyond tolerance, but only by rounding
    failures: list[str] = field(default_factory=list)  # of our nodes on their values


def survey(pairing: Pairing, budget: int, progress: Progress) -> Survey:
    graph = pairing.graph
    surveyor = _Surveyor(pairing, Survey(Spill(budget)))
    for name in graph.inputs:
        if name in pairing.known:
            surveyor.compare_input(name)
    nodes = in_order(graph, upstream(graph, pairing.known))
    for done, _ in enumerate(walk_nodes(nodes, pairing.given, surveyor.run_node), 1):
        progress("Comparing", done, len(nodes))
    found = surveyor.found.tensors
    inputs = {name: found[name] for name in graph.inputs if name in found}
    surveyor.found.tensors = inputs | {
        name: found.get(name) or TensorResult(name, "unchecked", node.name, reason=ABSENT)
        for node in graph.steps
        for name in node.outputs
        if name
    }
    return surveyor.found


class _Surveyor:
    def __init__(self, pairing: Pairing, found: Survey) -> None:
        self._pairing, self.found = pairing, found
        self._altered: set[str] = set()  # what differs from our own run, if only in one bit
        self._blocked: dict[str, str] = {}  # what we have no value for, with the reason
        self._handed_on: dict[str, Grade] = {}  # what each tensor passes to its readers
        changes = (d for d in pairing.source.differences if d.kind in ("changed", "weight"))
        self._changed = {name for change in changes for name in change.nodes}

    def compare_input(self, name: str) -> None:
        pairing = self._pairing
        ours, theirs = pairing.ours.value(name), pairing.theirs(name)
        mask, grade = pairing.mask.over(ours), pairing.grade(ours, theirs)
        gap = metrics.gap(ours, theirs, mask)
        self._hand_on(name, grade, altered=bool(gap.noise) or mask is not None)
        if not pairing.tolerance.allows(ours, theirs, mask, grade, gap):
            self.found.local[name], self.found.grades[name] = ours, grade
            self.found.tensors[name] = TensorResult(name, "created", None, gap.db, gap.db, gap.peak)

    def run_node(self, node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
        pairing, names = self._pairing, [name for name in node.outputs if name]
        altered = not self._altered.isdisjoint(values)
        made, obstacle = self._local_results(node, values, altered)
        grade = Grade(strict=self._is_changed_alone(node)).joined(pairing.grade(*made.values()))
        for name in values:
            grade = grade.joined(self._handed_on.get(name, Grade()))
        for name in names:
            if name in pairing.known:
                made[name] = self._compare(node, name, made.get(name), grade, obstacle)
                continue
            self._hand_on(name, grade, altered)
            if obstacle:
                made[name], self._blocked[name] = None, obstacle.replace(DRAWN, AFTER_DRAW)
        return made

    def _is_changed_alone(self, node: Node) -> bool:
        """A change in a longer region may be half of a rewrite, which rounds in its own way."""
        known, producers = self._pairing.known, self._pairing.graph.producers
        if node.name not in self._changed:
            return False
        return all(name in known for name in (*node.reads, *node.outputs) if name in producers)

    def _local_results(
        self, node: Node, values: Mapping[str, Value], altered: bool
    ) -> tuple[dict[str, Value], str]:
        """Return what a node makes of their values, or else why we can't tell."""
        ours = self._pairing.ours
        obstacles = (self._blocked[name] for name in values if name in self._blocked)
        if obstacle := self._pairing.exempt.get(node) or next(obstacles, ""):
            return {}, obstacle
        if not altered:
            return {name: ours.value(name) for name in node.outputs if name}, ""
        try:
            return ours.run_node(node, values), ""
        except NodeError as error:
            self.found.failures.append(str(error))
            return {}, f"node '{node.name}' can't run on the other side's values"

    def _compare(self, node: Node, name: str, local: Value, grade: Grade, obstacle: str) -> Value:
        """Record a tensor's errors, and return the value to go on with."""
        pairing = self._pairing
        ours, theirs = pairing.ours.value(name), pairing.theirs(name)
        mask, own = pairing.mask.over(ours), pairing.grade(ours, theirs)
        total = metrics.gap(ours, theirs, mask)
        self._hand_on(name, own, altered=bool(total.noise) or mask is not None)
        grade = self.found.grades[name] = grade.joined(own)
        if obstacle:
            row = TensorResult(name, "unchecked", node.name, reason=obstacle)
            if node not in pairing.exempt:
                row = replace(row, total_db=total.db, max_abs=total.peak)
            self.found.tensors[name] = row
            return in_type_of(ours, theirs)
        gap = total if local is ours else metrics.gap(local, theirs, pairing.mask.over(local))
        status: Status = "created"
        if self._is_sound(name, local, theirs, grade, gap):
            agrees = pairing.tolerance.allows(ours, theirs, mask, Grade(grade.dtype), total)
            status = "match" if agrees or local is ours else "inherited"
        figures = (total.db, gap.db, total.peak)
        self.found.tensors[name] = TensorResult(name, status, node.name, *figures)
        return in_type_of(ours, theirs)

    def _is_sound(
        self, name: str, local: Value, theirs: Value, grade: Grade, gap: metrics.Gap
    ) -> bool:
        pairing = self._pairing
        if pairing.tolerance.allows(local, theirs, pairing.mask.over(local), grade, gap):
            return True
        arbiter = Arbiter(pairing, pairing.region(name), grade)
        if arbiter.excuses(name, local, theirs):
            self.found.excused.append(name)
            return True
        self.found.local[name], self.found.nearer[name] = local, arbiter.nearer(name, local, theirs)
        return False

    def _hand_on(self, name: str, grade: Grade, altered: bool) -> None:
        self._handed_on[name] = grade
        if altered:
            self._altered.add(name)
