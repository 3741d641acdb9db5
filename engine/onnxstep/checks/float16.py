"""Whether float16 would ruin a model."""

from contextlib import suppress

from onnxstep.checks.results import Outcome
from onnxstep.checks.subject import SkippedError, Subject
from onnxstep.execution.address import graphs
from onnxstep.execution.failures import NodeError
from onnxstep.execution.precision import Policy
from onnxstep.execution.precision.operators import is_quantised
from onnxstep.repairs.float16.mixed_precision import DEFAULT_GOAL, MixedPrecisionFinder
from onnxstep.repairs.samples import Sample
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB
from onnxstep.wording import decibels

FP16 = Policy("fp16")


def check_float16(subject: Subject) -> Outcome:
    """It is judged as `onnxstep precision` judges it."""
    model, scenario = subject.model, subject.scenario
    if any(is_quantised(node) for _, graph in graphs(model) for node in graph.steps):
        raise SkippedError("It is quantised already.")
    subject.need_outputs()
    with suppress(NodeError):
        sample = Sample(model, scenario, None, DEFAULT_GOAL, subject.budget // 2, subject.progress)
        found = DEFAULT_GOAL.measured([sample.score(model, FP16, subject.progress)])
        if found.is_met:
            return Outcome("passed", f"In float16 the outputs are {_state(found.db)}.")
    finder = MixedPrecisionFinder(
        model, [scenario], FP16, memory=subject.budget, progress=subject.progress
    )
    study = finder.explain(subject.progress)
    message, nodes = f"In float16 the outputs are {_state(study.metric.db)}", []
    if overflow := study.first_harmful:
        message += f": node '{overflow.node}' makes {overflow.made}"
        nodes = [overflow.node]
    elif study.culprits:
        message += f", and node '{study.culprits[0].node}' ({study.culprits[0].op}) loses most"
        nodes = [study.culprits[0].node]
    return Outcome("warning", f"{message}.", nodes, ["precision", "--to", "fp16"])


def _state(db: float) -> str:
    return f"at {decibels(db)}" if RUINED_DB < db < EXACT_DB else decibels(db)
