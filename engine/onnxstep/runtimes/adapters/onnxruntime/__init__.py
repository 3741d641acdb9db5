"""onnxruntime, with its providers, its optimisers and its profiler."""

import re
from collections.abc import Collection
from functools import partial

from onnxstep.runtimes.adapter import Adapter
from onnxstep.runtimes.adapters.onnxruntime.optimisers import OPTIMISER
from onnxstep.runtimes.adapters.onnxruntime.sessions import HELPERS, load_onnxruntime
from onnxstep.runtimes.adapters.onnxruntime.watching import CPU, load_watched

# Where in its own source it gave up.
_SOURCE_PLACE = re.compile(r"\[ONNXRuntimeError\] : \d+ : |\S+\.(?:cc|h):\d+ .*?\)(?: const)? ")
_SATURATING = {
    *("MatMulInteger", "MatMulIntegerToFloat", "DynamicQuantizeMatMul"),
    *("QLinearMatMul", "QLinearConv", "ConvInteger", "QGemm"),
}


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
    takes_options=True,
    optimiser=OPTIMISER,
    provider=CPU,
    can_profile=True,
    load_watched=load_watched,
    tidy=partial(_SOURCE_PLACE.sub, ""),
    hints=_hints,
    remedies={
        "session.x64quantprecision=1": "on x86 without VNNI, its uint8 x int8 products saturate"
    },
    helpers=HELPERS,
)
