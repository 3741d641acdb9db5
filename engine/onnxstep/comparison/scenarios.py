"""Comparing one run of a model with another side's."""

from collections.abc import Collection, Container
from contextlib import ExitStack

from onnxstep.comparison.diagnosis import Diagnosis, diagnose, settle
from onnxstep.comparison.dispatch import Other, is_precision, source_for
from onnxstep.comparison.dumps.source import DumpSource
from onnxstep.comparison.files import dump_source, is_dump
from onnxstep.comparison.options import Options
from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.reporting import report
from onnxstep.comparison.results import Comparison
from onnxstep.comparison.runtimes.deployment import add_deployment
from onnxstep.comparison.runtimes.fault_finder import FaultFinder
from onnxstep.comparison.source import Context, Source
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.scoring import Scorer
from onnxstep.experiments.sides import Side
from onnxstep.model.graph import Model
from onnxstep.progress import Progress
from onnxstep.runtimes.peer import Peer
from onnxstep.runtimes.runtime import Runtime
from onnxstep.tensors.threads import one_blas_thread

# Of the memory budget. The rest is for the tensors being worked on.
OUR_SHARE, THEIR_SHARE = 0.3, 0.3


def compare_scenario(
    model: Model,
    scenario: Scenario,
    against: Other,
    options: Options,
    budget: int,
    progress: Progress,
    peer: Peer | None = None,
    weighed: Container[str] = (),
) -> Comparison:
    """A runtime's `peer` can serve one comparison after another."""

    def diagnose_with(opened: Collection[str]) -> Diagnosis:
        ours = Side(model, scenario, int(budget * OUR_SHARE), progress, opened)
        context = Context(ours, int(budget * THEIR_SHARE), progress, opened, weighed)
        with one_blas_thread:  # for the many small products that measure errors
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
    scorer = Scorer(ours, options.mask, options.goal)
    other = (
        Runtime(settings, options.timeout, peer)
        if settings
        else source_for(against, ours, options.mapping)
    )
    try:
        if isinstance(other, Runtime):
            return FaultFinder(other, context, scorer, tolerance).run()
        other.open(context)
        found = diagnose(Pairing(ours, other, scorer, tolerance), context)
        settle(found, context.progress)
        if deployment := options.deployment:
            with ExitStack() as undo:
                undo.callback((runtime := Runtime(deployment, options.timeout, peer)).close)
                add_deployment(found, runtime, context, options.mask)
                undo.pop_all()
    except BaseException:
        other.close()
        raise
    return found
