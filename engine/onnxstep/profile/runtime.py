"""Has a runtime profile a model as it would be deployed: optimised, on the CPU."""

import math
import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace

from onnxstep.errors import Error
from onnxstep.experiments.cutting import Piece
from onnxstep.model.graph import Model
from onnxstep.model.program import Program
from onnxstep.profile.records import RuntimeProfile
from onnxstep.profile.runtime_file import read_profile
from onnxstep.progress import Progress
from onnxstep.runtimes.adapters import RUNTIMES
from onnxstep.runtimes.runtime import Profiling, Runtime
from onnxstep.runtimes.settings import settings_for
from onnxstep.tensors.values import Value

PROFILERS = [name for name, each in RUNTIMES.items() if each.can_profile]
_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")


def check_installed(name: str) -> None:
    settings_for(name)


def profile_runtime(
    name: str, model: Model, inputs: Mapping[str, Value], runs: int, progress: Progress
) -> RuntimeProfile:
    settings = settings_for(name)
    if isinstance(model, Program):
        raise Error(f"{name} can be profiled on one call only. Leave out --runtime.")
    # Our own runs have ended, so the model doesn't hang; and a slow one can be cancelled.
    with closing(Runtime(settings, math.inf)) as runtime:
        runtime.progress, file = progress, runtime.scratch.path(".json")
        profiling = Profiling(str(file), runs + 1, _blas_threads())
        outcome = runtime.run(Piece(model, dict(inputs)), settings, profiling=profiling)
        if outcome.failure:
            raise Error(f"{name} can't run this model: {outcome.message}.")
        return replace(read_profile(file), file=None)


def _blas_threads() -> int:
    """A limit on our threads holds for the runtime too, or the times wouldn't compare."""
    limits = (os.environ.get(name, "") for name in _BLAS_THREADS)
    return next((int(limit) for limit in limits if limit.isdecimal()), 0)
