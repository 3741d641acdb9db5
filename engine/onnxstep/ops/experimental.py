"""Operators that ONNX called experimental and removed in opset 10. Old files still hold them.

onnx has no schemas for them any more, so the defaults are written here.
"""

from collections.abc import Sequence

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.activations import softplus, thresholded_relu
from onnxstep.ops.arguments import integers
from onnxstep.ops.normalization import mean_variance_normalization
from onnxstep.ops.registry import op
from onnxstep.ops.slicing import slice_
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import from_onnx
from onnxstep.tensors.values import Tensor, describe


def _check_image(x: Tensor) -> None:
    if x.ndim != 4:
        raise KernelError(f"its input must be N×C×H×W, but is {describe(x)}")


@op("Affine")
def affine(x: Tensor, /, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return alpha * x + beta


@op("Scale")
def scaled(x: Tensor, /, *, scale: float = 1.0) -> Tensor:
    return scale * x


@op("ScaledTanh")
def scaled_tanh(x: Tensor, /, *, alpha: float, beta: float) -> Tensor:
    y: Tensor = alpha * np.tanh(beta * x)
    return y


@op("ParametricSoftplus")
def parametric_softplus(x: Tensor, /, *, alpha: float, beta: float) -> Tensor:
    return alpha * softplus(np.asarray(beta * x))


@op("ThresholdedRelu")
def early_thresholded_relu(x: Tensor, /, *, alpha: float = 1.0) -> Tensor:
    return thresholded_relu(x, alpha=alpha)


@op("ImageScaler")
def image_scaler(x: Tensor, /, *, scale: float = 1.0, bias: Sequence[float] = ()) -> Tensor:
    _check_image(x)
    if len(bias) not in (0, x.shape[1]):
        raise KernelError(f"'bias' has {len(bias)} values for {x.shape[1]} channels")
    y: Tensor = scale * x + np.array(bias or 0, x.dtype).reshape(-1, 1, 1)
    return y


@op("Crop", widen=False)
def crop(x: Tensor, /, *, border: Sequence[int], scale: Sequence[int] = ()) -> Tensor:
    """`border` is left, top, right, bottom. `scale`, a height and a width, beats the last two."""
    _check_image(x)
    if len(border) != 4 or len(scale) not in (0, 2):
        raise KernelError("'border' must hold four values, and 'scale' two or none")
    (left, top, right, bottom), (height, width) = border, x.shape[2:]
    rows, columns = scale or (height - top - bottom, width - left - right)
    if min(*border, rows, columns) < 0 or top + rows > height or left + columns > width:
        raise KernelError(f"the crop doesn't fit in an image of {height}×{width}")
    return x[:, :, top : top + rows, left : left + columns]


@op("MeanVarianceNormalization")
def early_mean_variance_normalization(
    x: Tensor, /, *, across_channels: int = 0, normalize_variance: int = 1
) -> Tensor:
    """The statistics take in the whole batch, as those of version 9 do."""
    _check_image(x)
    axes = (0, 1, 2, 3) if across_channels else (0, 2, 3)
    if normalize_variance:
        return mean_variance_normalization(x, axes=axes)
    centred: Tensor = x - x.mean(axes, np.float64, keepdims=True).astype(x.dtype)
    return centred


@op("DynamicSlice", widen=False)
def dynamic_slice(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, /) -> Tensor:
    return slice_(x, starts, ends, axes)


@op("ConstantFill", widen=False)
def constant_fill(
    x: Tensor | None = None,
    /,
    *,
    dtype: int = 1,
    value: float = 0.0,
    shape: Sequence[int] = (),
    extra_shape: Sequence[int] = (),
    input_as_shape: int = 0,
) -> Tensor:
    if x is not None and shape:
        raise KernelError("it takes its shape from an input or from 'shape', not from both")
    if x is not None:
        shape = integers(x, "shape") if input_as_shape else x.shape
    return memory.full((*shape, *extra_shape), value, from_onnx(dtype))
