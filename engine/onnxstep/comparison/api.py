"""Comparing a model's run with another side's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

from onnxstep.comparison.alignment.mapping import NameMap
from onnxstep.comparison.calls.comparing import compare_run
from onnxstep.comparison.dispatch import Other, is_precision, with_saved_inputs, with_varied_inputs
from onnxstep.comparison.options import Options
from onnxstep.comparison.pytorch.arguments import caller_for
from onnxstep.comparison.pytorch.comparing import compare_module
from onnxstep.comparison.pytorch.recording import is_module
from onnxstep.comparison.results import Comparison
from onnxstep.comparison.source import Source
from onnxstep.comparison.summary import charge
from onnxstep.comparison.sweeps.brief import Brief, brief_for
from onnxstep.comparison.sweeps.running import sweep
from onnxstep.debug.session import Session, SessionHandle
from onnxstep.errors import Error
from onnxstep.execution.precision import Policy, as_policy
from onnxstep.execution.run import memory_budget
from onnxstep.execution.scenario import MAX_ITERATIONS, Scenario
from onnxstep.experiments.metrics.custom import Function
from onnxstep.inputs.resolve import InputSource, resolve_inputs
from onnxstep.inputs.samples import Samples, SampleSource, samples_of
from onnxstep.model.loader import ModelSource
from onnxstep.programs.opening import RunOptions, with_calls
from onnxstep.progress import Headlined, Progress, no_progress
from onnxstep.runtimes.settings import RuntimeOptions


def compare(
    model: ModelSource | Session,
    against: Other,
    inputs: InputSource = None,
    *,
    metric: str | Function | None = None,
    target: float | None = None,
    focus: str | Sequence[str] | None = None,
    samples: SampleSource | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    mask: str | None = None,
    mapping: NameMap = None,
    on: str | None = None,
    provider: str | Sequence[str] | None = None,
    runtime_options: RuntimeOptions = None,
    timeout: float | None = None,
    seed: int = 0,
    precision: str | Policy | None = None,
    memory: str | int | None = None,
    dims: Mapping[str, int] | None = None,
    fill: bool = False,
    max_iterations: int = MAX_ITERATIONS,
    progress: Progress | None = None,
    **run: Unpack[RunOptions],
) -> Comparison:
    """Compare a model's tensors with another side's, and name the nodes to blame.

    Args:
        model: A model, or a Session, which brings its own inputs, edits and precision.
        against: A runtime's name, such as "onnxruntime" or "onnxruntime:basic", a precision, a
            second model, saved activations, a PyTorch module, a Session, a mapping or a Source.
            "unbatched" is each row alone, and "unpadded" each row without its padding.
        inputs: With a module, they may also be its own arguments, as a tuple or a dict.
        metric: A metric's name, "FILE.py:NAME", or a function of two dicts of outputs.
        target: What the metric must reach. It then decides the verdict.
        focus: The parts of the outputs that count, such as "logits[:, -1]".
        samples: A folder or a list of input sets, which `inputs` adds to. `jobs` processes or a
            Dask `scheduler` can share them out.
        rtol, atol: Hold every element to these, in place of the default tolerances.
        mask: An input that is zero where the padding is, or "none". By default it is the
            model's attention mask.
        mapping: Pairs our tensors' names with those of a second model or a dump.
        on: A runtime that also runs the second model, whose outputs are then the ones judged.
        provider: onnxruntime's execution provider, or several in order of preference.
        runtime_options: A dict of settings for the runtime.
        timeout: The seconds after which one run of a runtime counts as a hang.
        progress: Called with the stage, the parts done and their total. It may raise to cancel.
        run: A `text`, and the command line's options for many calls, such as `generate`. With
            that, `against` can also be "uncached".
    """
    options = Options(
        rtol, atol, mask, mapping, provider, timeout, metric, target, focus, runtime_options, on
    )
    settings, budget = options.runtime_settings(against), memory_budget(memory)
    is_live, progress = is_module(against), progress or no_progress
    if samples is not None:
        if isinstance(model, Session) or isinstance(against, Session | Source) or is_live:
            raise Error("Samples are for a model, against a runtime, a precision or a model.")
        scenario = Scenario({}, seed, (), as_policy(precision), max_iterations)
        opened, media = with_calls(model, run)
        with opened.ledger.open():
            brief = brief_for(opened, against, options, scenario)
            many = replace(samples_of(samples, inputs, dims, fill), media=media)
            limit = budget if memory else None
            return compare_samples(brief, many, progress, limit, jobs, scheduler)
    if jobs or scheduler is not None:
        raise Error("jobs and scheduler share out many samples. Give a folder as samples.")
    if isinstance(model, Session):
        if inputs is not None or dims or fill or run:
            raise Error("A Session brings its own inputs. Give either it or a model with inputs.")
        if precision is not None or seed or max_iterations != MAX_ITERATIONS:
            raise Error("A Session brings its own precision, seed and loop limit. Set them there.")
        opened, scenario = model.model, SessionHandle(model).run.scenario
        caller = caller_for(against, opened.graph, None)[0] if is_live else None
    else:
        (opened, media), caller = with_calls(model, run), None
        if is_live:
            caller, inputs = caller_for(against, opened.graph, inputs)
        elif settings is None and not is_precision(against) and not media.texts:
            with opened.ledger.open():
                against, inputs = with_saved_inputs(opened, against, inputs, mapping)
        feed = resolve_inputs(opened, inputs, dims=dims, seed=seed, fill=fill, media=media)
        scenario = Scenario(feed.values, seed, (), as_policy(precision), max_iterations)
        against, scenario = with_varied_inputs(opened, against, scenario)
    with opened.ledger.open():
        if caller:
            return compare_module(opened, scenario, caller, options, budget, progress)
        progress = progress if on else Headlined(progress)  # the file's verdict isn't the runtime's
        return compare_run(opened, scenario, against, options, budget, progress)


def compare_samples(
    brief: Brief,
    samples: Samples,
    progress: Progress,
    memory: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Comparison:
    """Return the worst sample's comparison, with the verdict and the metric of them all."""
    found = sweep(brief, samples, progress, memory=memory, jobs=jobs, scheduler=scheduler)
    inputs = samples.read(brief.model, found.worst, brief.scenario.seed).values
    worst = brief.compare(inputs, memory_budget(memory), progress)
    notes, before = worst.notes, found.samples[0].verdict
    if before != worst.verdict:
        notes = [
            f"'{found.worst}' was a {before} in the sweep, but is a {worst.verdict} now. Rounding, "
            "which depends on BLAS's threads, decides it; or the other side is not repeatable.",
            *notes,
        ]
    is_gate = found.metric.target is not None
    verdict = found.verdict if is_gate or worst.verdict != "mismatch" else worst.verdict
    summary = worst.summary
    if is_gate or verdict != worst.verdict:
        summary = f"{found.summary} The sides are {worst.our_side} and {worst.against}."
        if worst.culprits:
            summary += f" In '{found.worst}', {charge(worst.culprits, brief.options.goal)}."
    return replace(
        worst, verdict=verdict, summary=summary, metric=found.metric, notes=notes, sweep=found
    )
