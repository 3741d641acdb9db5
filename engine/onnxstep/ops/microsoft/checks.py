"""Small steps that many of these kernels share, each of which checks what it is given."""

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import check_shape
from onnxstep.tensors.values import Tensor


def add_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    """Add one value for each index of the last axis, in place."""
    if bias is not None:
        check_shape(bias, "its bias", y.shape[-1:])
        y += bias
    return y


def look_up(table: Tensor, ids: Tensor, what: str) -> Tensor:
    """Return a table's rows in new memory. Unlike Gather, it takes no negative index."""
    outside = ids[(ids < 0) | (ids >= len(table))]
    if outside.size:
        raise KernelError(f"the {what} {outside[0]} is outside its table of {len(table)} rows")
    return table.take(ids, axis=0)
