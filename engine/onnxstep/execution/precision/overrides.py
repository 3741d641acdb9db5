"""Which of a policy's overrides covers a node."""

from collections.abc import Iterator

from onnxstep.errors import Error, suggestion
from onnxstep.execution.address import graphs, locate_node
from onnxstep.execution.precision.policy import Override, Policy
from onnxstep.model.graph import Graph, Model, Node
from onnxstep.model.scopes import scope_of, scope_tree

NONE = -1


class Matcher:
    """Overrides, resolved against a model. One that names nothing in it is an error."""

    def __init__(self, model: Model, overrides: tuple[Override, ...]) -> None:
        self._ranks = {
            (each.kind, _resolved(model, each)): rank for rank, each in enumerate(overrides)
        }
        self._scopes = [(name, n) for (kind, name), n in self._ranks.items() if kind == "scope"]

    def last(self, graph: Graph, node: Node, address: str) -> int:
        """Return the place of the last override that covers a node, or NONE."""
        last = max(self._ranks.get(("op", node.op), NONE), self._ranks.get(("node", address), NONE))
        for name, rank in self._scopes:
            if rank > last and _is_in(graph, node, name):
                last = rank
        return last


def fitted(policy: Policy, model: Model) -> tuple[Policy, list[str]]:
    """Return a policy without the overrides that a changed model can't take, and why not."""
    kept, notes = [], []
    for each in policy.overrides:
        try:
            _resolved(model, each)
            kept.append(each)
        except Error as error:
            notes.append(f"An override was dropped. {error}")
    return Policy(policy.name, tuple(kept)), notes


def _resolved(model: Model, override: Override) -> str:
    """A search makes many policies from the same overrides."""
    known: dict[Override, str] = model.derived.setdefault(Matcher, {})
    if override not in known:
        known[override] = _RESOLVERS[override.kind](model, override.target)
    return known[override]


def _steps(model: Model) -> Iterator[tuple[Graph, Node]]:
    return ((graph, node) for _, graph in graphs(model) for node in graph.steps)


def _is_in(graph: Graph, node: Node, scope: str) -> bool:
    # The tree also places unnamed nodes, but has no scope of one node.
    paths = (scope_of(node), scope_tree(graph).groups[node].path)
    return any(f"/{scope}/" in f"/{'/'.join(path)}/" for path in paths)


def _operator(model: Model, name: str) -> str:
    used = {node.op for _, node in _steps(model)}
    if name not in used:
        raise Error(f"The model has no '{name}' node to override.{suggestion(name, used)}")
    return name


def _scope(model: Model, text: str) -> str:
    name = text.strip("/")
    if not name or not any(_is_in(graph, node, name) for graph, node in _steps(model)):
        known = {level for _, node in _steps(model) for level in scope_of(node)}
        raise Error(f"There is no scope '{text}'.{suggestion(name, known)}")
    return name


def _node(model: Model, text: str) -> str:
    location = locate_node(model, text)
    if any(hop.iteration is not None for hop in location.hops):
        raise Error(f"A node has one type in every iteration. Leave the index out of '{text}'.")
    if location.graph.by_name[location.name].is_constant:
        raise Error(f"'{text}' is a constant, which takes the type of each node that reads it.")
    return location.site


_RESOLVERS = {"op": _operator, "scope": _scope, "node": _node}
