"""Runs a second model once, and keeps each of its tensors as a candidate."""

from collections.abc import Container, Mapping, Sequence
from functools import partial

from onnxstep.comparison.alignment.catalogue import Candidate
from onnxstep.comparison.alignment.likeness import is_numeric
from onnxstep.comparison.models.real_values import RealValues
from onnxstep.execution.failures import NodeError
from onnxstep.execution.machine import Machine
from onnxstep.execution.plan import plan_for
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.cutting import Piece, cut
from onnxstep.experiments.regions import region_behind
from onnxstep.experiments.spill import Spill
from onnxstep.model.graph import Model
from onnxstep.progress import Progress
from onnxstep.tensors.dtypes import is_integer
from onnxstep.tensors.values import DType, Value


class SecondRun:
    """What doesn't fit the budget goes to disk, since alignment reads in no particular order."""

    def __init__(self, model: Model, real: RealValues, budget: int) -> None:
        self.model, self._real = model, real
        self.candidates: dict[str, Candidate] = {}
        self.dtypes: dict[str, DType] = {}
        self.failure: NodeError | None = None  # the first; what doesn't depend on it still runs
        self._kept = Spill(budget)

    def finish(self, scenario: Scenario, progress: Progress) -> None:
        self.model.check_unchanged()
        graph, live = self.model.graph, dict(scenario.inputs)
        self._keep(live)
        steps, machine = plan_for(self.model).steps(graph), Machine(self.model, scenario)
        for step in steps:
            progress("Running the second model", step.position, len(steps))
            try:
                made = machine.run_node(step.node, live)
            except NodeError as error:
                self.failure = self.failure or error
            else:
                self._keep(made)
                live |= made
            for name in step.dead:
                live.pop(name, None)
        self._keep({n: graph.weights[n].load() for n in graph.outputs if n in graph.weights})

    def candidate(self, name: str) -> Candidate | None:
        """Return what carries a tensor's value to the nodes that read it."""
        return self.candidates.get(self._real.stands_for.get(name, name))

    def returned(self, name: str) -> Candidate:
        """Return an output as the caller gets it, with no scale applied."""
        if name not in self._real.scalings:
            return self.candidates[name]
        return Candidate.of(name, self.stored(name), partial(self.stored, name))

    def followers(self) -> dict[Candidate, list[Candidate]]:
        followers: dict[Candidate, list[Candidate]] = {}
        for name, readers in self.model.graph.consumers.items():
            if source := self.candidate(name):
                made = (self.candidate(each) for node in readers for each in node.outputs)
                followers.setdefault(source, []).extend(each for each in made if each)
        return followers

    def cut(self, outputs: Sequence[str], known: Container[str]) -> Piece:
        """Return the nodes that make some candidates from the known ones before them."""
        region = region_behind(self.model.graph, outputs, known)
        return cut(self.model, region, self.stored)

    def stored(self, name: str) -> Value:
        """Return a candidate as the model has it, or a weight."""
        return self._kept[name] if name in self._kept else self.model.graph.weights[name].load()

    def close(self) -> None:
        self._kept.close()

    def _keep(self, values: Mapping[str, Value]) -> None:
        for name, value in values.items():
            if is_numeric(value):
                self.dtypes[name] = value.dtype
            if name not in self._real.stands_for:
                self._kept[name] = value
                real = self.real_value(name, value)
                self.candidates[name] = Candidate.of(name, real, partial(self._read, name))

    def _read(self, name: str) -> Value:
        return self.real_value(name, self._kept[name])

    def real_value(self, name: str, stored: Value) -> Value:
        scaling = self._real.scalings.get(name)
        is_scaled = is_numeric(stored) and is_integer(stored.dtype)
        return scaling.real(stored) if scaling and is_scaled else stored
