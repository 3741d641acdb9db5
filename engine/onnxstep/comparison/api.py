"""Comparing a model's run with another side's."""

from collections.abc import Collection, Mapping

from onnxstep.comparison.alignment.mapping import NameMap
from onnxstep.comparison.diagnosis import Diagnosis, diagnose, settle
from onnxstep.comparison.dispatch import Other, is_precision, source_for, with_saved_inputs
from onnxstep.comparison.dumps.source import DumpSource
from onnxstep.comparison.files import dump_source, is_dump
from onnxstep.comparison.options import Options
from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.reporting import report
from onnxstep.comparison.results import Comparison
from onnxstep.comparison.runtimes.fault_finder import FaultFinder
from onnxstep.comparison.source import Context, Source
from onnxstep.debug.session import Session, SessionHandle
from onnxstep.errors import Error
from onnxstep.execution.precision import Policy, as_policy
from onnxstep.execution.run import memory_budget
from onnxstep.execution.scenario import MAX_ITERATIONS, Scenario
from onnxstep.experiments.masks import Mask
from onnxstep.experiments.sides import Side
from onnxstep.inputs.resolve import InputSource, resolve_inputs
from onnxstep.model.graph import Model
from onnxstep.model.loader import ModelSource, load
from onnxstep.progress import Progress, no_progress
from onnxstep.runtimes.peer import Peer
from onnxstep.runtimes.runtime import Runtime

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
    progress: Progress | None = None,
) -> Comparison:
    """Compare a model's tensors with another side's, and name the nodes to blame.

    Args:
        model: A model, or a Session, which brings its own inputs, edits and precision.
        against: "onnxruntime", "onnxruntime:none|basic|extended|all", "tract", "reference", a
            precision, a second model, saved activations, a Session, a mapping or a Source.
        rtol, atol: Hold every element to these, in place of the default tolerances.
        mask: An input that is zero where the padding is, or "none". By default it is the
            model's attention mask.
        mapping: Pairs our tensors' names with those of a second model or a dump.
        provider: onnxruntime's execution provider.
        timeout: The seconds after which one run of a runtime counts as a hang.
        progress: Called with the stage, the parts done and their total. It may raise to cancel.
    """
    options, budget = Options(rtol, atol, mask, mapping, provider, timeout), memory_budget(memory)
    settings = options.runtime_settings(against)
    if isinstance(model, Session):
        if inputs is not None or dims or fill:
            raise Error("A Session brings its own inputs. Give either it or a model with inputs.")
        if precision is not None or seed or max_iterations != MAX_ITERATIONS:
            raise Error("A Session brings its own precision, seed and loop limit. Set them there.")
        opened, scenario = model.model, SessionHandle(model).run.scenario
    else:
        opened = load(model)
        if settings is None and not is_precision(against):
            with opened.ledger.open():
                against, inputs = with_saved_inputs(opened, against, inputs, mapping)
        feed = resolve_inputs(opened, inputs, dims=dims, seed=seed, fill=fill)
        scenario = Scenario(feed.values, seed, (), as_policy(precision), max_iterations)
    with opened.ledger.open():
        return compare_scenario(opened, scenario, against, options, budget, progress or no_progress)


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

    def diagnose_with(opened: Collection[str]) -> Diagnosis:
        ours = Side(model, scenario, int(budget * OUR_SHARE), progress, opened)
        context = Context(ours, int(budget * THEIR_SHARE), progress, opened)
        return _diagnose(against, context, options, peer)

    if not options.runtime_settings(against) and not is_precision(against) and is_dump(against):
        against = dump_source(against, options.mapping)
    found = diagnose_with(against.loops_entered() if isinstance(against, DumpSource) else ())
    # A very long loop is first judged as one node, and opened only if it is to blame.
    loops = found.pairing.ours.unrolling.whole & {n for each in found.culprits for n in each.nodes}
    if (
        loops
        and not isinstance(against, Source)
        and not any(each.failure for each in found.culprits)
    ):
        found.close()
        found = diagnose_with(loops)
    try:
        return report(found)
    except BaseException:
        found.close()
        raise


def _diagnose(against: Other, context: Context, options: Options, peer: Peer | None) -> Diagnosis:
    settings, tolerance, ours = options.runtime_settings(against), options.tolerance, context.ours
    mask = Mask(ours, options.mask)
    other = (
        Runtime(settings, options.timeout, peer)
        if settings
        else source_for(against, ours, options.mapping)
    )
    try:
        if isinstance(other, Runtime):
            found = FaultFinder(other, context, mask, tolerance).run()
        else:
            other.open(context)
            found = diagnose(Pairing(ours, other, mask, tolerance), context)
        settle(found, context.progress)
    except BaseException:
        other.close()
        raise
    return found
