"""Small steps that many of these kernels share, each of which checks what it is given."""

from onnxstep.errors import KernelError
from onnxstep.tensors.values import Shape, Tensor, shape_text


def check_shape(x: Tensor, name: str, *allowed: Shape) -> None:
    if x.shape not in allowed:
        wanted = " or ".join(dict.fromkeys(map(shape_text, allowed)))
        raise KernelError(f"{name} has shape {shape_text(x.shape)}, but must have {wanted}")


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
