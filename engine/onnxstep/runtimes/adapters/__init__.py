"""One module for each runtime. To add a runtime, add a module that defines `ADAPTER`."""

import importlib
import pkgutil

from onnxstep.runtimes.adapter import Adapter


def _found() -> list[Adapter]:
    modules = pkgutil.iter_modules(__path__, f"{__name__}.")
    return [importlib.import_module(each.name).ADAPTER for each in modules]


RUNTIMES = {each.name: each for each in sorted(_found(), key=lambda each: each.rank)}
