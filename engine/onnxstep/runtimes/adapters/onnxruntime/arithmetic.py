"""Which of onnxruntime's providers compute a float32 model in a coarser type, and when."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from onnxstep.runtimes.adapter import Arithmetic
from onnxstep.runtimes.adapters.onnxruntime.sessions import is_provider


class _Switch(NamedTuple):
    provider: str
    key: str
    default: str
    off: Sequence[str]  # the first is the one to advise
    type: str


_NO = ("0", "false")
# Coarsest first.
_SWITCHES = (
    _Switch("Tensorrt", "trt_bf16_enable", "0", _NO, "bfloat16"),
    _Switch("MIGraphX", "migraphx_bf16_enable", "0", _NO, "bfloat16"),
    _Switch("Tensorrt", "trt_fp16_enable", "0", _NO, "float16"),
    _Switch("MIGraphX", "migraphx_fp16_enable", "0", _NO, "float16"),
    _Switch("CoreML", "MLComputeUnits", "ALL", ("CPUOnly",), "float16"),
    _Switch("QNN", "enable_htp_fp16_precision", "1", _NO, "float16"),
    _Switch("OpenVINO", "precision", "FP32", ("FP32", "ACCURACY"), "float16"),
    _Switch("CUDA", "use_tf32", "1", _NO, "TF32"),
)


def arithmetic_of(providers: Sequence[str], given: Mapping[str, str]) -> Arithmetic | None:
    off, types = {}, []
    for switch in _SWITCHES:
        for place in (i for i, name in enumerate(providers) if is_provider(name, switch.provider)):
            usual = f"{switch.provider.lower()}:{switch.key}" if place else switch.key
            spelt = (x for x in given if _is_for(x, providers[place], switch.key))
            key = next(spelt, usual)
            if given.get(key, switch.default).lower() not in map(str.lower, switch.off):
                off[key] = switch.off[0]
                types.append(switch.type)
    if not types:
        return None
    return Arithmetic(types[0], "float16" if types[0] == "TF32" else types[0], off)


def _is_for(key: str, provider: str, name: str) -> bool:
    owner, colon, rest = key.partition(":")
    return bool(colon) and rest == name and is_provider(provider, owner)
