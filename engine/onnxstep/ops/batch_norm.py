"""BatchNormalization. Its versions differ in what turns training on; `momentum` never does."""

import math

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.normalization import centred
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import FLOAT64
from onnxstep.tensors.values import Tensor, shape_text


@op("BatchNormalization")
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    /,
    *,
    epsilon: float,
    momentum: float,
    opset: int,
    output_count: int,
    is_test: int = 0,
    spatial: int = 1,
    training_mode: int = 0,
) -> tuple[Tensor, ...]:
    """Training also returns the running statistics and, before opset 14, the batch's own."""
    training = not is_test if opset < 7 else output_count > 1 if opset < 14 else training_mode
    if not training and opset >= 14 and output_count > 1:
        raise KernelError("it has outputs for running statistics, which need training_mode=1")
    features = _by_feature(x, spatial)
    named = {"scale": scale, "bias": bias, "mean": mean, "variance": variance}
    gain, shift, centre, spread = (_column(name, each, x, spatial) for name, each in named.items())
    if not training:
        y = _normalise(features, gain, shift, centre, spread, epsilon)
        return y.reshape(x.shape), mean, variance, mean, variance
    batch, count, plane = features.shape
    _, own_centre, own_spread = centred(features.swapaxes(0, 1).reshape(count, batch * plane))
    y = _normalise(features, gain, shift, own_centre, own_spread, epsilon)
    statistics = (
        centre * momentum + own_centre * (1 - momentum),
        spread * momentum + own_spread * (1 - momentum),
        own_centre,
        own_spread,
    )
    shape = mean.shape if mean.size == count else x.shape[1:]
    return y.reshape(x.shape), *[each.reshape(shape) for each in statistics]


def _by_feature(x: Tensor, spatial: int) -> Tensor:
    """Reshape to (batch, feature, position), where each feature has its own statistics."""
    if not x.ndim:
        raise KernelError("its input needs a batch axis")
    end = 2 if spatial else x.ndim
    return x.reshape(len(x), math.prod(x.shape[1:end]), math.prod(x.shape[end:]))


def _column(name: str, values: Tensor, x: Tensor, spatial: int) -> Tensor:
    """Return a parameter as a float64 column with a row for each feature."""
    channels, plane = math.prod(x.shape[1:2]), 1 if spatial else math.prod(x.shape[2:])
    column = values.reshape(-1, 1).astype(FLOAT64)
    if values.size == channels * plane:
        return column
    if values.size == channels:  # before opset 7 they are per channel whatever `spatial` says
        return column.repeat(plane, 0)
    raise KernelError(
        f"its {name} has shape {shape_text(values.shape)}, but the input has {channels} channels"
    )


def _normalise(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    # Folding the mean into the bias would save a pass, but cancels digits when the mean is large.
    y: Tensor = np.subtract(x, mean.astype(x.dtype), out=memory.empty(x.shape, x.dtype))
    y *= (scale / np.sqrt(variance + epsilon)).astype(x.dtype)
    y += bias.astype(x.dtype)
    return y
