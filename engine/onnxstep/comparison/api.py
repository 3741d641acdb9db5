"""Comparing a model's run with another side's."""

from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial

from onnxstep.comparison.alignment.mapping import NameMap
from onnxstep.comparison.descent import Trial, is_caller, look_inside
from onnxstep.comparison.dispatch import Other, is_precision, source_for, with_saved_inputs
from onnxstep.comparison.examination import Examination, examine, report
from onnxstep.comparison.models.source import SecondModel
from onnxstep.comparison.notes import inside_note
from onnxstep.comparison.options import Options
from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.results import Comparison
from onnxstep.comparison.runtimes.investigation import Investigation
from onnxstep.comparison.source import Context, Source
from onnxstep.comparison.tolerance import Tolerance
from onnxstep.debug.session import Session, scenario_of
from onnxstep.errors import Error
from onnxstep.execution.precision import Policy, as_policy
from onnxstep.execution.run import memory_budget
from onnxstep.execution.scenario import MAX_ITERATIONS, Scenario
from onnxstep.experiments.cutting import with_input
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
CULPRITS_OPENED = 3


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
        mask: An input that is zero where the padding is.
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
        opened, scenario = model.model, scenario_of(model)
    else:
        opened = load(model)
        if settings is None and not is_precision(against):
            against, inputs = with_saved_inputs(opened, against, inputs, mapping)
        feed = resolve_inputs(opened, inputs, dims=dims, seed=seed, fill=fill)
        scenario = Scenario(feed.values, seed, (), as_policy(precision), max_iterations)
    return compare_scenario(opened, scenario, against, options, budget, progress or no_progress)


def compare_scenario(
    model: Model,
    scenario: Scenario,
    against: Other,
    options: Options,
    budget: int,
    progress: Progress,
    peer: Peer | None = None,
    opened: int = CULPRITS_OPENED,
) -> Comparison:
    """A runtime's `peer` can serve one comparison after another.

    Of the worst culprits, `opened` are looked inside if they run a graph.
    """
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
            found = Investigation(other, context, padding, tolerance).run()
        else:
            found = _examine(other, context, padding, tolerance)
        if settings or is_precision(against) or isinstance(other, SecondModel):
            _open_culprits(found, opened, against, options, context)
        return report(found)
    except BaseException:
        other.close()
        raise


def _open_culprits(
    found: Examination, count: int, against: Other, options: Options, context: Context
) -> None:
    settings, pairing = options.runtime_settings(against), (found.fallback or found).pairing
    budget, progress = context.budget, context.progress

    def compare_graph(trial: Trial, peer: Peer | None) -> Comparison:
        piece, mask = trial.ours, options.mask
        model, inputs = with_input(piece, mask, context.ours.value(mask)) if mask else piece
        scenario = replace(context.ours.scenario, inputs=inputs, edits=())
        inner = replace(options, mapping=trial.mapping)
        other = trial.theirs or against
        return compare_scenario(model, scenario, other, inner, budget, progress, peer, opened=1)

    for rank, culprit in enumerate(found.culprits[:count]):
        if not is_caller(context.model, culprit):
            continue
        with closing(Peer(settings.runtime)) if settings else nullcontext() as peer:
            inside = look_inside(culprit, pairing, partial(compare_graph, peer=peer), progress)
        if inside is not None:
            found.culprits[rank] = replace(culprit, inside=inside)
            found.notes.append(inside_note(found.culprits[rank]))


def _examine(source: Source, context: Context, mask: Mask, tolerance: Tolerance) -> Examination:
    source.open(context)
    return examine(Pairing(context.ours, source, mask, tolerance), context)
