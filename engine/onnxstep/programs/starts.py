"""What a carried input holds in the first call: zeros, or a cache with no positions."""

from collections.abc import Mapping
from typing import NamedTuple

from onnxstep.errors import InputError
from onnxstep.inputs.roles import Purpose, has_word
from onnxstep.inputs.shapes import fixed_size
from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor, shape_text

_TIME = "seq|sequence|past|total|time|len|length|positions?|tokens|frames"


class Sizes(NamedTuple):
    """What is known of the sizes that a model leaves open."""

    batch: int
    symbols: Mapping[str, int]  # as the given inputs settle them
    heads: int | None = None  # of keys and values
    head_size: int | None = None


def start_of(purpose: Purpose, sizes: Sizes, grows: bool) -> Tensor:
    """Return the zeros that an input starts as. One that `grows` has no positions yet."""
    declared, name = purpose.tensor.shape, purpose.name
    shape = [fixed_size(size) for size in declared or ()]
    labels = [size if isinstance(size, str) else "" for size in declared or ()]
    for axis, label in enumerate(labels):
        shape[axis] = shape[axis] or _by_label(label, sizes, grows)
    unknown = [axis for axis, size in enumerate(shape) if size is None]
    has_time, has_batch = 0 in shape, any(_is_batch(label, sizes) for label in labels)
    if unknown and not has_batch and (has_time or not grows or len(unknown) > 1):
        shape[unknown.pop(0)] = sizes.batch
    if grows and len(unknown) > (not has_time) and unknown[-1] == len(shape) - 1:
        shape[unknown.pop()] = sizes.head_size or _head_size(purpose)
    if grows and len(unknown) == 1 and not has_time:
        shape[unknown.pop()] = 0
    if declared is None or None in shape:
        shown = "no declared shape" if declared is None else shape_text(declared)
        raise InputError(
            f"Input '{name}' is fed back from call to call, but its size in the first call can't "
            f"be worked out from {shown}. Give its first value with -i {name}=FILE"
            + (", or put config.json beside the model." if grows else ".")
        )
    return memory.full([size or 0 for size in shape], 0, purpose.dtype)


def time_axis(purpose: Purpose, sizes: Sizes) -> int | None:
    """Return the axis along which a cache grows, if its declared shape shows one."""
    try:
        shape = start_of(purpose, sizes, grows=True).shape
    except InputError:
        return None
    return shape.index(0) if 0 in shape else None


def _by_label(label: str, sizes: Sizes, grows: bool) -> int | None:
    if has_word(label, "batch") and has_word(label, "heads"):
        return sizes.heads and sizes.batch * sizes.heads
    if _is_batch(label, sizes):
        return sizes.batch
    if grows and has_word(label, _TIME):
        return 0
    if has_word(label, "heads"):
        return sizes.heads
    return None if grows else sizes.symbols.get(label)


def _is_batch(label: str, sizes: Sizes) -> bool:
    """The first symbol is that of the batch."""
    return has_word(label, "batch|bs|b") or label == next(iter(sizes.symbols), None)


def _head_size(purpose: Purpose) -> int | None:
    """Work it out from the width of the projection that feeds a fused attention."""
    for use in purpose.uses:
        if use.node.op == "GroupQueryAttention":
            is_packed = not use.node.inputs[1]
            heads = use.number("num_heads") + 2 * use.number("kv_num_heads") * is_packed
            return use.width_of(0) // max(heads, 1) or None
    return None
