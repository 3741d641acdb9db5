"""The frozen structure of a model. Graphs and nodes compare by identity."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from onnxstep.display import Displayed
from onnxstep.ledger import Ledger
from onnxstep.model.hub import HubFile
from onnxstep.model.storage import Storage
from onnxstep.tensors.values import DType, Shape, Tensor, dtype_name, shape_text


@dataclass(frozen=True, slots=True)
class ValueType:
    """A declared or inferred type. What the model leaves open is None."""

    kind: Literal["tensor", "sequence", "map", "optional", "unknown"] = "unknown"
    dtype: DType | None = None  # of a tensor's elements, or of a map's keys
    shape: tuple[int | str | None, ...] | None = None
    element: ValueType | None = None  # of a sequence, an optional or a map's values

    def __str__(self) -> str:
        if self.element is not None:
            return f"{self.kind} of {self.element}"
        name = self.kind if self.dtype is None else dtype_name(self.dtype)
        return name if self.shape is None else f"{name} {shape_text(self.shape)}"


@dataclass(frozen=True, slots=True, eq=False)
class Weight:
    """A constant tensor, read on first use."""

    name: str
    dtype: DType
    shape: Shape
    # Returns a read-only array, or raises ModelError if the bytes are missing or have changed.
    load: Callable[[], Tensor] = field(repr=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def type(self) -> ValueType:
        return ValueType("tensor", self.dtype, self.shape)


@dataclass(frozen=True, slots=True)
class AttributeRef:
    """In a function's body, an attribute that takes its value from the caller's."""

    name: str
    kind: int = 0  # its AttributeProto type


class EmptyList(tuple[Any, ...]):
    """An attribute that equals `()`, and remembers its AttributeProto type for being saved."""

    kind: int

    @classmethod
    def of(cls, kind: int) -> EmptyList:
        empty = cls()
        empty.kind = kind
        return empty


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False, repr=False)
class Node:
    """One use of an operator."""

    name: str  # unique in its graph: the file's name, or `Op#index` if that is missing or repeated
    op: str
    domain: str  # "" for ai.onnx
    opset: int  # the version of `domain` that the model or function imports
    inputs: tuple[str, ...]  # "" stands for an omitted input or output
    outputs: tuple[str, ...]
    # int, float, str, Weight, Graph, ValueType, a tuple of one of those, or AttributeRef.
    # A Constant's value is always a Weight under "value", whichever form the file used.
    attributes: Mapping[str, Any] = field(default_factory=dict)
    index: int = 0  # its place in the file's list of nodes
    stored_name: str = ""  # the name in the file
    overload: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)
    doc: str = ""
    fault: str | None = None  # why it can't run, such as being part of a cycle
    _reads: tuple[str, ...] | None = field(default=None, init=False)

    def __repr__(self) -> str:
        return f"<Node {self.name!r} ({self.op})>"

    @property
    def is_constant(self) -> bool:
        return (
            self.op == "Constant"
            and not self.domain
            and isinstance(self.attributes.get("value"), Weight)
            and len(self.outputs) == 1
            and self.fault is None
        )

    @property
    def subgraphs(self) -> dict[str, Graph]:
        """The graphs in this node's attributes, by attribute name."""
        return {name: value for name, value in self.attributes.items() if isinstance(value, Graph)}

    @property
    def reads(self) -> tuple[str, ...]:
        """Every value that the node needs: its inputs, then what its subgraphs capture."""
        if self._reads is not None:
            return self._reads
        captured = [name for graph in self.subgraphs.values() for name in graph.captures]
        names = tuple(filter(None, dict.fromkeys((*self.inputs, *captured))))
        object.__setattr__(self, "_reads", names)
        return names


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """The main graph, a subgraph or a function's body."""

    name: str
    nodes: tuple[Node, ...]  # in the file's order, but with each node after those that it reads
    inputs: tuple[str, ...]  # an input that is also an initializer has that as its default
    outputs: tuple[str, ...]
    initializers: Mapping[str, Weight] = field(default_factory=dict)
    types: Mapping[str, ValueType] = field(default_factory=dict)  # as declared in the file
    doc: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Graph {self.name!r}: {len(self.nodes)} nodes>"

    @cached_property
    def steps(self) -> tuple[Node, ...]:
        """The nodes that run, in order. Constant nodes are values, not steps."""
        return tuple(node for node in self.nodes if not node.is_constant)

    @cached_property
    def weights(self) -> dict[str, Weight]:
        """Initializers and the values of Constant nodes, by the name that nodes read them under."""
        constants = {n.outputs[0]: n.attributes["value"] for n in self.nodes if n.is_constant}
        return {**self.initializers, **constants}

    @cached_property
    def required_inputs(self) -> tuple[str, ...]:
        return tuple(name for name in self.inputs if name not in self.initializers)

    @cached_property
    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def positions(self) -> dict[Node, int]:
        """Each step's place in `steps`."""
        return {node: position for position, node in enumerate(self.steps)}

    @cached_property
    def producers(self) -> dict[str, Node]:
        """The step that first writes each value."""
        return {name: node for node in reversed(self.steps) for name in node.outputs if name}

    @cached_property
    def consumers(self) -> dict[str, list[Node]]:
        """The steps that read each value, in order."""
        readers: dict[str, list[Node]] = {}
        for node in self.steps:
            for name in node.reads:
                readers.setdefault(name, []).append(node)
        return readers

    @cached_property
    def captures(self) -> tuple[str, ...]:
        """The values that this graph reads from the graphs around it."""
        read = dict.fromkeys([*self.consumers, *self.outputs])
        return tuple(name for name in read if name and not self.defines(name))

    def defines(self, name: str) -> bool:
        return name in self.producers or name in self.weights or name in self.inputs

    def type_of(self, name: str) -> ValueType:
        return self.types.get(name) or ValueType()

    def walk(self) -> Iterator[Graph]:
        """Yield this graph and every subgraph inside it."""
        yield self
        for node in self.nodes:
            for graph in node.subgraphs.values():
                yield from graph.walk()


