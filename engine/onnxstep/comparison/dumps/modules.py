"""Reads the names of PyTorch modules in a dump as the scopes that an exporter made of them."""

import re
from collections.abc import Callable, Collection, Mapping

from onnxstep.comparison.dumps.names import Words, words_of
from onnxstep.model.graph import Graph
from onnxstep.model.scopes import ScopePath, scope_of
from onnxstep.tensors.values import Shape

MAX_WRAPPERS = 3  # levels that an export may have above the module that was recorded


def match_modules(
    graph: Graph, shapes: Mapping[str, Shape], shape_of: Callable[[str], Shape | None]
) -> dict[str, list[str]]:
    """Return the keys that may be each tensor's: those of the modules that it leaves.

    A scope hands out sizes and masks too, so a key goes only with a tensor of its own shape.
    """
    exits = _exits(graph)
    keys: dict[tuple[Words, Shape], list[str]] = {}
    for key, shape in shapes.items():
        if words := _scope_named(key, exits):
            keys.setdefault((words, shape), []).append(key)
    found: dict[str, list[str]] = {}
    for (words, shape), group in keys.items():
        names = [name for name in exits[words] if shape_of(name) == shape]
        if len(names) == len(group):
            for name, key in zip(names, group, strict=True):
                found.setdefault(name, []).append(key)
    return found


def module_keys(graph: Graph, keys: Collection[str]) -> set[str]:
    """Return the keys that name modules, if the dump goes by modules and not by tensors.

    One key can't tell: a module may be called `linear_1`, and so is another module's result.
    """
    exits = _exits(graph)
    modules = {key for key in keys if _scope_named(key, exits)}
    is_recorded = any(key.startswith("input/") for key in keys)
    return (
        modules if len(modules) + is_recorded > sum(k in graph.producers for k in keys) else set()
    )


def _scope_named(key: str, exits: Mapping[Words, list[str]]) -> Words | None:
    """Keys are `module`, `module#call` or `module/entry`. Only some exporters count the calls."""
    module = key.partition("/")[0]
    for words in (words_of(module), words_of(re.sub(r"#\d+$", "", module))):
        if words in exits:
            return words
    return None


def _exits(graph: Graph) -> dict[Words, list[str]]:
    """Return the tensors that leave each scope, in order, under each way of naming that scope."""
    scopes = {node: scope_of(node) for node in graph.steps}
    leaving: dict[ScopePath, list[str]] = {}
    for node, path in scopes.items():
        for name in filter(None, node.outputs):
            readers = [scopes[reader] for reader in graph.consumers.get(name, ())]
            for depth in range(1, len(path) + 1):
                scope = path[:depth]
                if name in graph.outputs or any(each[:depth] != scope for each in readers):
                    leaving.setdefault(scope, []).append(name)
    exits: dict[Words, list[str]] = {}
    for skipped in range(MAX_WRAPPERS + 1):
        level: dict[Words, list[ScopePath]] = {}
        for scope in leaving:
            level.setdefault(_module_words(scope[skipped:]), []).append(scope)
        for words, alike in level.items():
            if words and len(alike) == 1:
                exits.setdefault(words, leaving[alike[0]])
    return exits


def _module_words(scope: ScopePath) -> Words:
    """A container's child repeats its parent's name, as in ("layer1", "layer1.0")."""
    pairs = zip(("", *scope), scope, strict=False)
    return words_of(".".join(inner.removeprefix(f"{outer}.") for outer, inner in pairs))
