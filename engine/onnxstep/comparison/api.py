"""Comparing a model's run with another side's."""

from collections.abc import Mapping

from onnxstep.comparison.alignment.mapping import NameMap
from onnxstep.comparison.dispatch import Other, source_for, with_saved_inputs
from onnxstep.comparison.examination import examine, report
from onnxstep.comparison.masks import Mask
from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.results import Comparison
from onnxstep.comparison.sides import Side
from onnxstep.comparison.source import Context
from onnxstep.comparison.tolerance import Tolerance
from onnxstep.debug.session import Session
from onnxstep.errors import Error
from onnxstep.execution.precision import Policy, as_policy
from onnxstep.execution.run import memory_budget
from onnxstep.execution.scenario import MAX_ITERATIONS, Scenario
from onnxstep.inputs.resolve import InputSource, resolve_inputs
from onnxstep.model.loader import ModelSource, load
from onnxstep.progress import Progress, no_progress

# Of the memory budget. The rest is for the tensors being worked on.
OUR_SHARE, THEIR_SHARE, CULPRITS_SHARE = 0.4, 0.35, 0.05


def compare(
    model: ModelSource | Session,
    against: Other,
    inputs: InputSource = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    mask: str | None = None,
    mapping: NameMap = None,
    seed: int = 0,
    precision: str | Policy | None = None,
    memory: str | int | None = None,
    dims: Mapping[str, int] | None = None,
    fill: bool = False,
    max_iterations: int = MAX_ITERATIONS,
    progress: Progress = no_progress,
) -> Comparison:
    """Compare a model's tensors with another side's, and name the nodes to blame.

    Args:
        model: A model, or a Session, which brings its own inputs, edits and precision.
        against: "onnxruntime", "onnxruntime:none|basic|extended|all", "tract", "reference", a
            precision, a second model, saved activations, a Session, a mapping or a Source.
        rtol, atol: Hold every element to these, in place of the default tolerances.
        mask: An input that is zero where the padding is.
        mapping: Pairs our tensors' names with those of a second model or a dump.
    """
    tolerance, budget = Tolerance(rtol, atol), memory_budget(memory)
    if isinstance(model, Session):
        if inputs is not None:
            raise Error("A Session brings its own inputs. Give either it or a model with inputs.")
        opened, scenario = model.model, model.scenario
    else:
        opened = load(model)
        against, inputs = with_saved_inputs(opened, against, inputs, mapping)
        feed = resolve_inputs(opened, inputs, dims=dims, seed=seed, fill=fill)
        scenario = Scenario(feed.values, seed, (), as_policy(precision), max_iterations)
    ours = Side(opened, scenario, int(budget * OUR_SHARE))
    padding, source = Mask(ours, mask), source_for(against, ours, mapping)
    try:
        source.open(Context(ours, int(budget * THEIR_SHARE), progress))
        pairing = Pairing(ours, source, padding, tolerance)
        del ours  # the pairing may have gone on to a run with the other side's draws
        return report(examine(pairing, int(budget * CULPRITS_SHARE), progress))
    except BaseException:
        source.close()
        raise
