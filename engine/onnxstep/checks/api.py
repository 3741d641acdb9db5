"""Runs the checks, in the order in which each can use what those before it found."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

from onnxstep.checks.cache import TOKENS, check_cache
from onnxstep.checks.float16 import check_float16
from onnxstep.checks.open_sizes import check_open_sizes
from onnxstep.checks.results import CheckResult, Checks, Outcome
from onnxstep.checks.rows import check_batch, check_padding
from onnxstep.checks.runtime import check_runtime
from onnxstep.checks.static import check_training_mode, check_valid, check_weights
from onnxstep.checks.subject import Subject
from onnxstep.comparison.models.unreached import never_reached
from onnxstep.errors import Error, ModelChangedError
from onnxstep.execution.address import graphs
from onnxstep.execution.run import Run, memory_budget
from onnxstep.execution.scenario import MAX_ITERATIONS, Scenario
from onnxstep.experiments.sides import Side
from onnxstep.inputs.feed import Feed
from onnxstep.inputs.resolve import InputSource
from onnxstep.model.graph import Finding, Model
from onnxstep.model.loader import ModelSource
from onnxstep.model.program import MAIN, Program, parts_of
from onnxstep.programs.opening import RunOptions, opened_and_fed
from onnxstep.programs.progress import call_of_number
from onnxstep.programs.walking import call_scenario
from onnxstep.progress import Progress, no_progress
from onnxstep.wording import listed


def check(
    model: ModelSource,
    inputs: InputSource = None,
    *,
    seed: int = 0,
    memory: str | int | None = None,
    dims: Mapping[str, int] | None = None,
    fill: bool = False,
    max_iterations: int = MAX_ITERATIONS,
    progress: Progress | None = None,
    **run: Unpack[RunOptions],
) -> Checks:
    """Find what is wrong with a model, with no second side to compare it with.

    Args:
        progress: Called with the stage, the parts done and their total. It may raise to cancel.
        run: A `text`, and a decoder's other files: `with_past` and `encoder`.
    """
    budget, options = memory_budget(memory), run | calls_for(run)
    opened, feed = opened_and_fed(model, inputs, options, dims, seed, fill)
    scenario = Scenario(feed.values, seed, max_iterations=max_iterations)
    return run_checks(opened, feed, scenario, budget, progress or no_progress)


def calls_for(options: Mapping[str, Any]) -> RunOptions:
    """A decoder's other files need no --generate here."""
    has_parts = any(options.get(name) is not None for name in ("with_past", "encoder"))
    return {"generate": TOKENS} if has_parts and not options.get("generate") else {}


def run_checks(
    model: Model, feed: Feed, scenario: Scenario, budget: int, progress: Progress
) -> Checks:
    """Check the model as it is stored, whatever edits and precision the scenario has."""
    if missing := set(model.graph.required_inputs) - scenario.inputs.keys():
        raise Error(f"The checks need a value for the input {listed(sorted(missing))}.")
    scenario = replace(scenario, edits=(), precision=None)
    is_generated = feed.generated.issuperset(feed.values)
    with model.ledger.open():
        one_call = _first_call(model, scenario, budget)
        subject = Subject(*one_call, model, scenario, is_generated, budget, progress)
        if subject.base.failure and subject.fails_on_values and not is_generated:
            raise subject.base.failure
        subject.total, results = len(CHECKS), []
        for subject.done, (name, function) in enumerate(CHECKS.items()):
            subject.stage = f"Checking {name}"
            subject.progress()
            subject.outcomes[name] = status, message, nodes, more = _attempt(function, subject)
            results.append(CheckResult(name, status, message, tuple(nodes), tuple(more)))
        return Checks(model, results, _unreached(subject))


def _first_call(model: Model, scenario: Scenario, budget: int) -> tuple[Model, Scenario]:
    if not isinstance(model, Program):
        return model, scenario
    run = Run(model, scenario, budget)
    while call_of_number(run, 0) is None and run.extend():
        pass
    return parts_of(model)[MAIN], call_scenario(run, 0)


def _attempt(function: Callable[[Subject], Outcome], subject: Subject) -> Outcome:
    """One check that can't be made is no reason to lose the others."""
    try:
        return function(subject)
    except ModelChangedError:
        raise
    except Error as error:
        return Outcome("skipped", str(error))


def _unreached(subject: Subject) -> list[Finding]:
    model = subject.model
    if not any(node.subgraphs for _, graph in graphs(model) for node in graph.steps):
        return []
    with suppress(Error):  # a run that stops early says nothing of what comes after
        subject.need_outputs()
        side = Side(model, subject.scenario, subject.budget, subject.progress)
        return [Finding("note", text, node) for node, text in never_reached(side)]
    return []


CHECKS: dict[str, Callable[[Subject], Outcome]] = {
    "valid": check_valid,
    "training_mode": check_training_mode,
    "weights": check_weights,
    "open_sizes": check_open_sizes,
    "batch": check_batch,
    "padding": check_padding,
    "cache": check_cache,
    "runtime": check_runtime,
    "float16": check_float16,
}
