"""Which kernel runs an operator at an opset."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import onnxstep.ops

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Kernel:
    """A registered function, with the options of its `op` decorator."""

    domain: str
    op: str
    since: int
    function: Callable[..., Any]
    moved: Mapping[str, str]
    ignores: frozenset[str]
    widen: bool

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        own = inspect.signature(self.function).parameters
        if not inspect.isclass(self.function):
            return own
        _self, *inputs = inspect.signature(self.function.__call__).parameters.values()
        attributes = [p.replace(kind=max(p.kind, p.KEYWORD_ONLY)) for p in own.values()]
        return {parameter.name: parameter for parameter in (*inputs, *attributes)}

    @cached_property
    def positional(self) -> list[inspect.Parameter]:
        """The parameters that take inputs, a variadic one included."""
        return [p for p in self.parameters.values() if p.kind <= p.VAR_POSITIONAL]

    @cached_property
    def keywords(self) -> dict[str, inspect.Parameter]:
        return {name: p for name, p in self.parameters.items() if p.kind == p.KEYWORD_ONLY}

    @cached_property
    def choices(self) -> dict[str, tuple[Any, ...]]:
        """The values allowed for each attribute that is annotated with a Literal."""
        types = {name: self._resolved(p.annotation) for name, p in self.keywords.items()}
        return {name: get_args(each) for name, each in types.items() if get_origin(each) is Literal}

    def _resolved(self, annotation: Any) -> Any:
        """Return the type for an annotation that `from __future__ import annotations` made text."""
        if not isinstance(annotation, str):
            return annotation
        module = inspect.getmodule(self.function)
        scope = getattr(self.function, "__globals__", vars(module) if module else {})
        holder = SimpleNamespace(__annotations__={"it": annotation})
        try:
            return get_type_hints(holder, {"Literal": Literal, **scope})["it"]
        except NameError:  # imported only for type checkers
            return None

    @cached_property
    def is_built_in(self) -> bool:
        return getattr(self.function, "__module__", "").startswith("onnxstep.ops.")


_kernels: dict[tuple[str, str], list[Kernel]] = {}


def op(
    name: str,
    *,
    domain: str = "",
    since: int = 1,
    moved: Mapping[str, str] | None = None,
    ignores: Collection[str] = (),
    widen: bool = True,
) -> Callable[[F], F]:
    """Register a kernel for an operator, from opset `since` until a later kernel takes over.

    Inputs are positional, and None where omitted. Attributes are keyword-only, with the schema's
    defaults; one annotated with a `Literal` refuses other values. Several outputs are a tuple.
    A kernel never writes to its inputs, and raises an exception to refuse them.

    These keyword-only parameters are filled in on request: `output_count` (how many outputs the
    node has), `opset`, and `rng` (a `numpy.random.RandomState` that replays the same draws).

    A kernel with costly set-up can be a class. It is made once for each node, from the attributes,
    and then called with the inputs.

    Args:
        moved: Attributes of older versions, each with the input parameter that replaced it.
        ignores: Attributes that don't affect the result. Any other unknown one is an error.
        widen: Pass float16 and other narrow inputs as float32, and round the results back.
            Turn it off for an operator that only moves data, or that converts types itself.
    """

    def register(function: F) -> F:
        key = ("" if domain == "ai.onnx" else domain, name)
        kernel = Kernel(*key, since, function, moved or {}, frozenset(ignores), widen)
        _kernels.setdefault(key, []).append(kernel)
        find_kernel.cache_clear()
        return function

    return register


def passes_on(other: Callable[..., Any], *, but: Collection[str] = ()) -> Callable[[F], F]:
    """Make a kernel's `**attributes` stand for those of `other`, and be checked as those are."""

    def adopt(function: F) -> F:
        signature = inspect.signature(function)
        *own, _attributes = signature.parameters.values()
        theirs = inspect.signature(other).parameters.values()
        taken = {*signature.parameters, *but}
        own += [p for p in theirs if p.kind == p.KEYWORD_ONLY and p.name not in taken]
        function.__signature__ = signature.replace(parameters=own)  # type: ignore[attr-defined]
        return function

    return adopt


def kernels_for(domain: str, name: str) -> list[Kernel]:
    _import_families(packages=False)
    # The packages hold other domains and rare operators, which most models needn't wait for.
    if domain or not any(kernel.is_built_in for kernel in _kernels.get((domain, name), ())):
        _import_families(packages=True)
    return _kernels.get((domain, name), [])


@cache
def find_kernel(domain: str, name: str, opset: int) -> Kernel | None:
    """Return the kernel for an opset. A user's kernel wins over ours, and the latest of theirs."""
    usable = [kernel for kernel in kernels_for(domain, name) if kernel.since <= opset]
    return max(reversed(usable), key=lambda k: (not k.is_built_in, k.since), default=None)


def all_kernels() -> Iterator[Kernel]:
    _import_families(packages=True)
    for kernels in _kernels.values():
        yield from kernels


def revision() -> int:
    """Return a number that changes whenever a user registers a kernel."""
    return sum(not kernel.is_built_in for kernels in list(_kernels.values()) for kernel in kernels)


@cache
def _import_families(packages: bool) -> None:
    find = pkgutil.walk_packages if packages else pkgutil.iter_modules
    for module in find(onnxstep.ops.__path__, "onnxstep.ops."):
        if packages or not module.ispkg:
            importlib.import_module(module.name)
