"""The command line and the page. Everything public is named here."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnxstep_app.showing import show

__all__ = ["show"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `onnxstep --help` needn't wait for Dash."""
    if name not in __all__:
        raise AttributeError(f"module 'onnxstep_app' has no attribute '{name}'")
    return getattr(importlib.import_module("onnxstep_app.showing"), name)


def __dir__() -> list[str]:
    return __all__
