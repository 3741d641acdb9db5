"""Intel's OpenVINO."""

import re
from collections.abc import Collection
from functools import partial
from typing import Any

from onnxstep.runtimes.adapter import Adapter, Arithmetic, Options, Session, UnusableError, Watched

_HINT = "INFERENCE_PRECISION_HINT"
_COARSE = {"bf16": "bfloat16", "f16": "float16"}
_SOURCE_PLACE = re.compile(r"Exception from \S+:\d+: |(Check '.*?' failed )?at \S+\.[ch]pp:\d+: ")


def load_openvino(path: str, options: Options) -> Session:
    return session_of_openvino(compile_openvino(path, options))


def import_openvino() -> Any:
    import sys

    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or it reports its import
    import openvino

    return openvino


def compile_openvino(path: str, options: Options) -> Any:
    core = import_openvino().Core()
    properties = {key.upper(): value for key, value in options["runtime_options"].items()}
    device = properties.pop("DEVICE", "CPU").upper()
    for each in device.rpartition(":")[2].split(","):
        if each != "AUTO" and not any(x.startswith(each) for x in core.available_devices):
            known = ", ".join(core.available_devices)
            raise UnusableError(f"OpenVINO has no device '{each}' here. It has {known}")
    try:
        return core.compile_model(path, device, properties)
    except Exception:
        for key, value in properties.items():
            try:
                core.set_property(device.partition(":")[0], {key: value})
            except Exception as error:
                raise UnusableError(f"OpenVINO can't take {key}={value}: {error}") from error
        raise


def session_of_openvino(compiled: Any) -> Session:
    def run(inputs: dict[str, Any]) -> list[Any]:
        # It drops the inputs that no node reads.
        used = {x: inputs[name] for x in compiled.inputs for name in x.names if name in inputs}
        results = compiled(used)
        return [results[index] for index in range(len(compiled.outputs))]

    return run


def _load_watched(path: str, options: Options) -> Watched:
    compiled = compile_openvino(path, options)
    devices = compiled.get_property("EXECUTION_DEVICES")
    device = devices if isinstance(devices, str) else ", ".join(devices)
    arithmetic = None
    if _HINT in compiled.get_property("SUPPORTED_PROPERTIES"):
        name = _COARSE.get(compiled.get_property(_HINT).to_string())
        key = next((each for each in options["runtime_options"] if each.upper() == _HINT), _HINT)
        arithmetic = Arithmetic(name, name, {key: "f32"}) if name else None
    return Watched(session_of_openvino(compiled), {device: []}, arithmetic)


def _hints(ops: Collection[str], types: Collection[str]) -> list[str]:
    hints = []
    if {"Concat", "QuantizeLinear"} <= set(ops):
        hints.append(
            "OpenVINO can round a Concat's inputs to whole numbers when its result is quantised to "
            "int8 with a zero point. Quantise the activations to uint8."
        )
    if "DequantizeLinear" in ops and {"Conv", "MatMul", "Gemm"}.intersection(ops):
        hints.append(
            "On x86 without VNNI, OpenVINO's products of 8-bit numbers saturate. "
            "Quantise with reduce_range there."
        )
    return hints


ADAPTER = Adapter(
    name="openvino",
    module="openvino",
    load=load_openvino,
    version=lambda: str(import_openvino().__version__),
    extra="openvino",
    label="OpenVINO",
    about="On its default device and precision",
    rank=10,
    builds=True,
    takes_options=True,
    load_watched=_load_watched,
    tidy=partial(_SOURCE_PLACE.sub, ""),
    hints=_hints,
    remedies={
        "DYNAMIC_QUANTIZATION_GROUP_SIZE=0": "it quantises the activations that meet small weights",
        "SNIPPETS_MODE=DISABLE": "it compiles chains of nodes into one kernel",
        "LP_TRANSFORMS_MODE=NO": "it rewrites quantised nodes as integer kernels",
    },
    helpers=[import_openvino, compile_openvino, session_of_openvino],
)
