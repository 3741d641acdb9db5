"""Makes a reproducer's script: `script.py`, with the lines of the runtimes that it runs."""

import inspect
import json
from collections.abc import Sequence
from pathlib import Path

from onnxstep.runtimes.adapter import Adapter, UnusableError
from onnxstep.runtimes.adapters import RUNTIMES
from onnxstep.runtimes.runtime import Settings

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
    functions = [each for x in adapters for each in (x.load, *x.helpers, x.diagnose) if each]
    table = "".join(["RUNTIMES = {\n", *map(_row, adapters), "}\n"])
    sources = [inspect.getsource(UnusableError), *map(inspect.getsource, functions), table]
    template = Path(__file__).with_name("script.py").read_text("utf-8")
    return template.replace(_PLACE, "\n\n".join(sources))


def _row(adapter: Adapter) -> str:
    data = map(json.dumps, [adapter.module, dict(adapter.environment)])
    functions = [adapter.load.__name__, adapter.diagnose.__name__ if adapter.diagnose else "None"]
    return f"    {json.dumps(adapter.name)}: Runtime({', '.join([*data, *functions])}),\n"
