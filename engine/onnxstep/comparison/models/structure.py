"""Proposes pairs from the shape of two graphs alone, whatever their names and their order."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import count

from onnxstep.comparison.alignment import likeness
from onnxstep.errors import ModelError
from onnxstep.model.graph import Graph, Node, Weight

DEPTH = 6  # how many nodes back a tensor's signature looks
MAX_PERMUTED = 16  # a node with more inputs than this has them paired in order


class Outline:
    """A graph's data flow, with the nodes in `hidden` seen as the tensors that they pass on."""

    def __init__(self, graph: Graph, hidden: Mapping[Node, str]) -> None:
        self.graph = graph
        self._origins = {node.outputs[0]: source for node, source in hidden.items()}
        self.steps = [node for node in graph.steps if node not in hidden]
        self.readers: dict[str, list[Node]] = {}
        for node in self.steps:
            for name in self.operands(node):
                self.readers.setdefault(name, []).append(node)
        self.signatures = self._signatures()

    def origin(self, name: str) -> str:
        return self._origins.get(name, name)

    def operands(self, node: Node) -> list[str]:
        """Return what a node reads, apart from weights."""
        captured = [name for name in node.reads if name not in node.inputs]
        names = (self.origin(name) for name in (*node.inputs, *captured))
        return [name for name in names if name and name not in self.graph.weights]

    def reader_ops(self, name: str) -> list[str]:
        return sorted(node.op for node in self.readers.get(name, ()))

    def _signatures(self) -> dict[str, list[int]]:
        """Hash what lies behind each tensor, to each depth: operators alone, then with details."""
        signatures: dict[str, list[int]] = {}
        outside = [0] * (2 * DEPTH)
        for node in self.steps:
            behind = [signatures.get(name, outside) for name in self.operands(node)]
            details = self._details(node)
            hashes = [hash(node.op), hash((node.op, details))]
            for level in range(2, 2 * DEPTH):
                hashes.append(hash((hashes[level % 2], *sorted(s[level - 2] for s in behind))))
            for slot, name in enumerate(node.outputs):
                signatures[name] = [each + slot for each in hashes]
        signatures.pop("", None)
        return signatures

    def _details(self, node: Node) -> tuple[object, ...]:
        weights = self.graph.weights
        plain = [(k, v) for k, v in node.attributes.items() if isinstance(v, int | float | str)]
        lists = [(k, v[:8]) for k, v in node.attributes.items() if _is_list_of_numbers(v)]
        read = [fingerprint(weights[name]) for name in node.inputs if name in weights]
        return (*sorted(plain), *sorted(lists), *read)


def propose(ours: Outline, theirs: Outline, known: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Pair tensors, working back from the known pairs and from those that are one of a kind.

    Going back is unambiguous, since a tensor has one producer, and a node's inputs are in order.
    """
    pairs: dict[str, str] = {}
    taken: set[str] = set()
    ticket = count()
    seeds = [*((ours.origin(a), theirs.origin(b)) for a, b in known), *_unique_pairs(ours, theirs)]
    queue = [(-2 * DEPTH - 1, next(ticket), a, b) for a, b in seeds]
    while queue:
        _, _, a, b = heapq.heappop(queue)
        if a in pairs or b in taken:
            continue
        pairs[a] = b
        taken.add(b)
        for x, y in _pairs_behind(ours, theirs, a, b):
            heapq.heappush(queue, (-_likeness(ours, theirs, x, y), next(ticket), x, y))
    return pairs


def twins_among(ours: Outline, theirs: Outline, pairs: Mapping[str, str]) -> set[str]:
    """Return the paired tensors that are made from paired ones, and read by like nodes."""
    twins = set()
    for a, b in pairs.items():
        mine, other = ours.graph.producers.get(a), theirs.graph.producers.get(b)
        if mine is None or other is None:
            continue
        next_here = {pairs.get(n) for node in ours.readers.get(a, ()) for n in node.outputs}
        next_there = {n for node in theirs.readers.get(b, ()) for n in node.outputs}
        is_read_alike = ours.reader_ops(a) == theirs.reader_ops(b) or (
            mine.op == other.op and next_here == next_there
        )
        if is_read_alike and {pairs.get(name) for name in ours.operands(mine)} == set(
            theirs.operands(other)
        ):
            twins.add(a)
    return twins


def _unique_pairs(ours: Outline, theirs: Outline) -> Iterator[tuple[str, str]]:
    mine, others = _one_of_a_kind(ours), _one_of_a_kind(theirs)
    return ((name, others[signature]) for signature, name in mine.items() if signature in others)


def _one_of_a_kind(outline: Outline) -> dict[int, str]:
    """A hash counts only with its readers', so that what a fault makes of it isn't another's."""
    keys = {
        name: hash((hashes[-1], *outline.reader_ops(name)))
        for name, hashes in outline.signatures.items()
    }
    counts = Counter(keys.values())
    return {key: name for name, key in keys.items() if counts[key] == 1}


def _pairs_behind(ours: Outline, theirs: Outline, a: str, b: str) -> Iterator[tuple[str, str]]:
    mine, other = ours.graph.producers.get(a), theirs.graph.producers.get(b)
    if mine is None or other is None:
        return
    if mine.op == other.op:
        yield from ((x, y) for x, y in zip(mine.outputs, other.outputs, strict=False) if x and y)
    left, right = ours.operands(mine), theirs.operands(other)
    if len(left) > MAX_PERMUTED:
        yield from zip(left, right, strict=False)
        return
    # Operands may be swapped, harmlessly or not, so what is behind them comes before their order.
    scored = [
        (-_likeness(ours, theirs, x, y), i != j, i, j)
        for i, x in enumerate(left)
        for j, y in enumerate(right[:MAX_PERMUTED])
    ]
    is_alike = mine.op == other.op and len(left) == len(right)
    free_left, free_right = set(range(len(left))), set(range(len(right)))
    for score, _, i, j in sorted(scored):
        if i in free_left and j in free_right and (score or is_alike):
            free_left.remove(i)
            free_right.remove(j)
            if (left[i] in ours.signatures) == (right[j] in theirs.signatures):
                yield left[i], right[j]


def _likeness(ours: Outline, theirs: Outline, a: str, b: str) -> int:
    mine, other = ours.signatures.get(a), theirs.signatures.get(b)
    if mine is None or other is None:
        return int(mine is other)
    return sum(x == y for x, y in zip(mine, other, strict=True))


def fingerprint(weight: Weight) -> tuple[object, ...]:
    try:
        value = weight.load()
    except ModelError:
        return weight.shape
    return weight.shape, likeness.sketch(value).tobytes() if likeness.is_numeric(value) else b""


def _is_list_of_numbers(value: object) -> bool:
    return isinstance(value, tuple) and all(isinstance(each, int | float) for each in value[:8])
