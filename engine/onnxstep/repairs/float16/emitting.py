"""Builds a graph's nodes, giving each value in whatever float type is asked for."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, replace

from onnx import TensorProto

from onnxstep.execution.precision.operators import retargeted
from onnxstep.execution.precision.policy import TYPES
from onnxstep.execution.precision.rounding import in_type
from onnxstep.model.graph import Node, Weight
from onnxstep.repairs.names import Names
from onnxstep.tensors.values import DType

_SUFFIXES = {dtype: name for name, dtype in TYPES.items()}


@dataclass(frozen=True, eq=False)
class Operand:
    """A value of the new model. It is converted only when a node reads it in another type."""

    name: str
    dtype: DType | None = None  # None for anything but a float tensor
    weight: Weight | None = None  # a constant, which is stored in each type that it is read in
    is_cast: bool = False  # `name` holds no floats, but is read as them


class Emitter:
    """One for each new graph. Constants all go to the main graph, so that branches share them."""

    def __init__(self, names: Names, opset: int, outer: Emitter | None = None) -> None:
        self.nodes: list[Node] = []
        self.names, self._opset = names, opset
        self.initializers: dict[str, Weight] = outer.initializers if outer else {}
        self._stored: dict[tuple[Weight, DType], str] = outer._stored if outer else {}
        self._node_names = Names()
        self._casts: ChainMap[tuple[str, DType], str]
        self._casts = outer._casts.new_child() if outer else ChainMap()

    def inner(self) -> Emitter:
        return Emitter(self.names, self._opset, self)

    def add(self, node: Node) -> None:
        self.nodes.append(replace(node, name=self._node_names.fresh(node.name)))

    def read(self, operand: Operand, dtype: DType | None = None) -> str:
        """Return the name of a value in a float type, or as it is."""
        if operand.dtype is None or dtype is None:
            dtype = operand.dtype
        if operand.weight is not None:
            return self.constant(
                operand, operand.weight, operand.weight.dtype if dtype is None else dtype
            )
        if dtype is None or (dtype == operand.dtype and not operand.is_cast):
            return operand.name
        if (operand.name, dtype) not in self._casts:
            self._cast(operand.name, dtype, self.names.fresh(f"{operand.name}_{_SUFFIXES[dtype]}"))
        return self._casts[operand.name, dtype]

    def deliver(self, operand: Operand, dtype: DType | None, name: str) -> None:
        """Make a value available under an output's name."""
        if dtype is not None and self._needs_cast(operand, dtype):
            self._cast(operand.name, dtype, name)
        elif (known := self.read(operand, dtype)) != name:
            self.add(Node(f"{name}/Identity", "Identity", "", self._opset, (known,), (name,)))

    def constant(self, operand: Operand, weight: Weight, dtype: DType) -> str:
        if (weight, dtype) not in self._stored:
            name = self._stored[weight, dtype] = self.names.fresh(operand.name)
            self.initializers[name] = _converted(weight, dtype)
        return self._stored[weight, dtype]

    def _needs_cast(self, operand: Operand, dtype: DType) -> bool:
        if (
            operand.dtype is None
            or operand.weight is not None
            or (operand.name, dtype) in self._casts
        ):
            return False
        return operand.is_cast or dtype != operand.dtype

    def _cast(self, name: str, dtype: DType, result: str) -> None:
        target = TensorProto.FLOAT if self._opset >= 6 else "FLOAT"
        node = Node(f"{result}/Cast", "Cast", "", self._opset, (name,), (result,), {"to": target})
        self.add(retargeted(node, dtype))
        self._casts[name, dtype] = result


def _converted(weight: Weight, dtype: DType) -> Weight:
    """The values are converted as they are written, so that no second model is held in memory."""
    if dtype == weight.dtype:
        return weight
    return replace(weight, dtype=dtype, load=lambda: in_type(weight.load(), dtype, True))
