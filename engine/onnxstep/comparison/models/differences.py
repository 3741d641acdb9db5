"""How a second model's nodes differ from ours, once their tensors are aligned."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from onnxstep.comparison.alignment import likeness
from onnxstep.comparison.models.conversions import Conversion, casts, quantisation
from onnxstep.comparison.models.layers import Layers
from onnxstep.comparison.models.real_values import RealValues, differ_in_quantisation, real_values
from onnxstep.comparison.operators import COMMUTATIVE
from onnxstep.comparison.source import Difference
from onnxstep.experiments.regions import in_order, upstream
from onnxstep.model.graph import Graph, Node, Weight
from onnxstep.model.schemas import attribute_defaults
from onnxstep.tensors import dtypes, metrics
from onnxstep.tensors.values import Tensor, describe, dtype_name

SHOWN_ELEMENTS = 8
_Group = tuple[Node, ...]


def differences(
    ours: Graph, theirs: Graph, names: Mapping[str, str], real: RealValues, twins: Set[str]
) -> list[Difference]:
    """List changed nodes and weights, a change of precision, then what only one side has."""
    if differ_in_quantisation(ours, theirs):
        change = quantisation(Layers(ours, real_values(ours, theirs)), Layers(theirs, real), names)
    else:
        change = casts(ours, theirs)
    names = {name: change.origins.get(written, written) for name, written in names.items()}
    partners = _partners(ours, theirs, names, change, twins)
    found: list[Difference] = []
    for mine, other in partners.items():
        pair = _NodePair(ours, theirs, mine, other, names)
        found += pair.setting_differences() if mine in change.ours else pair.differences()
    explained = {*partners, *partners.values(), *change.ours, *change.theirs}
    removed = _groups(ours, [node for node in ours.steps if node not in explained])
    added = _groups(theirs, [node for node in theirs.steps if node not in explained])
    return [*found, *change.differences(ours, theirs), *_unpaired(removed, added, names)]


def _unpaired(
    removed: Iterable[_Group], added: Iterable[_Group], names: Mapping[str, str]
) -> Iterator[Difference]:
    """Where a group on each side leads to one tensor, as after quantising, they are one entry."""
    left = dict.fromkeys(added)
    writers = {name: group for group in left for node in group for name in node.outputs}
    for nodes in removed:
        options = (writers.get(names.get(name, "")) for name in nodes[-1].outputs if name in names)
        if others := next((group for group in options if group in left), None):
            del left[others]
            message = f"In place of {_listing(nodes)}, the second model has {_sequence(others)}."
            yield Difference("replaced", message, _names(nodes), _names(others))
        else:
            message = f"Only the first model has {_listing(nodes)}."
            yield Difference("removed", message, nodes=_names(nodes))
    for nodes in left:
        message = f"Only the second model has {_listing(nodes)}."
        yield Difference("added", message, their_nodes=_names(nodes))


def _partners(
    ours: Graph, theirs: Graph, names: Mapping[str, str], change: Conversion, twins: Set[str]
) -> dict[Node, Node]:
    """Pair the nodes that write aligned tensors. Another operator must be in the same place."""
    options = list(change.partners.items())
    for mine in (node for node in ours.steps if node not in change.ours):
        for written in (names[name] for name in mine.outputs if name in names):
            other = theirs.producers.get(written)
            if other and (other.op == mine.op or twins & set(mine.outputs)):
                options.append((mine, other))
    partners: dict[Node, Node] = {}
    taken: set[Node] = set()
    for mine, other in sorted(options, key=lambda pair: pair[0].op != pair[1].op):
        if mine not in partners and other not in taken:
            partners[mine] = other
            taken.add(other)
    return {node: partners[node] for node in in_order(ours, partners)}


class _NodePair:
    def __init__(
        self, ours: Graph, theirs: Graph, mine: Node, other: Node, names: Mapping[str, str]
    ) -> None:
        self._ours, self._theirs, self._mine, self._other = ours, theirs, mine, other
        self._names = names

    def differences(self) -> Iterator[Difference]:
        mine, other = self._mine, self._other
        nodes = (mine.name,), (other.name,)
        if (mine.domain, mine.op) != (other.domain, other.op):
            yield Difference("changed", f"'{mine.name}' is {_operators(mine, other)}.", *nodes)
            return
        yield from self.setting_differences()
        if mine.op in COMMUTATIVE:
            slots = zip(_weights(self._ours, mine), _weights(self._theirs, other), strict=False)
        else:
            slots = zip(mine.inputs, other.inputs, strict=False)
        for a, b in slots:
            left, right = self._ours.weights.get(a), self._theirs.weights.get(b)
            if left and right and (change := _weight_change(left.load(), right.load())):
                yield Difference("weight", f"The weight '{a}' of '{mine.name}' {change}.", *nodes)

    def setting_differences(self) -> Iterator[Difference]:
        mine, other = self._mine, self._other
        changes = list(_attribute_changes(mine, other))
        if self._has_swapped_inputs():
            changes.append("its inputs are in another order")
        if changes:
            message = f"In '{mine.name}', {'; '.join(changes)}."
            yield Difference("changed", message, (mine.name,), (other.name,))

    def _has_swapped_inputs(self) -> bool:
        expected = [self._names.get(name, name) for name in self._mine.inputs]
        actual = list(self._other.inputs)
        is_permuted = expected != actual and sorted(expected) == sorted(actual)
        return is_permuted and self._mine.op not in COMMUTATIVE


def _weights(graph: Graph, node: Node) -> list[str]:
    return [name for name in node.inputs if name in graph.weights]


def _operators(mine: Node, other: Node) -> str:
    ops = [node.op if mine.op != other.op else f"{node.domain}.{node.op}" for node in (mine, other)]
    return f"{ops[0].lstrip('.')} in the first model and {ops[1].lstrip('.')} in the second"


def _attribute_changes(mine: Node, other: Node) -> Iterator[str]:
    left = {**attribute_defaults(mine), **mine.attributes}
    right = {**attribute_defaults(other), **other.attributes}
    # Between opsets, attributes come and go without changing what a node does.
    is_same_schema = (mine.op, mine.opset) == (other.op, other.opset)
    keys = left.keys() | right.keys() if is_same_schema else left.keys() & right.keys()
    for key in sorted(keys - {"seed"}):  # other draws are no other computation
        a, b = left.get(key), right.get(key)
        if _comparable(a) != _comparable(b) and not _is_implied(key, a, b):
            is_shown = not any(isinstance(each, Graph | Weight) for each in (a, b))
            yield f"{key} is {_shown(b)}, not {_shown(a)}" if is_shown else f"{key} differs"


def _is_implied(key: str, a: Any, b: Any) -> bool:
    """A convolution's lists have defaults that its schema can't state."""
    given = b if a is None else a if b is None else None
    default = {"pads": {0}, "strides": {1}, "dilations": {1}}.get(key)
    return isinstance(given, tuple) and (key == "kernel_shape" or set(given) == default)


def _comparable(value: Any) -> object:
    """Return something that is equal for equal attributes, whatever the names inside them."""
    if isinstance(value, Weight):
        tensor = value.load()
        return value.shape, tensor.tolist() if tensor.dtype.hasobject else hash(tensor.tobytes())
    if isinstance(value, Graph):
        return Counter(repr(_node_content(value, node)) for node in value.steps)
    if isinstance(value, tuple):
        return [_comparable(each) for each in value]
    return repr(np.float32(value)) if isinstance(value, float) else value


def _node_content(graph: Graph, node: Node) -> object:
    attributes = {**attribute_defaults(node), **node.attributes}
    weights = [_comparable(graph.weights[name]) for name in _weights(graph, node)]
    return node.op, [(key, _comparable(attributes[key])) for key in sorted(attributes)], weights


def _weight_change(ours: Tensor, theirs: Tensor) -> str | None:
    if ours.size != theirs.size or (ours.size > 1 and ours.shape != theirs.shape):
        return f"is {describe(theirs)}, not {describe(ours)}"
    theirs = theirs.reshape(ours.shape)
    if not likeness.is_numeric(ours) or not likeness.is_numeric(theirs):
        return None if ours.tolist() == theirs.tolist() else "differs"
    if not (count := _changed_count(ours, theirs)):
        return None
    gap = likeness.distance(ours, theirs)
    if ours.dtype != theirs.dtype and gap <= likeness.rounding(ours.dtype, theirs.dtype):
        return None
    if ours.size <= SHOWN_ELEMENTS:
        return f"is {_shown(theirs)}, not {_shown(ours)}"
    retyped = f", as {dtype_name(theirs.dtype)}" if ours.dtype != theirs.dtype else ""
    return f"differs in {count:,} of {ours.size:,} elements, by {gap:.2g} of its norm{retyped}"


def _changed_count(ours: Tensor, theirs: Tensor) -> int:
    """A piece at a time, since a weight may take much of the memory."""
    count, is_one_type = 0, ours.dtype == theirs.dtype
    for x, y in zip(metrics.pieces(ours), metrics.pieces(theirs), strict=True):
        if not (is_one_type and x.tobytes() == y.tobytes()):
            a, b = dtypes.widen(x), dtypes.widen(y)
            count += int(np.count_nonzero((a != b) & ((a == a) | (b == b))))
    return count


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return _shown(tuple(value.reshape(-1).tolist()) if value.ndim else value.item())
    if isinstance(value, tuple):
        more = ["..."] if len(value) > SHOWN_ELEMENTS else []
        return f"[{', '.join([*map(_shown, value[:SHOWN_ELEMENTS]), *more])}]"
    return "unset" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)


def _groups(graph: Graph, nodes: Sequence[Node]) -> Iterable[_Group]:
    """Split nodes into runs that lead to one result, so that a fusion is one entry."""
    left, groups = set(nodes), []

    def unlisted(node: Node) -> list[str]:
        return [name for name in node.reads if graph.producers.get(name) in left]

    for last in reversed(nodes):
        if last in left:
            group = upstream(graph, last.outputs, unlisted) | {last}
            left -= group
            groups.append(in_order(graph, group))
    return reversed(groups)


def _names(nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(node.name for node in nodes)


def _sequence(nodes: Sequence[Node]) -> str:
    ops = ", ".join(node.op for node in nodes)
    return ops if len(nodes) <= SHOWN_ELEMENTS else _listing(nodes)


def _listing(nodes: Sequence[Node]) -> str:
    last = f"'{nodes[-1].name}' ({nodes[-1].op})"
    before = len(nodes) - 1
    return last + (f" and {before:,} node{'s' * (before > 1)} before it" if before else "")
