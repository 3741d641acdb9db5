"""Writes the mixed model, and checks the file by running it."""

import os
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from onnxstep.errors import Error
from onnxstep.execution.failures import NodeError
from onnxstep.experiments.cutting import Piece
from onnxstep.experiments.spill import loaded
from onnxstep.model.graph import Model
from onnxstep.model.loader import load
from onnxstep.model.saving import save
from onnxstep.progress import Progress, no_progress
from onnxstep.repairs.float16.mixed_precision import MixedPrecisionFinder, Rescue
from onnxstep.repairs.float16.samples import Sample, beating
from onnxstep.runtimes.adapters import RUNTIMES
from onnxstep.runtimes.runtime import Runtime, settings_for


class Written(NamedTuple):
    path: Path
    size: int  # in bytes, with any file of weights
    original_size: int | None
    casts: int
    sqnr_db: float  # of the file, as our executor runs it
    onnxruntime_db: float | None
    onnxruntime_note: str | None  # why there is no such figure


def write_mixed(
    finder: MixedPrecisionFinder,
    rescue: Rescue,
    path: str | os.PathLike[str],
    progress: Progress = no_progress,
) -> Written:
    progress("Writing the mixed model", 0, None)
    with finder.model.ledger.open():
        save(finder.mixed_model(rescue.policy), path)
    mixed = load(path)
    beat = beating(progress, "Running the written model", 0, None)
    try:
        sqnr_db = min(sample.sqnr(mixed, None, beat) for sample in finder.samples)
    except NodeError as error:
        raise Error(f"'{path}' was written, but it does not run. {error}") from error
    casts = sum(node.op == "Cast" for graph in mixed.graph.walk() for node in graph.steps)
    theirs = in_onnxruntime(finder, mixed, progress)
    return Written(
        Path(path), file_size(mixed) or 0, file_size(finder.model), casts, sqnr_db, *theirs
    )


def in_onnxruntime(
    finder: MixedPrecisionFinder, mixed: Model, progress: Progress
) -> tuple[float | None, str | None]:
    if finder.policy.name != "fp16":
        return None, "it has few bfloat16 kernels for a CPU."
    if not RUNTIMES["onnxruntime"].is_installed:
        return None, "it is not installed."
    with closing(Runtime(settings_for("onnxruntime"), seconds=None)) as runtime:
        runtime.progress = progress
        try:
            return min(_score(runtime, mixed, sample) for sample in finder.samples), None
        except Error as error:
            return None, str(error)


def _score(runtime: Runtime, mixed: Model, sample: Sample) -> float:
    outcome = runtime.run(Piece(mixed, dict(sample.scenario.inputs)), runtime.settings)
    if outcome.failure:
        raise Error(f"it {outcome.failure}: {outcome.message}.")
    return sample.impact.score({name: loaded(value) for name, value in outcome.values.items()}).db


def file_size(model: Model) -> int | None:
    paths = [file.path for file in model.storage.files] if model.storage else []
    return sum(path.stat().st_size for path in paths) or None
