"""Comparing a model's run with another side's."""

from collections.abc import Mapping

from onnxstep.comparison.alignment.mapping import NameMap
from onnxstep.comparison.dispatch import Other, is_precision, source_for, with_saved_inputs
from onnxstep.comparison.examination import Examination, examine, report
from onnxstep.comparison.masks import Mask
from onnxstep.comparison.options import Options
from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.results import Comparison
from onnxstep.comparison.runtimes.investigation import Investigation
from onnxstep.comparison.runtimes.peer import Peer
from onnxstep.comparison.runtimes.runtime import Runtime
from onnxstep.comparison.sides import Side
from onnxstep.comparison.source import Context, Source
from onnxstep.comparison.tolerance import Tolerance
from onnxstep.debug.session import Session, scenario_of
from onnxstep.errors import Error
from onnxstep.execution.precision import Policy, as_policy
from onnxstep.execution.run import memory_budget
from onnxstep.execution.scenario import MAX_ITERATIONS, Scenario
from onnxstep.inputs.resolve import InputSource, resolve_inputs
from onnxstep.model.graph import Model
from onnxstep.model.loader import ModelSource, load
from onnxstep.progress import Progress, no_progress

# Of the memory budget. The rest is for the tensors being worked on.
OUR_SHARE, THEIR_SHARE = 0.3, 0.3


def compare(
    model: ModelSource | Session,
    against: Other,
    inputs: InputSource = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    mask: str | None = None,
    mapping: NameMap = None,
    provider: str | None = None,
    timeout: float | None = None,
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
        provider: onnxruntime's execution provider.
        timeout: The seconds after which one run of a runtime counts as a hang.
        progress: Called with the stage, the parts done and their total. It may raise to cancel.
    """
    options, budget = Options(rtol, atol, mask, mapping, provider, timeout), memory_budget(memory)
    settings = options.runtime_settings(against)
    if isinstance(model, Session):
        if inputs is not None:
            raise Error("A Session brings its own inputs. Give either it or a model with inputs.")
        opened, scenario = model.model, scenario_of(model)
    else:
        opened = load(model)
        if settings is None and not is_precision(against):
            against, inputs = with_saved_inputs(opened, against, inputs, mapping)
        feed = resolve_inputs(opened, inputs, dims=dims, seed=seed, fill=fill)
        scenario = Scenario(feed.values, seed, (), as_policy(precision), max_iterations)
    return compare_scenario(opened, scenario, against, options, budget, progress)


def compare_scenario(
    model: Model,
    scenario: Scenario,
    against: Other,
    options: Options,
    budget: int,
    progress: Progress,
    peer: Peer | None = None,
) -> Comparison:
    """A runtime's `peer` can serve one comparison after another."""
    settings, tolerance = options.runtime_settings(against), options.tolerance
    ours = Side(model, scenario, int(budget * OUR_SHARE), progress)
    padding, context = Mask(ours, options.mask), Context(ours, int(budget * THEIR_SHARE), progress)
    other = (
        Runtime(settings, options.timeout, peer)
        if settings
        else source_for(against, ours, options.mapping)
    )
    try:
        if isinstance(other, Runtime):
            return report(Investigation(other, context, padding, tolerance).run())
        return report(_examine(other, context, padding, tolerance))
    except BaseException:
        other.close()
        raise


def _examine(source: Source, context: Context, mask: Mask, tolerance: Tolerance) -> Examination:
    source.open(context)
    return examine(Pairing(context.ours, source, mask, tolerance), context)
