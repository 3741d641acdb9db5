"""Looks ahead: runs the nodes after a tensor on a trial value, to see if they then agree."""

import heapq
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from onnxstep.comparison.alignment.likeness import FEW
from onnxstep.execution.failures import NodeError
from onnxstep.experiments.sides import RunNode
from onnxstep.model.graph import Graph, Node
from onnxstep.tensors.values import Value

SIZE_OPS = ("Shape", "Size")  # they pass on no values, so they prove nothing


@dataclass(frozen=True)
class Ground:
    """What a trial starts from: the walk's live values, and a way to run one node."""

    graph: Graph
    values: dict[str, Value]
    done: set[Node]
    run: RunNode


class Trial:
    """Iterating yields each tensor that depends on the trial value, in order."""

    def __init__(self, ground: Ground, start: Mapping[str, Value], name: str, reach: int) -> None:
        self._ground, self._graph, self._name, self._reach = ground, ground.graph, name, reach
        self._made: dict[str, Value] = dict(start)
        self._values = ChainMap(self._made, ground.values)
        self._sizes: dict[str, int] = {}  # of what the trial has made, and may have let go of
        self._ran: set[Node] = set()
        self._queue: list[int] = []
        self._queued: set[int] = set()
        self._closed: set[str] = set()
        self._derived = {name}
        self.mixed: set[str] = set()  # what a weight or another tensor has gone into as well
        self.has_failed = False
        self.is_contained = True  # every way forward has been followed to a closed tensor

    def close(self, name: str) -> None:
        """Go no further along the tensor that has just been yielded."""
        self._closed.add(name)

    def __iter__(self) -> Iterator[tuple[str, Value]]:
        self._follow(self._name)
        while self._queue and self._reach > 0:
            node = self._graph.steps[heapq.heappop(self._queue)]
            made = self._run_with_needs(node)
            if node.op in SIZE_OPS and not node.domain:
                continue
            if any(map(self._mixes_in, node.reads)):
                self.mixed.update(node.outputs)
            self._derived.update(node.outputs)
            self._reach -= 1
            self.is_contained &= made is not None
            self.has_failed |= made is None
            for name, value in (made or {}).items():
                yield name, value
                if name not in self._closed:
                    self._follow(name)
        self.is_contained &= not self._queue

    def _mixes_in(self, name: str) -> bool:
        if name in self._derived:
            return name in self.mixed
        given = self._graph.weights.get(name) or self._ground.values.get(name)
        return self._sizes.get(name, getattr(given, "size", 0)) > FEW

    def _follow(self, name: str) -> None:
        self.is_contained &= name not in self._graph.outputs
        for reader in self._graph.consumers.get(name, ()):
            position = self._graph.positions[reader]
            if position not in self._queued:
                self._queued.add(position)
                heapq.heappush(self._queue, position)

    def _run_with_needs(self, node: Node) -> dict[str, Value] | None:
        """Run a node, after any others that it reads and that the walk has yet to reach."""
        needed, pending = set[Node](), [node]
        while pending:
            for name in pending.pop().reads:
                maker = self._graph.producers.get(name)
                if maker and name not in self._values and not self._has_run(maker, needed):
                    needed.add(maker)
                    pending.append(maker)
        for maker in sorted(needed, key=self._graph.positions.__getitem__):
            self._run(maker)
        return self._run(node)

    def _has_run(self, node: Node, planned: set[Node]) -> bool:
        return node in self._ground.done or node in self._ran or node in planned

    def _run(self, node: Node) -> dict[str, Value] | None:
        made = None
        with suppress(NodeError):
            made = self._ground.run(node, self._values)
            self._made |= made
            self._sizes |= {name: getattr(value, "size", 0) for name, value in made.items()}
        self._ran.add(node)
        for name in node.reads:
            readers = reversed(self._graph.consumers[name])  # a loop's constant has very many
            if all(reader in self._ran or reader in self._ground.done for reader in readers):
                self._made.pop(name, None)
        return made
