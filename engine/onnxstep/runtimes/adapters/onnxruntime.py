"""onnxruntime, with its providers, its optimisers and its profiler."""

import ctypes
import re
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

from onnxstep.runtimes.adapter import Adapter, Optimiser, Options, Rerun, Session, UnusableError

_LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
# Its log names the transformers, but not the rules inside the rule-based ones.
_RULES = (
    *("DivMulFusion", "FuseReluClip", "GemmSumFusion", "GemmTransposeFusion", "NotWhereFusion"),
    *("ConvAddFusion", "ConvMulFusion", "ConvBNFusion", "Pad_Fusion", "LabelEncoderFusion"),
    *("MatMul_BatchNormalization_Fusion", "ClipQuantRewrite", "ReluQuantRewrite"),
    *("EliminateIdentity", "EliminateSlice", "EliminateDropout", "UnsqueezeElimination"),
    *("ExpandElimination", "CastElimination", "CastChainElimination", "NoopElimination"),
    "PreShapeNodeElimination",
)
# These mostly just prepare the ground, so one that they make way for is the better answer.
_ENABLERS = ("ConstantFolding", "ConstantSharing", "CommonSubexpressionElimination")
_LOGGED = re.compile(r"GraphTransformer (\w+) modified: (\d)|Applying graph transformer (\w+)")
# Where in its own source it gave up.
_SOURCE_PLACE = re.compile(r"\[ONNXRuntimeError\] : \d+ : |\S+\.(?:cc|h):\d+ .*?\)(?: const)? ")
_SATURATING = {
    *("MatMulInteger", "MatMulIntegerToFloat", "DynamicQuantizeMatMul"),
    *("QLinearMatMul", "QLinearConv", "QGemm"),
}


def load_onnxruntime(path: str, options: Options) -> Session:
    import onnxruntime

    session = open_onnxruntime(path, options, onnxruntime.SessionOptions())
    return lambda inputs: list(session.run(None, inputs))


def open_onnxruntime(path: str, options: Options, settings: Any) -> Any:
    import onnxruntime

    wanted, available = options["provider"], onnxruntime.get_available_providers()
    spellings = (wanted.lower(), f"{wanted}ExecutionProvider".lower())
    providers = [each for each in available if each.lower() in spellings]
    if not providers:
        known = ", ".join(available)
        raise UnusableError(f"onnxruntime has no provider '{wanted}' here. It has {known}")
    level = getattr(onnxruntime.GraphOptimizationLevel, options["level"])
    settings.graph_optimization_level = level
    for key, value in options.get("config", {}).items():
        settings.add_session_config_entry(key, value)
    session = onnxruntime.InferenceSession(
        path, settings, providers, disabled_optimizers=options["disabled"], enable_fallback=False
    )
    if providers[0] not in session.get_providers():
        raise UnusableError(f"onnxruntime can't start {providers[0]}. Check its libraries")
    return session


def diagnose_onnxruntime(rerun: Rerun) -> str:
    # The setting does nothing unless the model is optimised, so both runs are.
    cured, plain = (
        rerun({"level": "ORT_ENABLE_ALL", "config": {"session.x64quantprecision": value}})
        for value in "10"
    )
    if cured < plain / 100:  # a quantised value may still be a step out
        return (
            "on x86 without VNNI, onnxruntime's uint8 x int8 products saturate; "
            "session.x64quantprecision=1 removes that error"
        )
    return ""


def _load_watched(path: str, options: Options) -> Session:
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
    session = open_onnxruntime(path, options, settings)
    return partial(_profile, session, profiling) if profiling else partial(_run, session)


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


def _passes(log: str, failed: bool) -> tuple[list[str], list[str]]:
    logged = _LOGGED.findall(log)
    active = [name for name, changed, _ in logged if changed == "1"]
    if failed:  # the one that gave up logged only its start
        active += [started for *_, started in logged if started][-1:]
    if failed or not logged or any("RuleBased" in name for name in active):
        active += _RULES
    ranked = sorted(dict.fromkeys(active), key=lambda n: ("RuleBased" in n, n in _ENABLERS))
    return ranked, [*(name for name, *_ in logged if name), *_RULES]


def _hints(ops: Collection[str], types: Collection[str]) -> list[str]:
    hints = []
    if _SATURATING.intersection(ops):
        hints.append(
            "On x86 without VNNI, onnxruntime's uint8 × int8 products saturate at 16 bits. "
            "Set session.x64quantprecision=1 there, or quantise with reduce_range."
        )
    if "float16" in types:
        hints.append("On a CPU, onnxruntime doesn't round float16 results between nodes.")
    return hints


def _version() -> str:
    import onnxruntime

    return str(onnxruntime.__version__)


ADAPTER = Adapter(
    name="onnxruntime",
    module="onnxruntime",
    load=load_onnxruntime,
    version=_version,
    extra="onnxruntime",
    about="Optimised, as deployed",
    rank=0,
    # It would otherwise report on every piece of the user's model that we have it run.
    environment={"ORT_DISABLE_TELEMETRY": "1"},
    keeps_types=True,
    optimiser=Optimiser(_LEVELS, _passes),
    provider="CPUExecutionProvider",
    can_profile=True,
    load_watched=_load_watched,
    tidy=partial(_SOURCE_PLACE.sub, ""),
    hints=_hints,
    diagnose=diagnose_onnxruntime,
    helpers=[open_onnxruntime],
)
