"""Repairing a damaged copy of a model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from onnxstep.atomic import check_target
from onnxstep.comparison.alignment.mapping import NameMap
from onnxstep.comparison.dispatch import is_precision
from onnxstep.comparison.files import is_dump
from onnxstep.errors import Error
from onnxstep.execution.scenario import MAX_ITERATIONS, Scenario
from onnxstep.experiments.metrics.custom import Function
from onnxstep.experiments.metrics.goal import goal_of
from onnxstep.inputs.resolve import InputSource, resolve_inputs
from onnxstep.inputs.samples import SampleSource, samples_of
from onnxstep.model.graph import Model
from onnxstep.model.loader import ModelSource, load
from onnxstep.programs.opening import RunOptions, with_calls
from onnxstep.progress import Progress, no_progress
from onnxstep.repairs.splicing.repairer import Repairer
from onnxstep.repairs.splicing.results import Repair
from onnxstep.runtimes.settings import is_runtime
from onnxstep.tensors.sizes import parse_size


def repair(
    model: ModelSource,
    against: ModelSource,
    inputs: InputSource = None,
    *,
    output: str | os.PathLike[str] | None = None,
    metric: str | Function | None = None,
    target: float | None = None,
    focus: str | Sequence[str] | None = None,
    max_size: str | int | None = None,
    samples: SampleSource | None = None,
    mask: str | None = None,
    mapping: NameMap = None,
    seed: int = 0,
    memory: str | int | None = None,
    dims: Mapping[str, int] | None = None,
    fill: bool = False,
    max_iterations: int = MAX_ITERATIONS,
    progress: Progress | None = None,
    **run: Unpack[RunOptions],
) -> Repair:
    """Write a copy of `against` that reaches the target, with as little of `model` as it takes.

    Args:
        model: The original.
        against: Its quantised, converted or optimised copy.
        output: Where to save the result. With none, it is only measured.
        max_size: The most that the file may take, such as "30MB".

    The others are as for `compare`.
    """
    goal, progress = goal_of(metric, target, focus, needs_target=True), progress or no_progress
    most = None if max_size is None else parse_size(max_size)
    original, media = with_calls(model, run)
    with original.ledger.open():
        copy = load_copy(against)
        if output is not None:
            check_target(output)
        names: list[str] = []
        if samples is None:
            feeds = [resolve_inputs(original, inputs, dims=dims, seed=seed, fill=fill, media=media)]
        else:
            names, feeds = replace(samples_of(samples, inputs, dims, fill), media=media).read_all(
                original, seed
            )
        scenarios = [Scenario(each.values, seed, (), None, max_iterations) for each in feeds]
        limits: dict[str, Any] = {
            "mask": mask,
            "mapping": mapping,
            "max_size": most,
            "memory": memory,
        }
        repairer = Repairer(original, copy, scenarios, names, goal, progress, **limits)
        return repairer.write(repairer.search(), output)


def load_copy(against: ModelSource) -> Model:
    if is_precision(against):
        raise Error(f"A repair needs a second model. To make a {against!s} one, use 'precision'.")
    if is_runtime(against) or is_dump(against):
        raise Error("A repair needs a second model: the quantised or converted copy's file.")
    return load(against)
