"""What kind of value each name holds in the model as it is stored."""

from collections.abc import Mapping

from onnxstep.errors import KernelError
from onnxstep.execution.precision.operators import allowed_floats, retargeted
from onnxstep.execution.precision.rounding import FLOATS
from onnxstep.model.graph import Graph, Model, Node, ValueType
from onnxstep.model.shapes import inferred_types
from onnxstep.ops.typing_rules import typing_for
from onnxstep.tensors.dtypes import FLOAT32
from onnxstep.tensors.values import DType


class StoredTypes:
    """Joins ONNX's inference, which stops at unknown operators, with what a run has seen."""

    def __init__(self, model: Model, seen: Mapping[Graph, Mapping[str, ValueType]]) -> None:
        self._inferred, self._seen = inferred_types(model), seen

    def of(self, graph: Graph, name: str) -> ValueType:
        sources = (self._inferred.get(graph, {}), self._seen.get(graph, {}), graph.types)
        for source in sources:
            kind = source.get(name, ValueType())
            if kind.dtype is not None or kind.kind not in ("tensor", "unknown"):
                return kind
        return ValueType()

    def holds_container(self, graph: Graph, node: Node) -> bool:
        """Say whether a node reads or makes a sequence, a map or an optional."""
        kinds = {self.of(graph, name).kind for name in (*node.inputs, *node.outputs) if name}
        return bool(kinds - {"tensor", "unknown"})

    def makes_float(
        self, graph: Graph, node: Node, position: int, read: list[DType | None]
    ) -> bool:
        """`read` has the type of each input that is a float tensor."""
        kind = self.of(graph, node.outputs[position])
        if kind.kind != "unknown":
            return kind.kind == "tensor" and kind.dtype is not None and kind.dtype in FLOATS
        return _seems_float(node, position, read)


def _seems_float(node: Node, position: int, read: list[DType | None]) -> bool:
    """Go by the operator alone, in a branch that has not run and that inference can't follow."""
    if node.op in ("Cast", "ConstantOfShape"):
        return retargeted(node, FLOAT32) is not node
    floats = tuple(None if dtype is None else FLOAT32 for dtype in read)
    try:
        typing = typing_for(node.domain, node.op, node.opset, False, floats, len(node.outputs))
    except KernelError:
        return False
    if typing.outputs[position] is not None:
        return True
    allowed = allowed_floats(node, position, output=True)
    return bool(allowed) and (len(allowed) == 1 or (bool(floats) and floats[0] is not None))
