"""Gelu's three forms, and activations fused with the addition before them."""

import math
from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from onnxstep.errors import KernelError
from onnxstep.ops.activations import geglu, gelu, swish
from onnxstep.ops.arguments import check_shape
from onnxstep.ops.microsoft import DOMAIN
from onnxstep.ops.registry import op
from onnxstep.ops.softmax import softmax
from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor


def _biased(x: Tensor, bias: Tensor) -> Tensor:
    check_shape(bias, "its bias", x.shape[-1:])
    y: Tensor = np.add(x, bias, out=memory.empty(x.shape, x.dtype))
    return y


@op("Gelu", domain=DOMAIN)
def exact_gelu(x: Tensor, /) -> Tensor:
    return gelu(x)


@op("BiasGelu", domain=DOMAIN)
def bias_gelu(x: Tensor, bias: Tensor, /) -> Tensor:
    return gelu(_biased(x, bias))


@op("FastGelu", domain=DOMAIN)
def fast_gelu(x: Tensor, bias: Tensor | None = None, /) -> Tensor:
    return gelu(x if bias is None else _biased(x, bias), approximate="tanh")


@op("QuickGelu", domain=DOMAIN)
def quick_gelu(x: Tensor, /, *, alpha: float = float(np.float32(1.702))) -> Tensor:
    return swish(x, alpha=alpha)


@op("BiasSplitGelu", domain=DOMAIN)
def bias_split_gelu(x: Tensor, bias: Tensor, /) -> Tensor:
    if not x.ndim or x.shape[-1] % 2:
        raise KernelError("its last axis must split into two equal halves")
    value, gate = np.split(_biased(x, bias), 2, axis=-1)
    return geglu(memory.contiguous(gate), value, approximate="none")


@op("BiasAdd", domain=DOMAIN)
def bias_add(x: Tensor, bias: Tensor, skip: Tensor, /) -> Tensor:
    check_shape(skip, "skip", x.shape)
    y = _biased(x, bias)
    y += skip
    return y


@op("BiasSoftmax", domain=DOMAIN)
def bias_softmax(
    x: Tensor, bias: Tensor, /, *, is_inner_broadcast: Literal[0, 1], axis: int = 1
) -> Tensor:
    """Softmax over all axes from `axis` on.

    The bias has fewer rows. Each serves a run of neighbouring rows, or else they repeat in turn.
    """
    width = math.prod(x.shape[normalize_axis_index(axis, x.ndim) :])
    if not x.size:
        return x
    if not bias.size or bias.size % width or x.size % bias.size:
        raise KernelError(f"its bias must be whole rows of {width} that repeat to fill its input")
    rows = bias.size // width
    if is_inner_broadcast:
        scores = x.reshape(rows, -1, width) + bias.reshape(rows, 1, width)
    else:
        scores = x.reshape(-1, rows, width) + bias.reshape(rows, width)
    return softmax(scores, axis=-1).reshape(x.shape)
