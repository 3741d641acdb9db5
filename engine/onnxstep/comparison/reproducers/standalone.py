"""A user's function as a file of its own, with what it uses and none of the rest of its script."""

import ast
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

from onnxstep.errors import Error

_HEAD = '''"""The runtime, copied from the file that registered it."""

from __future__ import annotations

import sys

sys.path += {folders!a}  # for the modules that lay beside that file'''


def standalone(function: Callable[..., Any]) -> str:
    """Return source that defines it as `RUNTIME`."""
    copier = _Copier(function)
    copier.define("RUNTIME", function)
    folders = [str(Path(file).resolve().parent) for file in [copier.file] if file]
    return "\n\n".join([_HEAD.format(folders=folders), *copier.statements]) + "\n"


class _Copier:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._module = getattr(function, "__module__", None)
        self._globals: Mapping[str, Any] = getattr(function, "__globals__", {})
        self.file: str | None = self._globals.get("__file__")
        self.statements: list[str] = []
        self._defined: set[str] = set()
        self._attributes: set[str] = set()  # that are read of anything

    def define(self, name: str, value: Any) -> None:
        if name in self._defined:
            return
        self._defined.add(name)
        is_code = inspect.isfunction(value) or inspect.isclass(value)
        if isinstance(value, ModuleType):
            self.statements += [*self._submodules(value), f"import {value.__name__} as {name}"]
        elif is_code and value.__module__ == self._module and value.__name__ != "<lambda>":
            self._copy_code(name, value)
        elif home := self._home(value):
            self.statements.append(f"from {home} import {value.__name__} as {name}")
        elif isinstance(value, PurePath):
            self.statements.append(f"import pathlib\n{name} = pathlib.Path({str(value)!a})")
        elif _is_literal(value):
            self.statements.append(f"{name} = {value!a}")
        else:
            self._copy_assignment(name)

    def _copy_code(self, name: str, value: Any) -> None:
        try:
            (tree,) = ast.parse(textwrap.dedent(inspect.getsource(value))).body
        except (OSError, TypeError, SyntaxError):
            raise _cannot(f"the source of '{value.__name__}' can't be found") from None
        assert isinstance(tree, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        tree.decorator_list = [x for x in tree.decorator_list if not _is_registration(x)]
        enclosed = inspect.getclosurevars(value).nonlocals if inspect.isfunction(value) else {}
        self._add(tree, {**self._globals, **enclosed})
        self.statements += [f"{name} = {value.__name__}"] * (name != value.__name__)

    def _copy_assignment(self, name: str) -> None:
        body = ast.parse(Path(self.file).read_bytes()).body if self.file else []
        statements = (x for x in body if isinstance(x, ast.Assign | ast.AnnAssign | ast.ImportFrom))
        if not (found := [each for each in statements if name in _names(each, ast.Store)]):
            raise _cannot(f"it uses '{name}', which isn't assigned at the top of a file")
        self._add(found[-1], self._globals)

    def _add(self, tree: ast.stmt, scope: Mapping[str, Any]) -> None:
        self._attributes |= {
            each.attr for each in ast.walk(tree) if isinstance(each, ast.Attribute)
        }
        for name in (each for each in _names(tree, ast.Load) if each in scope):
            if name not in _local_names(tree):
                self.define(name, scope[name])
        self.statements.append(ast.unparse(tree))

    def _submodules(self, module: ModuleType) -> Iterator[str]:
        """`import a.b` binds only `a`."""
        prefix = f"{module.__name__}."
        for name in sorted(each for each in sys.modules if each.startswith(prefix)):
            if self._attributes.issuperset(name.removeprefix(prefix).split(".")):
                yield f"__import__({name!r})"

    def _home(self, value: Any) -> str | None:
        module, name = (getattr(value, each, None) for each in ("__module__", "__name__"))
        if not isinstance(module, str) or not isinstance(name, str) or module == self._module:
            return None
        return module if getattr(sys.modules.get(module), name, None) is value else None


def _names(tree: ast.AST, use: type) -> dict[str, None]:
    names = [x.id for x in ast.walk(tree) if isinstance(x, ast.Name) and isinstance(x.ctx, use)]
    aliases = [x.asname or x.name for x in ast.walk(tree) if isinstance(x, ast.alias)]
    return dict.fromkeys([*names, *(aliases if use is ast.Store else ())])


def _local_names(tree: ast.stmt) -> set[str]:
    """A script's own `path` or `inputs` is not what a function means by those."""
    arguments = {each.arg for each in ast.walk(tree) if isinstance(each, ast.arg)}
    inner = {each.name for each in ast.walk(tree) if isinstance(each, ast.FunctionDef)}
    shared = {
        n for x in ast.walk(tree) if isinstance(x, ast.Global | ast.Nonlocal) for n in x.names
    }
    return (arguments | inner | _names(tree, ast.Store).keys()) - shared


def _is_registration(decorator: ast.expr) -> bool:
    return isinstance(decorator, ast.Call) and ast.unparse(decorator.func).endswith("runtime")


def _is_literal(value: Any) -> bool:
    with suppress(ValueError, SyntaxError, TypeError):
        copy = ast.literal_eval(repr(value))
        return type(copy) is type(value) and bool(copy == value)
    return False


def _cannot(reason: str) -> Error:
    return Error(f"The runtime can't be copied into a reproducer: {reason}.")
