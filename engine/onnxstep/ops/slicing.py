"""Cutting tensors apart and joining them: Slice, Split and Concat."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import attrgetter

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import axis_index, axis_indices, integers
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor, shape_text

_NBYTES = attrgetter("nbytes")


@op("Slice", moved={"starts": "starts", "ends": "ends", "axes": "axes"}, widen=False)
def slice_(
    x: Tensor,
    starts: Tensor,
    ends: Tensor,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
    /,
) -> Tensor:
    firsts, lasts = integers(starts, "starts"), integers(ends, "ends")
    chosen = axis_indices(range(len(firsts)) if axes is None else integers(axes, "axes"), x.ndim)
    strides = [1] * len(firsts) if steps is None else integers(steps, "steps")
    if not len(firsts) == len(lasts) == len(chosen) == len(strides):
        raise KernelError("its starts, ends, axes and steps must have one length")
    if 0 in strides:
        raise KernelError("a step can't be 0")
    cuts = [slice(None)] * x.ndim
    for axis, start, end, step in zip(chosen, firsts, lasts, strides, strict=True):
        size = x.shape[axis]
        # Going backward from before the first element, ONNX takes that element and Python none.
        cuts[axis] = slice(max(start, -size), end, max(-size - 1, min(step, size + 1)))
    return x[tuple(cuts)] if cuts else x


def pieces(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    """Return consecutive views of the given sizes along an axis (not negative)."""
    if sum(sizes) != x.shape[axis] or min(sizes, default=0) < 0:
        raise KernelError(f"axis {axis} of size {x.shape[axis]} can't be split into {list(sizes)}")
    before = (slice(None),) * axis
    return [x[(*before, slice(*span))] for span in pairwise(accumulate(sizes, initial=0))]


@op("Split", since=2, moved={"split": "sizes"}, widen=False)
def split(
    x: Tensor,
    sizes: Tensor | None = None,
    /,
    *,
    axis: int,
    num_outputs: int | None = None,
    output_count: int,
) -> tuple[Tensor, ...]:
    axis = axis_index(axis, x.ndim)
    length = x.shape[axis]
    if num_outputs not in (None, output_count):
        raise KernelError(f"num_outputs={num_outputs}, but it has {output_count} outputs")
    if sizes is not None and sizes.size:
        if num_outputs is not None:
            raise KernelError("it takes either split sizes or num_outputs, not both")
        listed = integers(sizes, "split sizes")
    elif num_outputs is None and length % output_count:
        raise KernelError(f"axis {axis} of size {length} doesn't split evenly in {output_count}")
    else:
        each = -(-length // output_count)
        listed = [each] * (output_count - 1) + [length - each * (output_count - 1)]
    if len(listed) != output_count:
        raise KernelError(f"it has {output_count} outputs, but the split sizes are {listed}")
    return tuple(pieces(x, axis, listed))


@op("Split", moved={"split": "sizes"}, widen=False)
def split_by_floats(
    x: Tensor, sizes: Tensor | None = None, /, *, axis: int = 0, output_count: int
) -> tuple[Tensor, ...]:
    """At opset 1 the sizes have the data's type."""
    whole = None if sizes is None else sizes.astype(np.int64)
    return split(x, whole, axis=axis, output_count=output_count)


@op("Concat", widen=False)
def concat(*inputs: Tensor, axis: int = 1) -> Tensor:
    """Only opset 1 may leave the axis out."""
    if not inputs:
        raise KernelError("it needs at least one tensor to join")
    if sum(map(_NBYTES, inputs)) < memory.SMALLEST_POOLED:
        try:
            return np.concatenate(inputs, axis, dtype=inputs[0].dtype)
        except (ValueError, OverflowError):
            pass  # the checks below say what is wrong
    first = inputs[0].shape
    axis = axis_index(axis, len(first))
    before, after, length = first[:axis], first[axis + 1 :], 0
    for x in inputs:
        shape = x.shape
        if len(shape) != len(first) or shape[:axis] != before or shape[axis + 1 :] != after:
            raise KernelError(
                f"{shape_text(first)} and {shape_text(shape)} can't be joined along axis {axis}: "
                "their other sizes must match"
            )
        length += shape[axis]
    y = memory.empty((*before, length, *after), inputs[0].dtype)
    return np.concatenate(inputs, axis, out=y)
