"""Runs a user's Python file, so that its `@onnxstep.op` kernels are registered."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterable
from itertools import count
from os import PathLike
from pathlib import Path
from types import ModuleType

from onnxstep.errors import Error
from onnxstep.ledger import note_read
from onnxstep.ops.registry import all_kernels

_MODULE_PREFIX = "onnxstep_plugin_"
_numbers = count(1)


def run_file(path: str | PathLike[str], kind: str) -> ModuleType:
    """Run a file that the user has named as code. It may import the files beside it."""
    file = Path(path).expanduser()
    try:
        source = file.read_bytes()
    except OSError as error:
        raise Error(f"The {kind} '{path}' can't be read: {error.strerror}.") from None
    modules = set(sys.modules)
    try:
        module = _execute(source, file.resolve())
    except (Exception, SystemExit) as error:
        raise Error(f"The {kind} '{path}' failed{_reason(error, file.resolve())}") from error
    for name in sys.modules.keys() - modules:  # the file, and what it imports from beside it
        origin = inspect.getattr_static(sys.modules[name], "__file__", None)
        if isinstance(origin, str) and Path(origin).is_relative_to(file.resolve().parent):
            note_read(origin, for_good=True)
    return module


def load_plugin(path: str | PathLike[str], others: Callable[[], Iterable[object]] = tuple) -> None:
    """Run a plugin, which must register a kernel or one of the `others`, such as a tab."""
    known = {*all_kernels(), *others()}
    run_file(path, "plugin")
    if known.issuperset([*all_kernels(), *others()]):
        raise Error(
            f"The plugin '{path}' registers no kernel, runtime or tab. "
            'Decorate a function in it, as with @onnxstep.op("Name", domain="your.domain").'
        )


def plugin_file(module: ModuleType | None) -> Path | None:
    is_plugin = module is not None and module.__name__.startswith(_MODULE_PREFIX)
    return Path(str(module.__file__)) if module and is_plugin else None


def place_in_plugin(error: BaseException) -> str | None:
    """Return "acme.py, line 3" for an error that was raised in, or under, a plugin's code."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if str(frame.f_globals.get("__name__")).startswith(_MODULE_PREFIX):
            return f"{Path(frame.f_code.co_filename).name}, line {line}"
    return None


def _execute(source: bytes, file: Path) -> ModuleType:
    # A name of its own, so that a plugin called random.py doesn't replace that module.
    module = ModuleType(f"{_MODULE_PREFIX}{next(_numbers)}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # dataclasses and annotations look their module up
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return module


def _reason(error: BaseException, file: Path) -> str:
    """Return " at line 3: NameError: ...", for the last line of the plugin that ran."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(file)]
    message = str(error)
    if isinstance(error, SyntaxError) and not lines:
        lines, message = [error.lineno], error.msg
    where = f" at line {lines[-1]}" if lines and lines[-1] else ""
    return f"{where}: {type(error).__name__}: {message}"
