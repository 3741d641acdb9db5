"""One pass over the graph that finds every tensor's total and local error.

Each tensor that they have takes the place of ours as soon as it is compared, so every region is
run once, on their values of its inputs.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

import numpy as np

from onnxstep.comparison.hidden_choices import judge_hidden
from onnxstep.comparison.liberties import Liberty, Undefined
from onnxstep.comparison.pairing import Pairing, in_type_of
from onnxstep.comparison.results import Status, TensorResult
from onnxstep.comparison.rounding import Arbiter
from onnxstep.comparison.tolerance import Grade
from onnxstep.execution.failures import NodeError
from onnxstep.execution.unrolled import address_of
from onnxstep.experiments.lists import SELECTORS
from onnxstep.experiments.regions import in_order, upstream
from onnxstep.experiments.sides import walk_nodes
from onnxstep.experiments.spill import Spill
from onnxstep.model.graph import Node
from onnxstep.progress import Progress
from onnxstep.tensors import metrics
from onnxstep.tensors.sequences import Sealed
from onnxstep.tensors.values import Tensor, Value

ABSENT = "the other side doesn't have it"
DRAWN = "it holds random numbers"
REORDERED = "the order of a list's rows"
AFTER_UNDEFINED = "what they compute from an undefined cast"
NO_KERNEL = "onnxstep can't run its operator"


@dataclass(frozen=True)
class Choice:
    """A node at which more than one result is right."""

    node: Node
    what: str
    is_draw: bool


@dataclass
class TensorErrors:
    local: Spill  # our results on their inputs, where those are beyond tolerance
    tensors: dict[str, TensorResult] = field(default_factory=dict)
    grades: dict[str, Grade] = field(default_factory=dict)
    nearer: dict[str, Literal["ours", "theirs"] | None] = field(default_factory=dict)
    excused: dict[str, str] = field(default_factory=dict)  # beyond tolerance, with what explains it
    adopted: list[Choice] = field(default_factory=list)  # where our run goes on from their choice
    undecided: dict[str, Choice] = field(default_factory=dict)  # after a choice that they hide
    failures: list[str] = field(default_factory=list)  # of our nodes on their values

    @property
    def created(self) -> list[str]:
        return [name for name, each in self.tensors.items() if each.status == "created"]


def measure_errors(
    pairing: Pairing, budget: int, progress: Progress, on_first_error: Callable[[], None]
) -> TensorErrors:
    graph = pairing.graph
    meter = _ErrorMeter(pairing, TensorErrors(Spill(budget)), on_first_error)
    for name in dict.fromkeys((*graph.inputs, *graph.outputs)):
        if name in pairing.known and name not in graph.producers:
            meter.compare_given(name)
    given = dict(meter.found.tensors)
    nodes = in_order(graph, upstream(graph, pairing.known))
    for done, _ in enumerate(walk_nodes(nodes, pairing.given, meter.run_node), 1):
        progress("Comparing", done, len(nodes))
    found = meter.found.tensors
    meter.found.tensors = given | {
        name: found.get(name) or TensorResult(name, "unchecked", address_of(node), reason=ABSENT)
        for node in graph.steps
        for name in node.outputs
        if name
    }
    return meter.found


class _ErrorMeter:
    def __init__(
        self, pairing: Pairing, found: TensorErrors, on_first_error: Callable[[], None]
    ) -> None:
        self._pairing, self.found = pairing, found
        self._on_error = cache(on_first_error)
        self._altered: set[str] = set()  # what differs from our own run, if only in one bit
        self._blocked: dict[str, str] = {}  # what we have no value for, with the reason
        self._totals: dict[str, metrics.Gap] = {}  # of sequences
        self._handed_on: dict[str, Grade] = {}  # what each tensor passes to its readers
        self._open: dict[str, Choice] = {}  # hidden tensors that another choice would change
        self._undefined: dict[str, Tensor] = {}  # the places that come from an undefined cast

    def compare_given(self, name: str) -> None:
        """Compare an input, or an output that no step computes."""
        pairing = self._pairing
        ours, theirs = pairing.ours.value(name), pairing.theirs(name)
        mask, grade = pairing.mask.over(name, ours), pairing.grade(ours, theirs)
        gap = metrics.gap(ours, theirs, mask)
        self._hand_on(name, grade, altered=bool(gap.noise) or mask is not None)
        self.found.grades[name] = grade
        if not pairing.agrees(name, ours, theirs, grade, gap):
            self.found.local[name] = ours
            self._record(None, name, "created", gap, gap)
        elif name in pairing.graph.outputs:
            self._record(None, name, "match", gap, gap)

    def run_node(self, node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
        pairing, names = self._pairing, [name for name in node.outputs if name]
        altered = not self._altered.isdisjoint(values)
        made, obstacle = self._local_results(node, values, altered)
        hidden = next((self._open[name] for name in values if name in self._open), None)
        own, is_drawn = None, False
        liberty = None if obstacle else pairing.liberty(node, values, made)
        self._note_undefined(values, made, liberty)
        if liberty:
            own, altered = Choice(node, liberty.what, liberty.is_draw), True
            chosen = self._their_choice(own, liberty, made)
            made, is_drawn = chosen or made, bool(chosen) and liberty.is_draw
        grade = Grade(strict=self._is_changed_alone(node)).joined(pairing.grade(*made.values()))
        for name in values:
            grade = grade.joined(self._handed_on.get(name, Grade()))
        for name in names:
            if name in pairing.known and self._compare_additions(node, name, values, made, grade):
                made[name] = pairing.given(name)
                continue
            if name in pairing.known:
                made[name] = self._compare(node, name, made.get(name), grade, obstacle, hidden)
                if is_drawn and self.found.tensors[name].status != "created":
                    self._record_unchecked(node, name, DRAWN)
                continue
            self._hand_on(name, grade, altered)
            if choice := own or hidden:
                self._open[name] = choice
            if obstacle:
                made[name], self._blocked[name] = None, obstacle
        return made

    def _note_undefined(
        self, values: Mapping[str, Value], made: Mapping[str, Value], liberty: Liberty | None
    ) -> None:
        """Such integers are often the largest, so that whatever is added to them overflows."""
        found = [self._undefined[name] for name in values if name in self._undefined]
        found += [liberty.places()] if isinstance(liberty, Undefined) else []
        for name, x in made.items() if found else ():
            is_integers = isinstance(x, np.ndarray) and x.dtype.kind in "iu"
            if is_integers and (alike := [each for each in found if each.shape == x.shape]):
                self._undefined[name] = np.logical_or.reduce(alike)

    def _is_changed_alone(self, node: Node) -> bool:
        """A change in a longer region may be half of a rewrite, which rounds in its own way."""
        known, producers = self._pairing.known, self._pairing.graph.producers
        return self._pairing.is_changed(node) and all(
            name in known for name in (*node.reads, *node.outputs) if name in producers
        )

    def _local_results(
        self, node: Node, values: Mapping[str, Value], altered: bool
    ) -> tuple[dict[str, Value], str]:
        """Return what a node makes of their values, or else why we can't tell."""
        ours = self._pairing.ours
        obstacles = (self._blocked[name] for name in values if name in self._blocked)
        if obstacle := NO_KERNEL if node in self._pairing.unknown else next(obstacles, ""):
            return {}, obstacle
        if not altered:
            return {name: ours.value(name) for name in node.outputs if name}, ""
        try:
            return ours.run_node(node, values), ""
        except NodeError as error:
            self.found.failures.append(str(error))
            return {}, f"node '{address_of(node)}' can't run on the other side's values"

    def _their_choice(
        self, choice: Choice, liberty: Liberty, made: Mapping[str, Value]
    ) -> dict[str, Value] | None:
        """Return a node's results with the choice that they made, which our run then makes too."""
        pairing, node = self._pairing, choice.node
        theirs = {i: pairing.given(n) for i, n in enumerate(node.outputs) if n in pairing.known}
        if (chosen := _nearest(liberty, theirs)) is None:
            return None
        for name, value in ((node.outputs[slot], value) for slot, value in theirs.items()):
            if not pairing.agrees(name, chosen[name], value, pairing.grade(pairing.theirs(name))):
                return None
        if any(metrics.gap(made[name], value).noise for name, value in chosen.items()):
            ours = {n: pairing.ours.value(n) for n in (*node.reads, *filter(None, node.outputs))}
            own = pairing.liberty(node, ours, ours)
            pairing.follow(node, (own and _nearest(own, theirs)) or chosen)
            self.found.adopted.append(choice)
        return chosen

    def _compare(
        self,
        node: Node,
        name: str,
        local: Value,
        grade: Grade,
        obstacle: str,
        hidden: Choice | None,
    ) -> Value:
        """Record a tensor's errors, and return the value to go on with."""
        pairing = self._pairing
        ours, theirs = pairing.ours.value(name), pairing.theirs(name)
        pairing.mask.allow_for_bias(name, ours, theirs)
        mask, own = pairing.mask.over(name, ours), pairing.grade(ours, theirs)
        total = metrics.gap(ours, theirs, mask)
        if isinstance(theirs, Sealed):
            self._totals[name] = total
        self._hand_on(name, own, altered=bool(total.noise) or mask is not None)
        grade = self.found.grades[name] = grade.joined(own)
        if obstacle:
            self._record_unchecked(node, name, obstacle, None if obstacle == NO_KERNEL else total)
            return in_type_of(ours, theirs)
        gap = total if local is ours else metrics.gap(local, theirs, pairing.mask.over(name, local))
        is_sound = pairing.agrees(name, local, theirs, grade, gap)
        if is_sound or self._is_innocent(name, local, theirs, grade):
            agrees = local is ours or pairing.agrees(name, ours, theirs, Grade(grade.dtype), total)
            agrees = agrees or pairing.agrees_as_a_set(name, Grade(grade.dtype))
            self._record(node, name, "match" if agrees else "inherited", total, gap)
        elif not (hidden and self._follows_a_choice(node, name, local, grade, hidden)):
            arbiter = Arbiter(pairing, pairing.region(name), grade)
            self.found.local[name] = local
            self.found.nearer[name] = arbiter.nearer(name, local, theirs)
            self._record(node, name, "created", total, gap)
            self._on_error()
        return in_type_of(ours, theirs)

    def _compare_additions(
        self,
        node: Node,
        name: str,
        values: Mapping[str, Value],
        made: Mapping[str, Value],
        grade: Grade,
    ) -> bool:
        """Record a sequence that all sides made from the one before by adding the same tensors.

        A loop that grows one would otherwise have all of it compared in every iteration.
        """
        pairing, first, local = self._pairing, "".join(node.inputs[:1]), made.get(name)
        if first not in self._totals or not isinstance(local, Sealed):
            return False
        ours, theirs = pairing.ours.value(name), pairing.theirs(name)
        sides = (ours, pairing.ours.value(first)), (theirs, pairing.theirs(first))
        places = local.added_to(pairing.ours.value(first) if local is ours else values[first])
        if places is None or any(
            not isinstance(x, Sealed) or x.added_to(y) != places for x, y in sides
        ):
            return False
        a, b, c = ([each[place] for place in places] for each in (ours, theirs, local))
        if metrics.gap(c, b).noise:
            return False
        total = self._totals[name] = metrics.combined([self._totals[first], metrics.gap(a, b)])
        self._hand_on(name, own := pairing.grade(ours, theirs), altered=bool(total.noise))
        grade = self.found.grades[name] = grade.joined(own)
        agrees = self.found.tensors[first].status == "match" or not total.noise
        agrees = agrees and pairing.agrees(name, a, b, Grade(grade.dtype))
        self._record(node, name, "match" if agrees else "inherited", total, metrics.Gap())
        return True

    def _is_innocent(self, name: str, local: Value, theirs: Value, grade: Grade) -> bool:
        pairing, found = self._pairing, self.found
        region = pairing.region(name)
        wrong = [n for n in region.reads if n in found.local and n not in found.excused]
        if wrong:
            # A tensor may be wrong only as it was saved, and right as the next node got it.
            def as_computed(each: str) -> Value:
                return found.local[each] if each in wrong else pairing.given(each)

            with suppress(NodeError):
                result = pairing.ours.run_nodes(region.nodes, as_computed, [name])[name]
                if pairing.agrees(name, result, theirs, grade):
                    return True
        # Or this node undoes an error from further back.
        ours = pairing.ours.value(name)
        if len(found.local) > len(found.excused) and pairing.agrees(name, ours, theirs, grade):
            return True
        if name in self._undefined and not metrics.gap(local, theirs, ~self._undefined[name]).noise:
            found.local[name], found.excused[name] = local, AFTER_UNDEFINED
            return True
        is_selecting = any(node.op in SELECTORS for node in region.nodes)
        excuse = REORDERED if is_selecting and pairing.agrees_as_a_set(name, grade) else ""
        if excuse := excuse or Arbiter(pairing, region, grade).excuse(name, local, theirs) or "":
            found.local[name], found.excused[name] = local, excuse
        return bool(excuse)

    def _follows_a_choice(
        self, node: Node, name: str, local: Value, grade: Grade, choice: Choice
    ) -> bool:
        """If their value may be what another draw or pick gives, go on from it."""
        pairing = self._pairing
        finding = judge_hidden(pairing, name, local, pairing.theirs(name), grade, choice.is_draw)
        if finding == "wrong":
            return False
        pairing.follow(node, {name: pairing.given(name)})
        if finding == "seen":
            self.found.adopted.append(choice)
            self._record(node, name, "match", metrics.Gap(), metrics.Gap())
        else:
            self.found.undecided[name] = choice
            at = address_of(choice.node)
            reason = f"it depends on {choice.what} at '{at}', which the other side doesn't give"
            self._record_unchecked(node, name, reason)
        return True

    def _record(
        self, node: Node | None, name: str, status: Status, total: metrics.Gap, local: metrics.Gap
    ) -> None:
        their_name, writer = (
            self._pairing.source.their_name_of(name),
            address_of(node) if node else None,
        )
        figures = (total.db, local.db, total.peak)
        self.found.tensors[name] = TensorResult(
            name, status, writer, *figures, their_name=their_name
        )

    def _record_unchecked(
        self, node: Node, name: str, reason: str, total: metrics.Gap | None = None
    ) -> None:
        their_name = self._pairing.source.their_name_of(name)
        row = TensorResult(
            name, "unchecked", address_of(node), reason=reason, their_name=their_name
        )
        self.found.tensors[name] = (
            replace(row, total_db=total.db, max_abs=total.peak) if total else row
        )

    def _hand_on(self, name: str, grade: Grade, altered: bool) -> None:
        self._handed_on[name] = grade
        if altered:
            self._altered.add(name)


def _nearest(liberty: Liberty, theirs: Mapping[int, Value]) -> dict[str, Value] | None:
    fits = (
        isinstance(x, np.ndarray) and x.shape == liberty.ours[i].shape for i, x in theirs.items()
    )
    results = liberty.nearest(theirs) if theirs and all(fits) else None
    if results is None:
        return None
    named = zip(liberty.node.outputs, results, liberty.ours, strict=False)
    return {name: in_type_of(ours, np.asarray(x)) for name, x, ours in named if name}
