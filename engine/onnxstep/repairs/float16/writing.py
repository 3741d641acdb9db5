"""Writes the mixed model, and checks the file by running it."""

import os
from pathlib import Path
from typing import NamedTuple

from onnxstep.errors import Error
from onnxstep.execution.failures import NodeError
from onnxstep.experiments.metrics.goal import Measured
from onnxstep.model.graph import Model
from onnxstep.model.program import MAIN, parts_of
from onnxstep.programs.building import save_parts
from onnxstep.progress import Progress, no_progress
from onnxstep.repairs.checking import UncheckedError, deployed_outputs, file_size
from onnxstep.repairs.float16.mixed_precision import MixedPrecisionFinder, Rescue
from onnxstep.repairs.samples import beating, within_budget
from onnxstep.runtimes.peer import Peer


class Written(NamedTuple):
    path: Path
    size: int  # in bytes, with any file of weights
    original_size: int | None
    casts: int
    metric: Measured  # of the file, as our executor runs it
    onnxruntime: Measured | None
    onnxruntime_note: str | None  # why there is no such figure
    others: tuple[str, ...] = ()  # the names of the files of a program's other models


def write_mixed(
    finder: MixedPrecisionFinder,
    rescue: Rescue,
    path: str | os.PathLike[str],
    progress: Progress = no_progress,
) -> Written:
    progress("Writing the mixed model", 0, None)
    with finder.model.ledger.open():
        mixed = within_budget(save_parts(finder.mixed_model(rescue.policy), path), finder.samples)
    beat = beating(progress, "Running the written model", 0, None)
    try:
        metric = finder.goal.measured([each.score(mixed, None, beat) for each in finder.samples])
    except NodeError as error:
        raise Error(f"'{path}' was written, but it does not run. {error}") from error
    casts = sum(node.op == "Cast" for graph in mixed.graph.walk() for node in graph.steps)
    theirs = in_onnxruntime(finder, mixed, progress)
    others = tuple(part.name for name, part in parts_of(mixed).items() if name != MAIN)
    sizes = file_size(mixed) or 0, file_size(finder.model)
    return Written(Path(path), *sizes, casts, metric, *theirs, others)


def in_onnxruntime(
    finder: MixedPrecisionFinder, mixed: Model, progress: Progress, peer: Peer | None = None
) -> tuple[Measured | None, str | None]:
    if finder.policy.name != "fp16":
        return None, "it has few bfloat16 kernels for a CPU."
    outputs = deployed_outputs(mixed, (x.scenario for x in finder.samples), progress, peer)
    try:
        scores = [x.impact.score(y) for x, y in zip(finder.samples, outputs, strict=True)]
    except UncheckedError as error:
        return None, str(error)
    return finder.goal.measured(scores), None
