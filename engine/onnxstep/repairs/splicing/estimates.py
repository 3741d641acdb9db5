"""What each region adds to the loss, as the copy has it and under each cure.

It is measured with every other region as in the original. In the copy itself, any change makes all
later roundings fall otherwise, which would drown a small gain. Such losses roughly add up.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import NamedTuple

from onnxstep.execution.failures import NodeError
from onnxstep.execution.precision import Policy
from onnxstep.experiments.scores import loss_of
from onnxstep.model.graph import Model, Node, Weight
from onnxstep.progress import Beat
from onnxstep.repairs.samples import Sample, beating
from onnxstep.repairs.splicing.cures import WHOLE, Cure
from onnxstep.repairs.splicing.pairs import Splicing
from onnxstep.repairs.splicing.regions import Region
from onnxstep.repairs.splicing.rerunning import KeptRun
from onnxstep.repairs.splicing.tidying import CycleError
from onnxstep.repairs.splicing.trials import Bench
from onnxstep.tensors.values import Value

RUINOUS = 1e3  # a loss beyond this ranks no higher, so that lesser ones still count in a sum


class _Baseline(NamedTuple):
    """A run with every region as in the original."""

    sample: Sample
    policy: Policy | None
    run: KeptRun
    outputs: dict[str, Value]


class Estimates:
    def __init__(
        self, splicing: Splicing, bench: Bench, samples: Sequence[Sample], budget: int
    ) -> None:
        self._splicing, self._bench, self._samples, self._budget = splicing, bench, samples, budget
        self._whole = dict.fromkeys(splicing.regions, WHOLE)
        self._losses: dict[tuple[Region, Cure | None], float] = {}

    @cached_property
    def harmful(self) -> list[Region]:
        suspects = [each for each in self._splicing.regions if not self._is_unchanged(each)]
        for done, region in enumerate(suspects):
            self._measure(region, None, "Measuring each region's harm", done, len(suspects))
        return [each for each in suspects if self.loss(each, None)]

    def is_known(self, region: Region, cure: Cure | None) -> bool:
        return cure == WHOLE or (region, cure) in self._losses or not self.loss(region, None)

    def loss(self, region: Region, cure: Cure | None) -> float:
        """Return 0 for what hasn't been measured, so that it looks worth measuring."""
        return self._losses.get((region, cure), 0.0)

    def measure(self, region: Region, cure: Cure) -> None:
        self._measure(region, cure, "Trying cures", len(self._losses), None)

    @cached_property
    def _baselines(self) -> list[_Baseline]:
        model, bench, found = self._splicing.model(self._whole), self._bench, []
        beat = beating(bench.progress, "Running the original's regions", 0, None)
        cases = list(product(self._samples, bench.policies))
        for sample, policy in cases:
            scenario = bench.scenario(model, sample, policy)
            run = KeptRun(model, scenario, self._splicing.contents, self._budget // len(cases))
            outputs = bench.pair.as_ours(run.outputs(beat), sample.impact.baseline)
            found.append(_Baseline(sample, policy, run, outputs))
        return found

    def _measure(
        self, region: Region, cure: Cure | None, stage: str, done: int, total: int | None
    ) -> None:
        cures = {each: x for each, x in (self._whole | {region: cure}).items() if x}
        beat, baselines = beating(self._bench.progress, stage, done, total), self._baselines
        try:
            model = self._splicing.model(cures)
            self._losses[region, cure] = fmean(self._loss(model, x, beat) for x in baselines)
        except (CycleError, NodeError):
            self._losses[region, cure] = RUINOUS

    def _loss(self, model: Model, baseline: _Baseline, beat: Beat) -> float:
        sample, policy, run, expected = baseline
        outputs = run.outputs_of(model, self._bench.scenario(model, sample, policy), beat)
        score = sample.scorer.score(expected, self._bench.pair.as_ours(outputs, expected))
        return min(loss_of(score.rank_db), RUINOUS)

    def _is_unchanged(self, region: Region) -> bool:
        def forms(nodes: Sequence[Node], weights: Mapping[str, Weight]) -> Counter[object]:
            return Counter(
                (
                    contents.of_node(replace(node, inputs=())),
                    *(
                        name in weights and contents.of_weight(weights[name])
                        for name in node.inputs
                    ),
                )
                for node in nodes
            )

        scope, contents = region.scope, self._splicing.contents
        ours, theirs = (
            forms(region.ours, scope.our_weights),
            forms(region.theirs, scope.their_weights),
        )
        return ours == theirs and all(seam.is_same for seam in region.seams)
