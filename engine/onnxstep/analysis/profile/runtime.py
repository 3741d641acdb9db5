"""Has onnxruntime profile a model as it would be deployed: optimised, on the CPU."""

import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from onnxstep.analysis.profile.records import RuntimeProfile
from onnxstep.analysis.profile.runtime_file import read_profile
from onnxstep.errors import Error
from onnxstep.model.graph import Model
from onnxstep.model.saving import save
from onnxstep.progress import Progress, no_progress
from onnxstep.tensors.values import Value

POLL_SECONDS = 0.2
LONGEST_REASON = 600
_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")


def check_installed() -> None:
    if importlib.util.find_spec("onnxruntime") is None:
        raise Error("onnxruntime is not installed. Add it: pip install 'onnxstep[onnxruntime]'.")


def profile_onnxruntime(
    model: Model, inputs: Mapping[str, Value], runs: int, progress: Progress = no_progress
) -> RuntimeProfile:
    check_installed()
    progress("Running onnxruntime", 0, None)
    with tempfile.TemporaryDirectory(prefix="onnxstep-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        save(model, folder / "model.onnx")  # which gives every node the name that we know it by
        (folder / "inputs").write_bytes(pickle.dumps(dict(inputs)))
        has_subgraphs = any(node.subgraphs for node in model.graph.steps)
        version = _run_child([folder, runs + 1, _blas_threads(), has_subgraphs], progress)
        return read_profile(folder / "profile.json", f"onnxruntime {version}")


def _blas_threads() -> int:
    """A limit on our threads holds for onnxruntime too, or the times wouldn't compare."""
    limits = (os.environ.get(name, "") for name in _BLAS_THREADS)
    return next((int(limit) for limit in limits if limit.isdecimal()), 0)


def _run_child(arguments: list[object], progress: Progress) -> str:
    script = Path(__file__).with_name("runtime_worker.py")
    command = [sys.executable, "-P", str(script), *map(str, arguments)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, errors="replace") as child:
        try:
            while True:
                try:
                    output, complaint = child.communicate(timeout=POLL_SECONDS)
                    break
                except subprocess.TimeoutExpired:
                    progress("Running onnxruntime", 0, None)
        finally:
            child.kill()
    if child.returncode:
        reason = complaint.strip()[-LONGEST_REASON:] or f"it ended with status {child.returncode}"
        raise Error(f"onnxruntime can't run this model: {reason.rstrip('.')}.")
    return output.strip().rpartition("\n")[2]
