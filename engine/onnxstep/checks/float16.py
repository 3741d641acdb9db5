"""Whether float16 would ruin a model."""

from contextlib import suppress

from onnxstep.checks.results import Outcome
from onnxstep.checks.subject import SkippedError, Subject
from onnxstep.comparison.drift import KINDRED_DB
from onnxstep.execution.address import graphs
from onnxstep.execution.failures import NodeError
from onnxstep.execution.precision import Policy
from onnxstep.execution.precision.operators import is_quantised
from onnxstep.repairs.float16.mixed_precision import DEFAULT_GOAL, MixedPrecisionFinder
from onnxstep.repairs.samples import Sample
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB
from onnxstep.wording import decibels

FP16 = Policy("fp16")
MOST_RANKED = 6  # each costs up to a run, and `precision` ranks the rest
_MORE = ("precision", "--to", "fp16")


def check_float16(subject: Subject) -> Outcome:
    """It is judged as `onnxstep precision` judges it."""
    model, scenario = subject.model, subject.scenario
    if any(is_quantised(node) for _, graph in graphs(model) for node in graph.steps):
        raise SkippedError("It is quantised already.")
    subject.need_outputs()
    with suppress(NodeError):
        sample = Sample(model, scenario, None, DEFAULT_GOAL, subject.budget // 2, subject.progress)
        metric = DEFAULT_GOAL.measured([sample.score(model, FP16, subject.progress)])
        if metric.is_met:
            return Outcome("passed", f"In float16 the outputs are {_state(metric.db)}.")
    finder = MixedPrecisionFinder(
        model, [scenario], FP16, memory=subject.budget, progress=subject.progress
    )
    study = finder.explain(subject.progress, MOST_RANKED)
    found = Outcome("warning", f"In float16 the outputs are {_state(study.metric.db)}.", (), _MORE)
    if overflow := study.first_harmful:
        node, cause = overflow.node, f"makes {overflow.made}"
    elif study.culprits and study.culprits[0].impact_db < study.metric.db + KINDRED_DB:
        node, cause = (
            study.culprits[0].node,
            f"alone leaves them {_state(study.culprits[0].impact_db)}",
        )
    else:
        return found
    return found._replace(message=f"{found.message} Node '{node}' {cause}.", nodes=[node])


def _state(db: float) -> str:
    return f"at {decibels(db)}" if RUINED_DB < db < EXACT_DB else decibels(db)
