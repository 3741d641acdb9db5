"""The declared types that a run contradicts."""

from collections.abc import Iterator

from onnxstep.execution.history import History
from onnxstep.model.graph import Finding, Node, ValueType


class Contradictions:
    """Collects the declared types that a run contradicts, reading each tick once."""

    def __init__(self, history: History, compare_dtypes: bool = True) -> None:
        self.history = history
        self._compare_dtypes = compare_dtypes
        self._read = 0
        self._found: dict[tuple[Node, str], Finding] = {}

    def findings(self) -> tuple[Finding, ...]:
        end = len(self.history)
        for tick in range(self._read, end):
            if not self.history.entered[tick]:
                self._found |= dict(self._check(tick))
        self._read = end
        return tuple(self._found.values())

    def _check(self, tick: int) -> Iterator[tuple[tuple[Node, str], Finding]]:
        call, node = self.history.calls[tick], self.history.steps[tick].node
        for index, name in enumerate(node.outputs):
            declared = call.graph.types.get(name)
            if declared is None or (node, name) in self._found:
                continue
            actual = self.history.types(tick)[index]
            if contradicts(declared, actual, self._compare_dtypes):
                message = f"'{name}' is declared as {declared}, but the run made {actual}."
                address = call.prefix(iterations=False) + node.name
                yield (node, name), Finding("warning", message, address, name)


def contradicts(declared: ValueType, actual: ValueType, compare_dtypes: bool = True) -> bool:
    if declared.kind != "tensor" or actual.shape is None:
        return False
    if compare_dtypes and declared.dtype is not None and declared.dtype != actual.dtype:
        return True
    if declared.shape is None:
        return False
    return len(declared.shape) != len(actual.shape) or any(
        isinstance(size, int) and size > 0 and size != real
        for size, real in zip(declared.shape, actual.shape, strict=True)
    )
