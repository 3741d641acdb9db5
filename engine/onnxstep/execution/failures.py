"""Turns whatever a kernel raised into a message about the user's node."""

from collections.abc import Mapping

from onnxstep.errors import Error, InputError
from onnxstep.execution.address import Address
from onnxstep.model.program import Driver
from onnxstep.ops.plugins import place_in_plugin
from onnxstep.tensors.values import Value, describe

INPUTS_LISTED = 8


class NodeError(Error):
    """A node can't run."""

    def __init__(self, message: str, address: Address) -> None:
        super().__init__(message)
        self.address = address

    def __reduce__(self) -> tuple[type[Error], tuple[str]]:
        return Error, (str(self),)  # another process has no use for this one's graph


def node_error(address: Address, cause: Exception, values: Mapping[str, Value]) -> NodeError:
    if isinstance(address.node, Driver) and isinstance(cause, InputError):
        return NodeError(str(cause), address)  # that node is ours, and not the user's
    reason = _reason(cause).rstrip(". ")
    message = f"Node '{address}' ({address.node.op}) failed: {reason}."
    weights = address.call.graph.weights
    inputs = [
        f"'{name}' {describe(values[name]) if name in values else weights[name].type}"
        for name in address.node.inputs
        if name in values or name in weights
    ]
    if len(inputs) > INPUTS_LISTED:
        inputs[INPUTS_LISTED:] = [f"and {len(inputs) - INPUTS_LISTED} more"]
    return NodeError(f"{message} Inputs: {', '.join(inputs)}." if inputs else message, address)


def _reason(cause: Exception) -> str:
    if isinstance(cause, Error):
        return str(cause)
    if place := place_in_plugin(cause):
        return f"its kernel raised {type(cause).__name__} in {place}: {cause}"
    if isinstance(cause, MemoryError):
        return f"it ran out of memory ({cause})" if str(cause) else "it ran out of memory"
    return f"it can't work on these inputs ({type(cause).__name__}: {str(cause).strip()})"
