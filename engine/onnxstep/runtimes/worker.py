"""The child process in which another runtime runs."""

import ctypes
import importlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from onnxstep.runtimes import wire
from onnxstep.runtimes.serving import Answer, Job, serve

Session = Callable[[dict[str, Any]], list[Any]]

SESSIONS_KEPT = 8
MODULES = {"onnxruntime": "onnxruntime", "tract": "tract", "reference": "onnx.reference"}
LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}


class _UnusableError(Exception):
    """The runtime can't be used as it was asked for, whatever the model."""


class _Worker:
    def __init__(self, runtime: str) -> None:
        try:
            self._peer = importlib.import_module(MODULES[runtime])
        except Exception as error:
            message = f"{runtime} can't be loaded: {error}. Try reinstalling it"
            raise _UnusableError(message) from error
        self._runtime = runtime
        self._kept: dict[str, tuple[Session, int]] = {}  # with their sizes, latest last

    def answer(self, job: Job) -> Answer:
        inputs = wire.read_values(job["inputs"], job["input_file"])
        try:
            outputs = self._run(job, inputs)
        except _UnusableError as error:
            return {"unavailable": str(error)}
        except BaseException as error:  # a panic in Rust is not an Exception
            return {"refused": str(error) or type(error).__name__}
        try:
            with Path(job["output_file"]).open("wb") as stream:
                return {"outputs": wire.encode(outputs, stream)}
        except OSError as error:
            return {"unavailable": f"{self._runtime}'s tensors can't be saved: {error}. Set TMPDIR"}

    def _run(self, job: Job, inputs: dict[str, Any]) -> list[Any]:
        keep, kept = job["keep"], self._kept
        session, _ = kept.pop(keep and keep["key"], (None, 0))
        if session is None or job["optimised_file"]:
            opener = {"onnxruntime": _onnxruntime, "tract": _tract, "reference": _reference}
            session = opener[self._runtime](self._peer, job)
        outputs = session(inputs)
        if keep:
            kept[keep["key"]] = session, keep["size"]
            while len(kept) > SESSIONS_KEPT or sum(x for _, x in kept.values()) > keep["room"]:
                del kept[next(iter(kept))]
        return outputs


def _onnxruntime(ort: Any, job: Job) -> Session:
    provider, available = job["provider"], ort.get_available_providers()
    names = [name for name in available if provider.lower() in (name.lower(), _short(name))]
    if not names:
        raise _UnusableError(
            f"onnxruntime has no provider '{provider}' here. It has {', '.join(available)}"
        )
    session = ort.InferenceSession(
        job["model"],
        _options(ort, job),
        names,
        disabled_optimizers=job["disabled"],
        enable_fallback=False,
    )
    if names[0] not in session.get_providers():
        raise _UnusableError(f"onnxruntime can't start {names[0]}. Check its libraries")
    if job["profiling"]:
        return partial(_profile, ort, session, job["profiling"])
    return partial(_run_session, ort, session)


def _options(ort: Any, job: Job) -> Any:
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, LEVELS[job["level"]])
    options.log_severity_level = 1 if job["verbose"] else 4
    if profiling := job["profiling"]:
        options.enable_profiling, options.profile_file_prefix = True, profiling["file"]
        options.intra_op_num_threads = profiling["threads"]
    else:
        options.enable_cpu_mem_arena = False  # it would keep the memory of the largest run
        options.enable_mem_pattern = False  # and this, a plan for every shape that it has seen
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if saved := job["optimised_file"]:
        options.optimized_model_filepath = saved
        key = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(key, f"{Path(saved).name}.data")
    return options


def _profile(ort: Any, session: Any, profiling: Job, inputs: dict[str, Any]) -> list[Any]:
    for _ in range(profiling["runs"]):
        _run_session(ort, session, inputs)
    Path(session.end_profiling()).replace(profiling["file"])
    return []


def _run_session(ort: Any, session: Any, inputs: dict[str, Any]) -> list[Any]:
    inputs = {
        name: {key: item.item() for key, item in x.items()} if isinstance(x, dict) else x
        for name, x in inputs.items()
    }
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


def _tract(tract: Any, job: Job) -> Session:
    model = tract.onnx().load(job["model"])
    names = [model.input_name(index) for index in range(model.input_count())]
    runnable = model.into_model().into_runnable()
    return lambda inputs: [_from_tract(tract, x) for x in runnable.run([inputs[n] for n in names])]


def _from_tract(tract: Any, tensor: Any) -> Any:
    try:
        return tensor.to_numpy()
    except tract.TractError:  # it holds sizes in a type of its own
        return tensor.convert_to(tract.DatumType.I64).to_numpy()


def _reference(reference: Any, job: Job) -> Session:
    evaluator = reference.ReferenceEvaluator(importlib.import_module("onnx").load(job["model"]))
    return lambda inputs: list(evaluator.run(None, inputs))


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        serve(lambda: _Worker(sys.argv[1]).answer)
