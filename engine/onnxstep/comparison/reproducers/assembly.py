"""Makes a reproducer's script: `script.py`, with the lines of the runtimes that it runs."""

import inspect
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from onnxstep.runtimes.adapter import Adapter, Options, Session, UnusableError
from onnxstep.runtimes.adapters import RUNTIMES
from onnxstep.runtimes.own import load_own
from onnxstep.runtimes.settings import Settings

OWN_RUNTIME = "runtime.py"
_PLACE = "RUNTIMES: dict[str, Runtime] = {}  # filled in when the script is written\n"


def runners(settings: Settings | None) -> list[Settings]:
    """A case that is about no runtime runs on the likeliest one, or else on one that onnx has."""
    if settings:
        return [settings]
    first, *others = RUNTIMES.values()
    chosen = [first, *(each for each in others if each.module.startswith("onnx."))]
    return [Settings(x.name, "none" if x.levels else None, x.provider) for x in chosen]


def script_text(runners: Sequence[Settings]) -> str:
    adapters = [each.adapter for each in runners]
    functions = [each for x in adapters for each in _functions(x)]
    table = "".join(["RUNTIMES = {\n", *map(_row, adapters), "}\n"])
    sources = [inspect.getsource(UnusableError), *map(inspect.getsource, functions), table]
    template = Path(__file__).with_name("script.py").read_text("utf-8")
    return template.replace(_PLACE, "\n\n".join(sources))


def _functions(adapter: Adapter) -> list[Callable[..., Any]]:
    return [load_saved, load_own] if adapter.function else [adapter.load, *adapter.helpers]


def load_saved(path: str, options: Options) -> Session:
    import runpy

    saved = runpy.run_path(str(Path(path).with_name("runtime.py")))
    return load_own(saved["RUNTIME"], path, options)


def _row(adapter: Adapter) -> str:
    module, environment, remedies = map(
        json.dumps, [adapter.module, dict(adapter.environment), dict(adapter.remedies)]
    )
    fields = [module, environment, _functions(adapter)[0].__name__, remedies]
    return f"    {json.dumps(adapter.name)}: Runtime({', '.join(fields)}),\n"