@dataclass(frozen=True, slots=True, eq=False)
class Function:
    """An operator that the model defines by a graph."""

    domain: str
    name: str
    overload: str
    body: Graph  # may hold AttributeRef values
    parameters: tuple[str, ...]  # the attributes that have no default
    defaults: Mapping[str, Any]
    opsets: Mapping[str, int]
    is_unbounded: bool = False  # recursive or too large: a call that has a fault isn't expanded


@dataclass(frozen=True, slots=True)
class Finding:
    """Something wrong with, or notable about, a model."""

    severity: Literal["error", "warning", "note"]
    message: str
    node: str | None = None  # an address without iteration numbers, such as `loop/body/add`
    tensor: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Model(Displayed):
    """An opened model."""

    graph: Graph
    opsets: Mapping[str, int]
    functions: Mapping[tuple[str, str, str], Function] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    path: Path | None = None
    ir_version: int = 0
    producer: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)
    doc: str = ""
    # Raises ModelChangedError if a file that the model was read from has changed since.
    check_unchanged: Callable[[], None] = lambda: None
    storage: Storage | None = None  # the files or bytes that it was read from
    producer_version: str = ""  # which `producer` ends with
    domain: str = ""
    version: int = 0
    hub: HubFile | None = None  # where `path` was downloaded from, at its commit
    # Its own files, and those that were read to run or compare it.
    ledger: Ledger = field(default_factory=Ledger)
    # What other layers have worked out from this model, kept for as long as it lives.
    derived: dict[object, Any] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return f"<Model {self.name!r}: {len(self.graph.nodes)} nodes>"

    @property
    def name(self) -> str:
        return self.path.name if self.path else self.graph.name

    def function_of(self, node: Node) -> Function | None:
        """Return the model's own function that a node calls, if it calls one."""
        return self.functions.get((node.domain, node.op, node.overload))
