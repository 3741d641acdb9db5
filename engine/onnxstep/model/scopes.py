"""The tree of modules that a graph was exported from, as far as its names and metadata tell."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from onnxstep.model.folding import readers_of, weight_preparation
from onnxstep.model.graph import Graph, Node

ScopePath = tuple[str, ...]

# Deeper levels are ignored, which also keeps every walk of the tree within the recursion limit.
MAX_DEPTH = 32
# With a smaller share of its steps in scopes, a graph's scopes don't account for the rest.
_LEAST_STATED = 0.2
# What PyTorch records for a node that one of its own passes added.
_NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"


@dataclass(eq=False, repr=False)
class Scope:
    """A group of two or more steps, or the whole graph."""

    name: str  # relative to its parent; merged levels are joined by "/"
    path: ScopePath
    parent: Scope | None = None
    children: list[Scope] = field(default_factory=list)  # in the order that they first run
    nodes: list[Node] = field(default_factory=list)  # the steps that are in none of its children
    size: int = 0  # the number of steps at any depth

    def __repr__(self) -> str:
        return f"<Scope {'/'.join(self.path)!r}: {self.size} steps>"

    def walk(self) -> Iterator[Scope]:
        """Yield this scope and every scope inside it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()

    def lineage(self) -> list[Scope]:
        """Return the scopes from the root down to this one."""
        return [*self.parent.lineage(), self] if self.parent else [self]


@dataclass(frozen=True, eq=False, repr=False)
class ScopeTree:
    root: Scope
    groups: Mapping[Node, Scope]  # each step's innermost scope


_trees: WeakKeyDictionary[Graph, ScopeTree] = WeakKeyDictionary()


def scope_of(node: Node) -> ScopePath:
    """Return the modules that a node says it is in, such as ("encoder", "layer.0", "output")."""
    return _stated_scope(node) or ()


def scoped_name(node: Node) -> str:
    """Return a node's name with its scopes, which the dynamo exporter puts only in the metadata."""
    is_flat = node.metadata and "/" not in node.name
    return "/".join([*scope_of(node), node.name]) if is_flat else node.name


def scope_tree(graph: Graph) -> ScopeTree:
    """Return a graph's scopes. Every scope but the root has at least two members."""
    if graph not in _trees:
        root = _nest(_place(graph))
        _simplify(root)
        root.name = ""
        _trees[graph] = ScopeTree(root, {n: scope for scope in root.walk() for n in scope.nodes})
    return _trees[graph]


def _stated_scope(node: Node) -> ScopePath | None:
    """Return None if the node says nothing, and () if it says that it is at the top level."""
    if _NO_MODULE in node.metadata.get("namespace", ""):
        return None
    if scopes := node.metadata.get("pkg.torch.onnx.name_scopes"):
        return _relative(re.findall(r"'([^']*)'", scopes)[:-1])
    if namespace := node.metadata.get("namespace"):
        return _relative([level.partition(": ")[0] for level in namespace.split("/")[:-1]])
    name = node.stored_name or next(iter(node.outputs), "")
    # TensorFlow's converters join the names of fused nodes with semicolons.
    *levels, _ = name.partition(";")[0].split("/")
    return tuple(filter(None, levels))[:MAX_DEPTH] if levels else None


def _relative(modules: list[str]) -> ScopePath:
    """Turn ["", "a", "a.b.0"] into ("a", "b.0")."""
    pairs = zip(["", *modules], modules, strict=False)
    return tuple(inner.removeprefix(f"{outer}.") for outer, inner in pairs if inner)[:MAX_DEPTH]


def _place(graph: Graph) -> dict[Node, ScopePath]:
    """Give each step a path. One that states none gets what its nearest named neighbours share."""
    stated = {node: path for node in graph.steps if (path := _stated_scope(node)) is not None}
    preparing = set(weight_preparation(graph)) if stated else set()
    for node in preparing:
        if not node.stored_name and not node.metadata:
            stated.pop(node, None)  # that was a weight's name, which may follow another scheme
    if len(stated.keys() - preparing) <= _LEAST_STATED * (len(graph.steps) - len(preparing)):
        return {node: stated.get(node, ()) for node in graph.steps}
    before, after = dict(stated), dict(stated)
    unnamed = [node for node in graph.steps if node not in stated]
    for node in unnamed:
        producers = [p for name in node.reads if (p := graph.producers.get(name)) in before]
        if producers and node not in preparing:
            # The latest is the one on the main path; a mask or a size can come from anywhere.
            before[node] = before[max(producers, key=graph.positions.__getitem__)]
    for node in reversed(unnamed):
        readers = [reader for reader in readers_of(graph, node) if reader in after]
        if readers:
            after[node] = _shared([after[reader] for reader in readers])
    for node in unnamed:
        stated[node] = _shared([side[node] for side in (before, after) if node in side])
    return {node: _home(graph, node, stated) for node in graph.steps}


def _home(graph: Graph, node: Node, paths: Mapping[Node, ScopePath]) -> ScopePath:
    """A DynamicQuantizeLinear is named after what it reads, but is part of what reads it."""
    if node.op == "DynamicQuantizeLinear" and (readers := readers_of(graph, node)):
        return _shared([paths[reader] for reader in readers])
    return paths[node]


def _shared(paths: list[ScopePath]) -> ScopePath:
    first, last = min(paths, default=()), max(paths, default=())
    while last[: len(first)] != first:
        first = first[:-1]
    return first


def _nest(paths: Mapping[Node, ScopePath]) -> Scope:
    scopes: dict[ScopePath, Scope] = {(): Scope("", ())}

    def find(path: ScopePath) -> Scope:
        if path not in scopes:
            parent = find(path[:-1])
            scopes[path] = Scope(path[-1], path, parent)
            parent.children.append(scopes[path])
        return scopes[path]

    for node, path in paths.items():
        find(path).nodes.append(node)
    return scopes[()]


def _simplify(scope: Scope) -> None:
    """Dissolve scopes of one step, and merge a scope that holds only another with that one."""
    for child in scope.children:
        _simplify(child)
    scope.size = len(scope.nodes) + sum(child.size for child in scope.children)
    scope.nodes += [child.nodes[0] for child in scope.children if child.size == 1]
    scope.children = [child for child in scope.children if child.size > 1]
    if len(scope.children) == 1 and not scope.nodes:
        only = scope.children[0]
        scope.name, scope.path = f"{scope.name}/{only.name}", only.path
        scope.children, scope.nodes = only.children, only.nodes
        for child in scope.children:
            child.parent = scope
