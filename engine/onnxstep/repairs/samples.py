"""One set of inputs with the original's run in float32, against which any other run is scored."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from onnxstep.errors import Error
from onnxstep.execution.machine import Machine
from onnxstep.execution.precision import Policy
from onnxstep.execution.precision.rounding import FLOATS
from onnxstep.execution.scenario import Scenario
from onnxstep.execution.unrolled import Caller
from onnxstep.experiments.impact import Impact
from onnxstep.experiments.metrics.goal import Goal
from onnxstep.experiments.scores import Score
from onnxstep.experiments.scoring import Scorer
from onnxstep.experiments.sides import Side
from onnxstep.inputs.samples import naming
from onnxstep.model.graph import Model
from onnxstep.model.program import parts_of
from onnxstep.programs.progress import with_tokens_kept
from onnxstep.progress import Beat, Progress
from onnxstep.tensors.constants import add_budget
from onnxstep.tensors.dtypes import FLOAT64
from onnxstep.tensors.values import DType, Value, tensors_in


class Sample:
    def __init__(
        self,
        model: Model,
        scenario: Scenario,
        mask: str | None,
        goal: Goal,
        budget: int,
        beat: Beat,
    ) -> None:
        self.model = model
        self.scenario = replace(scenario, precision=_reference_policy(model, scenario))
        self.side = Side(model, self.scenario, budget)
        while self.side.run.extend():
            beat()
        self.scenario = with_tokens_kept(model, self.scenario, self.side.outputs())
        self.scorer = Scorer(self.side, mask, goal)
        self.impact = Impact(self.side, self.scorer)
        # A counter that rounding has stalled would otherwise hold up every trial for minutes.
        callers = [node for node in self.side.graph.steps if isinstance(node, Caller)]
        calls = [*self.side.run.history.calls, *(node.calls[-1] for node in callers)]
        longest = max((call.turn for call in calls), default=0)
        self._max_iterations = min(scenario.max_iterations, 4 * longest + 100)

    def under(self, policy: Policy | None) -> Scenario:
        return replace(self.scenario, precision=policy, max_iterations=self._max_iterations)

    def score(self, model: Model, policy: Policy | None, beat: Beat) -> Score:
        """Run this model or a rewritten one, and score its outputs. Raises NodeError."""
        return self.impact.score(run_outputs(model, self.under(policy), beat))


def samples_for(
    model: Model,
    scenarios: Sequence[Scenario],
    names: Sequence[str],
    mask: str | None,
    goal: Goal,
    budget: int,
    progress: Progress,
) -> list[Sample]:
    """`names` are those of the samples that the scenarios come from, if they come from any."""
    samples = []
    for done, scenario in enumerate(scenarios):
        beat = beating(progress, "Running the original", done, len(scenarios))
        with naming(names[done]) if names else nullcontext():
            samples.append(Sample(model, scenario, mask, goal, budget // len(scenarios), beat))
    add_budget(samples[0], budget)  # they all read the same weights
    if goal.measured([x.impact.score(x.impact.baseline) for x in samples]).value is None:
        raise Error(
            f"The metric '{goal.metric.name}' has nothing to count in these outputs, so any model "
            "would pass. Give inputs in which the original finds something."
        )
    return samples


def within_budget(written: Model, samples: Sequence[Sample]) -> Model:
    """Let a further model keep only as many of its weights as the samples make room for."""
    room, parts = sum(each.side.run.lend_memory() for each in samples), parts_of(written).values()
    for storage in filter(None, (part.storage for part in parts)):
        storage.room = room // len(parts)
    return written


def run_outputs(model: Model, scenario: Scenario, beat: Beat) -> dict[str, Value]:
    machine = Machine(model, scenario)
    model.check_unchanged()
    while not machine.finished:
        machine.advance()
        beat()
    return machine.outputs()


def beating(progress: Progress, stage: str, done: int, total: int | None) -> Beat:
    return lambda: progress(stage, done, total)


def _reference_policy(model: Model, scenario: Scenario) -> Policy | None:
    """A model that is stored in a narrow type would otherwise be its own yardstick."""
    used: set[DType] = {x.dtype for value in scenario.inputs.values() for x in tensors_in(value)}
    for graph in model.graph.walk():
        used |= {weight.dtype for weight in graph.weights.values()}
        used |= {kind.dtype for kind in graph.types.values() if kind.dtype is not None}
    if not any(dtype.itemsize < 4 for dtype in used & FLOATS):
        return None
    return Policy("fp64" if FLOAT64 in used else "fp32")
