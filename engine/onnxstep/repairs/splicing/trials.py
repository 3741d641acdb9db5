"""Runs spliced models from end to end, and measures their outputs and their size."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from onnx import TensorProto

from onnxstep.execution.failures import NodeError
from onnxstep.execution.precision import Policy
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.metrics.goal import Goal, Measured
from onnxstep.experiments.scores import RUINED, Score
from onnxstep.model.export import inline, model_to_proto
from onnxstep.model.graph import Model, Weight
from onnxstep.model.program import parts_of
from onnxstep.progress import Progress
from onnxstep.repairs.checking import deployed_outputs
from onnxstep.repairs.samples import Sample, beating, run_outputs
from onnxstep.repairs.splicing.pairs import ModelPair, Splicing
from onnxstep.repairs.splicing.splicer import Cures, bytes_of
from onnxstep.repairs.splicing.tidying import CycleError
from onnxstep.tensors.values import Value

_SMALL = 64  # bytes of a weight that is quicker to write than to allow for
_FRAMING = 24  # bytes that a larger one's type, length and shape may take, besides 4 for each axis


class Bench:
    """Measures any model that takes and returns what the copy does."""

    def __init__(self, pair: ModelPair, goal: Goal, progress: Progress) -> None:
        self.goal, self.runs, self.stage = goal, 0, "Searching"
        self.pair, self.progress = pair, progress

    @property
    def policies(self) -> list[Policy | None]:
        """Many runtimes compute float16 nodes in float32, and a repair must hold there too.

        A rounded constant may be right only beside a result that is rounded the same way.
        """
        return [None, Policy("fp32")] if self.pair.is_narrow else [None]

    def score(self, model: Model, sample: Sample, policy: Policy | None = None) -> Score:
        self.runs += 1
        beat = beating(self.progress, f"{self.stage}, run {self.runs:,}", 0, None)
        try:
            outputs = run_outputs(model, self.scenario(model, sample, policy), beat)
        except NodeError:
            return RUINED
        return self._scored(outputs, sample)

    def measure(self, model: Model, samples: Sequence[Sample]) -> Measured:
        return self.goal.measured([self.score(model, each) for each in samples])

    def deployed(self, model: Model, samples: Sequence[Sample]) -> Measured:
        """Measure it in onnxruntime. Raises UncheckedError."""
        feeds = (self.scenario(model, each) for each in samples)
        outputs = zip(deployed_outputs(model, feeds, self.progress), samples, strict=True)
        return self.goal.measured([self._scored(*each) for each in outputs])

    def scenario(self, model: Model, sample: Sample, policy: Policy | None = None) -> Scenario:
        return replace(sample.under(policy), inputs=self.pair.feed(model, sample.scenario.inputs))

    def _scored(self, outputs: dict[str, Value], sample: Sample) -> Score:
        return sample.impact.score(self.pair.as_ours(outputs, sample.impact.baseline))


class Trials:
    """Remembers each set of cures that it has run."""

    def __init__(self, splicing: Splicing, bench: Bench) -> None:
        self.splicing, self.bench, self._policies = splicing, bench, bench.policies
        self.tried: dict[Hashable, Cures] = {}
        self._scores: dict[tuple[Hashable, Sample], Score] = {}
        self._sizes: dict[Hashable, int] = {}

    def measure(self, cures: Cures, samples: Sequence[Sample]) -> Measured:
        key = frozenset(cures.items())
        if missing := [each for each in samples if (key, each) not in self._scores]:
            try:
                model = self.splicing.model(cures)
            except CycleError:
                return self.bench.goal.measured([RUINED])
            for each in missing:
                self._scores[key, each] = min(
                    self.bench.score(model, each, x) for x in self._policies
                )
            self.tried[key] = cures
        return self.bench.goal.measured([self._scores[key, each] for each in samples])

    def size(self, cures: Cures) -> int:
        """Return the bytes of the file, or a few more."""
        if (key := frozenset(cures.items())) not in self._sizes:
            self._sizes[key] = sum(map(_size_of, parts_of(self.splicing.model(cures)).values()))
        return self._sizes[key]


def _size_of(model: Model) -> int:
    sizes = []

    def count(weight: Weight, proto: TensorProto) -> None:
        if bytes_of(weight) <= _SMALL:
            inline(weight, proto)
        else:
            sizes.append(bytes_of(weight) + _FRAMING + 4 * len(weight.shape))

    return model_to_proto(model, count).ByteSize() + sum(sizes)
