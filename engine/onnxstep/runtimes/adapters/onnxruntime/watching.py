"""A session in the child, which also says who runs which node, saves its graph, or profiles."""

import ctypes
from functools import partial
from pathlib import Path
from typing import Any

from onnxstep.runtimes.adapter import Options, Watched
from onnxstep.runtimes.adapters.onnxruntime.arithmetic import arithmetic_of
from onnxstep.runtimes.adapters.onnxruntime.sessions import open_onnxruntime

CPU = "CPUExecutionProvider"


def load_watched(path: str, options: Options) -> Watched:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 1 if options["verbose"] else 4
    if profiling := options["profiling"]:
        settings.enable_profiling, settings.profile_file_prefix = True, profiling["file"]
        settings.intra_op_num_threads = profiling["threads"]
    else:
        settings.enable_cpu_mem_arena = False  # it would keep the memory of the largest run
        settings.enable_mem_pattern = False  # and this, a plan for every shape that it has seen
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if saved := options["optimised_file"]:
        settings.optimized_model_filepath = saved
        key = "session.optimized_model_external_initializers_file_name"
        settings.add_session_config_entry(key, f"{Path(saved).name}.data")
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = open_onnxruntime(path, options, settings)
    run = partial(_profile, session, profiling) if profiling else partial(_run, session)
    providers, placement = session.get_providers(), _placement(session)
    is_idle = placement is not None and providers[0] not in (CPU, *placement)
    arithmetic = arithmetic_of(providers, options["runtime_options"])
    return Watched(run, placement, arithmetic, providers[0] if is_idle else None)


def _placement(session: Any) -> dict[str, list[str]] | None:
    if session.get_providers() == [CPU]:
        return {CPU: []}
    if not hasattr(session, "get_provider_graph_assignment_info"):  # an old build
        return None
    placement: dict[str, list[str]] = {}
    for part in session.get_provider_graph_assignment_info():
        placement.setdefault(part.ep_name, []).extend(node.name for node in part.get_nodes())
    return placement


def _profile(session: Any, profiling: Options, inputs: dict[str, Any]) -> list[Any]:
    for _ in range(profiling["runs"]):
        _run(session, inputs)
    Path(session.end_profiling()).replace(profiling["file"])
    return []


def _run(session: Any, inputs: dict[str, Any]) -> list[Any]:
    inputs = {
        name: {key: item.item() for key, item in x.items()} if isinstance(x, dict) else x
        for name, x in inputs.items()
    }
    ends = [*session.get_inputs(), *session.get_outputs()]
    if not any(_is_narrow(each.type) for each in ends):
        return list(session.run(None, inputs))
    values = {name: _to_ort_value(tensor) for name, tensor in inputs.items()}
    return [_from_ort_value(each) for each in session.run_with_ort_values(None, values)]


def _is_narrow(type_name: str) -> bool:
    """Say whether NumPy lacks a type, so that onnxruntime takes and gives only its bytes."""
    return any(each in type_name for each in ("bfloat", "float8", "float4", "int4", "int2"))


def _to_ort_value(tensor: Any) -> Any:
    from onnxruntime import OrtValue

    from onnxstep.tensors import dtypes, proto

    value = OrtValue.ortvalue_from_shape_and_type(tensor.shape, dtypes.to_onnx(tensor.dtype))
    if tensor.size:
        data = proto.to_bytes(tensor).tobytes()
        ctypes.memmove(value.data_ptr(), data, min(len(data), value.tensor_size_in_bytes()))
    return value


def _from_ort_value(value: Any) -> Any:
    import numpy as np

    from onnxstep.tensors import dtypes, proto

    if not _is_narrow(value.data_type()):
        return value.numpy()
    data = np.frombuffer(ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()), np.uint8)
    return proto.from_bytes(data, dtypes.from_onnx(value.element_type()), tuple(value.shape()))
