"""A user's own runtime, and how it reaches another process."""

import base64
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from onnxstep.errors import Error
from onnxstep.ops.plugins import plugin_file, run_file
from onnxstep.runtimes.adapter import Adapter, Options, Session
from onnxstep.runtimes.adapters import RUNTIMES

F = TypeVar("F", bound=Callable[..., Any])

_TAKEN = re.compile(r"b?f(p|loat)?\d+|mixed|un(cached|batched|padded|edited)|file|inputs|given")


def runtime(name: str) -> Callable[[F], F]:
    """Register a runtime under a name that `compare` then takes.

    The function gets a model's path and a dict of the `--runtime-option` texts. It returns a
    function from a dict of inputs to a dict of outputs. Both are called in a child process.
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
        raise Error('Name a runtime with one word, as in @onnxstep.runtime("mine").')
    if _TAKEN.fullmatch(name) or (name in RUNTIMES and not RUNTIMES[name].function):
        raise Error(f"'{name}' already means something to --against. Choose another name.")

    def register(function: F) -> F:
        try:
            inspect.signature(function).bind("path", {})
        except TypeError:
            raise Error(f"The runtime '{name}' must take a model's path and options.") from None
        RUNTIMES[name] = Adapter(
            name,
            module="",
            load=partial(load_own, function),
            version=str,
            about="Your own",
            builds=True,
            takes_options=True,
            function=function,
        )
        return function

    return register


def load_own(function: Callable[..., Any], path: str, options: Options) -> Session:
    import onnx

    names = [each.name for each in onnx.load(path, load_external_data=False).graph.output]
    session = function(path, dict(options["runtime_options"]))

    def run(inputs: dict[str, Any]) -> list[Any]:
        outputs = session(inputs)
        if isinstance(outputs, list | tuple) and len(outputs) == len(names):
            return list(outputs)
        if not hasattr(outputs, "keys"):
            raise TypeError(f"it returned a {type(outputs).__name__}, not a dict of the outputs")
        if missing := [name for name in names if name not in outputs]:
            raise ValueError(f"it returned no output '{missing[0]}'")
        return [outputs[name] for name in names]

    return run


def packed(adapter: Adapter, place: Callable[[Path], str] = str) -> dict[str, str]:
    """Return what `unpack` needs. A script is not run again, so its function goes by value."""
    import cloudpickle

    function = adapter.function
    assert function is not None
    module = sys.modules.get(getattr(function, "__module__", ""))
    if file := plugin_file(module):
        return {"name": adapter.name, "plugin": place(file)}
    try:
        data = _by_value(cloudpickle, function, module)
    except Exception as error:
        raise Error(
            f"The runtime '{adapter.name}' can't be handed to a child process: {error}. "
            "Make what it needs inside its function."
        ) from error
    return {"name": adapter.name, "function": base64.b64encode(data).decode()}


def unpack(data: Mapping[str, str], folder: Path = Path()) -> None:
    """Register what our own parent process has packed."""
    import cloudpickle

    if "function" in data:
        runtime(data["name"])(cloudpickle.loads(base64.b64decode(data["function"])))
    elif data["name"] not in RUNTIMES:
        run_file(folder / data["plugin"], "plugin")


def _by_value(cloudpickle: Any, function: Callable[..., Any], module: Any) -> bytes:
    if module is None:
        return bytes(cloudpickle.dumps(function))
    cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(function))
    finally:
        cloudpickle.unregister_pickle_by_value(module)
