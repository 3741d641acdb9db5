"""Gets a runtime's intermediate tensors: all of them unoptimised, or those that fusions leave."""

from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import TypeVar

from onnxstep.comparison.observed import Observed
from onnxstep.comparison.pairing import in_type_of
from onnxstep.comparison.tolerance import Grade, Tolerance
from onnxstep.execution.failures import NodeError
from onnxstep.execution.unrolled import Caller
from onnxstep.experiments.cutting import Piece, with_outputs
from onnxstep.experiments.regions import Region
from onnxstep.experiments.sides import Side
from onnxstep.experiments.spill import Spill, loaded
from onnxstep.model.graph import Node
from onnxstep.runtimes.runtime import Outcome, Runtime
from onnxstep.runtimes.settings import Settings
from onnxstep.tensors import memory, metrics
from onnxstep.tensors.values import Value

MAX_FAILURES = 16  # nodes that are singled out before whole stretches are given up
ROUNDS = 3  # of leaving out the tensors whose exposure changed a fusion

T = TypeVar("T")


def whole(ours: Side, exposed: Collection[str] = ()) -> Piece:
    model = with_outputs(ours.original, [*ours.graph.outputs, *exposed], {})
    return Piece(model, dict(ours.scenario.inputs))


def batches(sizes: Mapping[T, int], budget: int) -> Iterator[list[T]]:
    batch: list[T] = []
    held = 0
    for item, size in sizes.items():
        if batch and held + size > budget:
            yield batch
            batch, held = [], 0
        batch.append(item)
        held += size
    yield from [batch] if batch else []


class Unoptimised:
    """Runs the graph a stretch at a time, each on the runtime's own results from those before.

    A stretch that fails is halved, so that one bad node costs only its own tensors.
    """

    def __init__(
        self, runtime: Runtime, ours: Side, settings: Settings, skipped: Container[Node] = ()
    ) -> None:
        self._runtime, self._ours, self._skipped = runtime, ours, skipped
        self.source = Observed(runtime.settings.label, settings.unoptimised)
        self.failures: dict[Node, Outcome] = {}
        self._stand_ins = Spill()

    def observe(self, sizes: Mapping[str, int], budget: int) -> None:
        steps = self._ours.graph.steps
        written = {node: sum(sizes.get(name, 0) for name in node.outputs) for node in steps}
        for batch in batches(written, budget):
            memory.release_idle()  # the child is about to need it
            for is_skipped, nodes in groupby(batch, self._is_skipped):
                if is_skipped:
                    for node in nodes:
                        self._stand_in_for(node)
                else:
                    self._observe(list(nodes))
        self._stand_ins.close()

    def _is_skipped(self, node: Node) -> bool:
        """A caller's nodes have run already. How it runs them is for the next look."""
        return isinstance(node, Caller) or node in self._skipped

    def _observe(self, nodes: Sequence[Node]) -> None:
        region = Region(tuple(nodes), tuple(n for node in nodes for n in node.outputs if n))
        if not region.outputs or not all(map(self._is_at_hand, region.reads)):
            outcome = Outcome(failure="refused", message="one of its inputs couldn't be had")
        else:
            piece = self._runtime.cut(self._ours.model, region, self._fetch)
            outcome = self._runtime.run(piece, self.source.settings, recurs=True)
        self.source.values.update(outcome.values)
        if not outcome.failure:
            self._replace_blanks(nodes)
            return
        if len(nodes) > 1 and len(self.failures) < MAX_FAILURES:
            self._observe(nodes[: len(nodes) // 2])
            self._observe(nodes[len(nodes) // 2 :])
            return
        self.failures.setdefault(nodes[0], outcome)
        for node in nodes:
            self._stand_in_for(node)

    def _replace_blanks(self, nodes: Sequence[Node]) -> None:
        """A runtime may give nothing for a tensor that it has fused away."""
        values = self.source.values
        for node in nodes:
            blank = (n for n in node.outputs if n in values and values[n] is None)
            if lost := [name for name in blank if self._ours.value(name) is not None]:
                for name in lost:
                    del values[name]
                self._stand_in_for(node)

    def _stand_in_for(self, node: Node) -> None:
        if not all(map(self._is_at_hand, node.reads)):
            return
        try:
            made = self._ours.run_node(node, {name: self._fetch(name) for name in node.reads})
        except NodeError:
            return
        for name, value in made.items():
            self._stand_ins[name] = value

    def _is_at_hand(self, name: str) -> bool:
        ours = self._ours
        holders = (self.source.values, self._stand_ins, ours.scenario.inputs, ours.graph.weights)
        return any(name in each for each in holders)

    def _fetch(self, name: str) -> Value:
        if name in self._stand_ins:
            return self._stand_ins[name]
        ours = self._ours
        if name not in self.source.values:  # as in the file: edits are only on our side
            given = ours.scenario.inputs
            return given[name] if name in given else ours.graph.weights[name].load()
        theirs = self.source.tensor(name)
        if self._runtime.adapter.keeps_types or ours.scenario.precision:
            return theirs
        try:
            return in_type_of(ours.value(name), theirs)
        except NodeError:
            return theirs


class Optimised:
    """Exposing a tensor can undo the very fusion that is wrong.

    So only those are exposed that the optimised graph has anyway, and a run is believed only if
    it still gives the outputs of the run that nobody watched.
    """

    def __init__(self, runtime: Runtime, ours: Side, settings: Settings) -> None:
        self._runtime, self._ours, self.settings = runtime, ours, settings
        self.plain = self._run(())
        self._places = self.plain.places

    @property
    def survivors(self) -> list[str]:
        """The tensors that the optimised graph has, and the results of nodes that run graphs."""
        producers = self._ours.graph.producers
        return [
            name
            for name in self._ours.original.graph.producers
            if name in self._places or (not self._places and isinstance(producers[name], Caller))
        ]

    def observe(self, sizes: Mapping[str, int], budget: int) -> Observed:
        """Return the outputs, and as many of the tensors in `sizes` as can be had."""
        source = Observed(self._runtime.settings.label, self.settings)
        inner = {name: size for name, size in sizes.items() if name not in self.plain.values}
        for names in batches(inner, budget):
            memory.release_idle()
            source.values.update(self._observe(names))
        source.values.update(self.plain.values)
        return source

    def agrees(self, values: Mapping[str, Value], exactly: bool) -> bool:
        """Say whether some tensors hold the outputs of the plain run."""
        for name, stored in self.plain.values.items():
            if name in self._ours.graph.producers:
                a, b = loaded(stored), loaded(values.get(name))
                if (
                    metrics.gap(a, b).noise
                    if exactly
                    else not Tolerance().allows(a, b, None, Grade())
                ):
                    return False
        return True

    def _observe(self, names: list[str]) -> Mapping[str, Value]:
        for rounds_left in reversed(range(ROUNDS)):
            outcome = self._run(names)
            places = outcome.places
            if outcome.failure:
                break
            moved = {n for n in names if n in self._places and places.get(n) != self._places[n]}
            if self.agrees(outcome.values, exactly=bool(moved and rounds_left)):
                return outcome.values
            outcome.discard()
            names = [name for name in names if name not in moved]
            if not moved or not names:
                break
        return {}

    def _run(self, exposed: Collection[str]) -> Outcome:
        run = partial(self._runtime.run, whole(self._ours, exposed), self.settings, recurs=True)
        if self.settings.level in (None, "none"):
            return run()
        outcome = run(with_places=True)
        # A provider's compiled graph can't be saved.
        return run() if outcome.failure == "refused" else outcome
