"""The model that is checked, its inputs, and the runs that several checks share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from onnxstep.checks.results import Outcome
from onnxstep.checks.traces import Trace, trace
from onnxstep.comparison.calls.comparing import compare_run
from onnxstep.comparison.dispatch import Other
from onnxstep.comparison.options import Options
from onnxstep.comparison.results import Comparison
from onnxstep.comparison.tolerance import Grade, Tolerance
from onnxstep.errors import Error, KernelError
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.cutting import static_tensors
from onnxstep.inputs.resizing import OpenSize, find_open_sizes
from onnxstep.model.graph import Model
from onnxstep.ops.binder import bind
from onnxstep.progress import Progress
from onnxstep.repairs.samples import run_outputs
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Value, tensors_in

_RUNNING = {"valid", "open_sizes"}  # the checks that say why a model doesn't run
# The inputs of each operator that are indices or counts.
_COUNTS = {
    **dict.fromkeys(("Gather", "GatherElements", "GatherND", "GatherBlockQuantized"), slice(1, 2)),
    **dict.fromkeys(("ScatterElements", "ScatterND"), slice(1, 2)),
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Slice", "Split", "TopK"), slice(1, None)),
    "GroupQueryAttention": slice(5, 7),
}


class SkippedError(Error):
    """Its message says why a check can't be made."""


@dataclass
class Subject:
    """`model` makes one call. `whole` is the same, or the program of which that is the first."""

    model: Model
    scenario: Scenario
    whole: Model
    whole_scenario: Scenario
    is_generated: bool
    budget: int
    report: Progress
    stage: str = "Running"
    done: int = 0
    total: int | None = None
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    broken_sizes: list[OpenSize] = field(default_factory=list)

    @property
    def inputs(self) -> Mapping[str, Value]:
        return self.scenario.inputs

    @cached_property
    def base(self) -> Trace:
        return self.trace(self.inputs)

    @cached_property
    def sizes(self) -> list[OpenSize]:
        return find_open_sizes(self.model, self.inputs)

    @cached_property
    def is_beyond_us(self) -> bool:
        """Whether the run stops at a node that we have no kernel for."""
        try:
            if failure := self.base.failure:
                bind(self.model, failure.address.node)
        except KernelError:
            return True
        return False

    @property
    def fails_on_values(self) -> bool:
        """Whether the run stops at an index or a count that the inputs give, such as an id."""
        if (failure := self.base.failure) is None or failure.address.call.depth:
            return False
        node = failure.address.node
        counts = node.inputs[_COUNTS.get(node.op, slice(0))]
        return not static_tensors(self.model.graph).issuperset(filter(None, counts))

    @property
    def is_explained(self) -> bool:
        """Whether a check has failed that may be why the run stops."""
        return any(self.outcomes[x].status == "failed" for x in self.outcomes.keys() & _RUNNING)

    def progress(self, stage: str = "", done: int = 0, total: int | None = None) -> None:
        """Whatever a check is doing, what is shown is which check it is."""
        self.report(self.stage, self.done, self.total)

    def given(self, inputs: Mapping[str, Value]) -> Scenario:
        return replace(self.scenario, inputs=inputs)

    def trace(self, inputs: Mapping[str, Value]) -> Trace:
        return trace(self.model, self.given(inputs), self.progress)

    def compare(self, against: Other, scenario: Scenario, model: Model | None = None) -> Comparison:
        """Return it closed, since only its findings are read."""
        sides = model or self.model, scenario, against
        with compare_run(*sides, Options(), self.budget, self.progress) as found:
            return found

    def need_outputs(self) -> None:
        """Skip the check unless the model runs, and gives something that can differ."""
        if self.fails_on_values:
            raise SkippedError(f"{self.base.stop} It may need other values than were generated.")
        if self.base.stop:
            raise SkippedError(self.base.stop)
        tensors = [x for value in self.base.outputs.values() for x in tensors_in(value) if x.size]
        if all(dtypes.is_float(x.dtype) and np.isnan(dtypes.widen(x)).all() for x in tensors):
            raise SkippedError("On these inputs the outputs are empty or all NaN. Give real ones.")

    @cached_property
    def is_random(self) -> bool:
        if not self.base.draws:
            return False
        scenario = replace(self.scenario, seed=self.scenario.seed + 1)
        return not self.agrees(run_outputs(self.model, scenario, self.progress))

    def agrees(self, outputs: Mapping[str, Value]) -> bool:
        pairs = ((x, outputs.get(name)) for name, x in self.base.outputs.items())
        return all(Tolerance().allows(ours, theirs, None, Grade()) for ours, theirs in pairs)
