"""What profiling finds, as plain data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from onnxstep.model.graph import Graph, Node, Weight
from onnxstep.tensors.values import Shape


@dataclass(eq=False, repr=False)
class NodeProfile:
    """One node, summed over all its executions in a run. `own` figures leave out its bodies."""

    address: str  # without iteration numbers
    node: Node
    graph: Graph
    caller: NodeProfile | None = None
    body: list[NodeProfile] = field(default_factory=list)  # the nodes of the graphs that it ran
    calls: int = 0
    own_seconds: float = 0.0  # the median over the runs
    spread: float = 0.0  # between the quartiles of its time, bodies included
    own_flops: int | None = 0  # None for an operator that we can't count
    own_bytes: int = 0
    own_weights: frozenset[Weight] = frozenset()
    live_bytes: int = 0  # the most that was live while it ran
    shape: Shape | None = None  # of its first output, the first time

    def walk(self) -> Iterator[NodeProfile]:
        yield self
        for inner in self.body:
            yield from inner.walk()

    @property
    def total(self) -> Total:
        return total_of(self.walk())


@dataclass(frozen=True)
class Total:
    """The sum over some nodes' own figures."""

    nodes: int
    calls: int
    seconds: float
    flops: int | None  # of the nodes that can be counted; None if none can
    bytes_moved: int
    parameters: int  # a shared weight counts once
    live_bytes: int  # the peak

    @property
    def gflops(self) -> float | None:
        """Billions of operations a second."""
        return self.flops / self.seconds / 1e9 if self.flops and self.seconds else None


def total_of(rows: Iterable[NodeProfile]) -> Total:
    rows = list(rows)
    counted = [row.own_flops for row in rows if row.own_flops is not None]
    return Total(
        len(rows),
        sum(row.calls for row in rows),
        sum(row.own_seconds for row in rows),
        sum(counted) if counted else None,
        sum(row.own_bytes for row in rows),
        sum(weight.size for weight in {each for row in rows for each in row.own_weights}),
        max((row.live_bytes for row in rows), default=0),
    )


@dataclass(frozen=True, eq=False)
class Profile:
    """Our executor on one set of inputs."""

    model: str
    graph: Graph
    rows: list[NodeProfile]  # in the order that they first ran, each before its bodies' nodes
    run_seconds: list[float]  # the time in kernels of each timed run
    notes: list[str]

    @cached_property
    def total(self) -> Total:
        return total_of(self.rows)

    @cached_property
    def top(self) -> list[NodeProfile]:
        """The main graph's nodes."""
        return [row for row in self.rows if row.caller is None]

    @cached_property
    def peak(self) -> NodeProfile | None:
        """The node at which most memory is live: the innermost, if that is in a body."""
        return max(self.rows, key=lambda row: (row.live_bytes, not row.body), default=None)

    @property
    def uncounted(self) -> list[str]:
        """The operators whose operations are missing from the totals."""
        return sorted({row.node.op for row in self.rows if row.own_flops is None})


@dataclass(eq=False, repr=False)
class RuntimeKernel:
    """One node of the graph as onnxruntime ran it, summed over its executions in a run."""

    name: str
    op: str
    provider: str
    caller: RuntimeKernel | None
    shape: Shape | None  # of its first output
    calls: int = 0
    own_seconds: float = 0.0
    spread: float = 0.0
    # The model's nodes that it stands for. The first is where its time is shown.
    rows: list[NodeProfile] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class RuntimeProfile:
    """onnxruntime on the same model."""

    file: str | None  # the name of the user's file; None if we ran onnxruntime ourselves
    kernels: list[RuntimeKernel]  # in the order that they first ran
    run_seconds: list[float]
    notes: list[str] = field(default_factory=list)

    @property
    def source(self) -> str:
        return f"onnxruntime ({self.file})" if self.file else "onnxruntime"

    @cached_property
    def seconds(self) -> float:
        return sum(kernel.own_seconds for kernel in self.kernels)

    @cached_property
    def kernel_of(self) -> dict[NodeProfile, RuntimeKernel]:
        """The kernel that does each node's work. A node that was optimised away has none."""
        return {row: kernel for kernel in reversed(self.kernels) for row in kernel.rows}

    @cached_property
    def charged(self) -> dict[NodeProfile, float]:
        """Each kernel's time under one node, so that sums count it once."""
        seconds: dict[NodeProfile, float] = {}
        for kernel in self.kernels:
            # One that stands for no node is still a part of the loop or branch that ran it.
            owner: RuntimeKernel | None = kernel
            while owner and not owner.rows:
                owner = owner.caller
            if owner:
                seconds[owner.rows[0]] = seconds.get(owner.rows[0], 0.0) + kernel.own_seconds
        return seconds

    def seconds_of(self, rows: Iterable[NodeProfile]) -> float | None:
        times = [self.charged[row] for row in rows if row in self.charged]
        return sum(times) if times else None
