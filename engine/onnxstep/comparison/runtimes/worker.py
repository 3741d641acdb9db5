"""The child process. It reads a job from each line of its input, and answers with a line."""

import ctypes
import importlib
import json
import math
import os
import queue
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np

from onnxstep.comparison.runtimes import wire

Job = dict[str, Any]

MODULES = {"onnxruntime": "onnxruntime", "tract": "tract", "reference": "onnx.reference"}
LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}


class UnavailableError(Exception):
    """The runtime can't be used as it was asked for, whatever the model."""


def main(runtime: str) -> None:
    # Whatever a runtime prints goes to the log, where it can't pass for an answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    jobs: queue.SimpleQueue[str] = queue.SimpleQueue()
    try:
        peer, answer = importlib.import_module(MODULES[runtime]), {}
    except Exception as error:
        peer, answer = None, {"unavailable": f"{runtime} can't be loaded: {error}"}
    threading.Thread(target=_read_jobs, args=(jobs,), daemon=True).start()
    while True:
        print(json.dumps(answer), file=answers, flush=True)
        answer = _answer(runtime, peer, json.loads(jobs.get()))


def _read_jobs(jobs: queue.SimpleQueue[str]) -> None:
    for line in sys.stdin:
        jobs.put(line)
    os._exit(0)  # the parent has gone, so don't outlive it inside a model that hangs


def _answer(runtime: str, peer: Any, job: Job) -> dict[str, Any]:
    def read(offset: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
        size = math.prod(shape) * dtype.itemsize
        return np.fromfile(job["input_file"], np.uint8, size, "", offset).view(dtype).reshape(shape)

    run = {"onnxruntime": _onnxruntime, "tract": _tract, "reference": _reference}[runtime]
    inputs = {name: wire.decode(data, read) for name, data in job["inputs"].items()}
    try:
        outputs = run(peer, job, inputs)
    except UnavailableError as error:
        return {"unavailable": str(error)}
    except BaseException as error:  # a panic in Rust is not an Exception
        return {"refused": str(error) or type(error).__name__}
    try:
        with Path(job["output_file"]).open("wb") as stream:
            return {"outputs": wire.encode(outputs, stream)}
    except OSError as error:
        return {"unavailable": f"{runtime}'s tensors can't be saved: {error}. Set TMPDIR"}


def _onnxruntime(ort: Any, job: Job, inputs: dict[str, Any]) -> list[Any]:
    provider, available = job["provider"], ort.get_available_providers()
    names = [name for name in available if provider.lower() in (name.lower(), _short(name))]
    if not names:
        raise UnavailableError(
            f"onnxruntime has no provider '{provider}' here. It has {', '.join(available)}"
        )
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, LEVELS[job["level"]])
    options.log_severity_level = 1 if job["verbose"] else 4
    if profiling := job["profiling"]:
        options.enable_profiling, options.profile_file_prefix = True, profiling["file"]
        options.intra_op_num_threads = profiling["threads"]
    else:
        options.enable_cpu_mem_arena = False  # it would keep the memory of the largest run
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if saved := job["optimised_file"]:
        options.optimized_model_filepath = saved
        key = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(key, f"{Path(saved).name}.data")
    session = ort.InferenceSession(
        job["model"], options, names, disabled_optimizers=job["disabled"], enable_fallback=False
    )
    if names[0] not in session.get_providers():
        raise UnavailableError(f"onnxruntime can't start {names[0]}. Check its libraries")
    if not profiling:
        return _run_session(ort, session, inputs)
    for _ in range(profiling["runs"]):
        _run_session(ort, session, inputs)
    Path(session.end_profiling()).replace(profiling["file"])
    return []


def _run_session(ort: Any, session: Any, inputs: dict[str, Any]) -> list[Any]:
    for name, value in inputs.items():
        if isinstance(value, dict):
            inputs[name] = {key: item.item() for key, item in value.items()}
    ends = [*session.get_inputs(), *session.get_outputs()]
    if not any(_is_narrow(each.type) for each in ends):
        return list(session.run(None, inputs))
    values = {name: _to_ort_value(ort, tensor) for name, tensor in inputs.items()}
    return [_from_ort_value(each) for each in session.run_with_ort_values(None, values)]


def _short(provider: str) -> str:
    return provider.lower().removesuffix("executionprovider")


def _is_narrow(type_name: str) -> bool:
    """Say whether NumPy lacks a type, so that onnxruntime takes and gives only its bytes."""
    return any(each in type_name for each in ("bfloat", "float8", "float4", "int4", "int2"))


def _to_ort_value(ort: Any, tensor: Any) -> Any:
    from onnxstep.tensors import dtypes, proto

    value = ort.OrtValue.ortvalue_from_shape_and_type(tensor.shape, dtypes.to_onnx(tensor.dtype))
    if tensor.size:
        data = proto.to_bytes(tensor).tobytes()
        ctypes.memmove(value.data_ptr(), data, min(len(data), value.tensor_size_in_bytes()))
    return value


def _from_ort_value(value: Any) -> Any:
    from onnxstep.tensors import dtypes, proto

    if not _is_narrow(value.data_type()):
        return value.numpy()
    data = np.frombuffer(ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()), np.uint8)
    return proto.from_bytes(data, dtypes.from_onnx(value.element_type()), tuple(value.shape()))


def _tract(tract: Any, job: Job, inputs: dict[str, Any]) -> list[Any]:
    model = tract.onnx().load(job["model"])
    tensors = [inputs[model.input_name(index)] for index in range(model.input_count())]
    results = model.into_model().into_runnable().run(tensors)
    return [_from_tract(tract, each) for each in results]


def _from_tract(tract: Any, tensor: Any) -> Any:
    try:
        return tensor.to_numpy()
    except tract.TractError:  # it holds sizes in a type of its own
        return tensor.convert_to(tract.DatumType.I64).to_numpy()


def _reference(reference: Any, job: Job, inputs: dict[str, Any]) -> list[Any]:
    model = importlib.import_module("onnx").load(job["model"])
    with np.errstate(all="ignore"):
        return list(reference.ReferenceEvaluator(model).run(None, inputs))


if __name__ == "__main__":
    main(sys.argv[1])
