"""An interactive debugger for ONNX models. Everything public is named here."""

import importlib
from typing import TYPE_CHECKING, Any

from onnxstep.errors import Error

if TYPE_CHECKING:
    from onnxstep.api import read_inputs, run
    from onnxstep.comparison.api import compare
    from onnxstep.comparison.dumps.recording import record_torch
    from onnxstep.comparison.results import Comparison
    from onnxstep.comparison.source import Source
    from onnxstep.debug.session import Session
    from onnxstep.debug.stop import Stop
    from onnxstep.model.graph import Model
    from onnxstep.model.loader import load
    from onnxstep.ops.registry import op

__all__ = [
    "Comparison",
    "Error",
    "Model",
    "Session",
    "Source",
    "Stop",
    "compare",
    "load",
    "op",
    "read_inputs",
    "record_torch",
    "run",
]

# Imported on first use, so that `onnxstep --help` needn't wait for NumPy and onnx.
_HOMES = {
    "Comparison": "comparison.results",
    "Model": "model.graph",
    "Session": "debug.session",
    "Source": "comparison.source",
    "Stop": "debug.stop",
    "compare": "comparison.api",
    "load": "model.loader",
    "op": "ops.registry",
    "read_inputs": "api",
    "record_torch": "comparison.dumps.recording",
    "run": "api",
}
_MODULES = ("backend", "testing")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"onnxstep.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'onnxstep' has no attribute '{name}'")
    globals()[name] = value = getattr(importlib.import_module(f"onnxstep.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
