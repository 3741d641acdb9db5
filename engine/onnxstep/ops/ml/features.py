"""Numeric preprocessing: selecting, joining, filling and scaling features."""

import math
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.ml.attributes import ML, Floats, Ints, as_rows, as_tensor
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import is_float
from onnxstep.tensors.values import Tensor


def _per_feature(values: Floats | Ints, x: Tensor, name: str) -> Tensor:
    """Return an attribute that has one value for all features, or one for each."""
    features = x.shape[-1] if x.ndim else 1
    if len(values) not in (1, features):
        raise KernelError(f"'{name}' has {len(values)} values for {features} features")
    return as_tensor(values).reshape(() if len(values) == 1 else -1)


@op("ArrayFeatureExtractor", domain=ML, widen=False)
def array_feature_extractor(x: Tensor, indices: Tensor, /) -> Tensor:
    x = np.atleast_2d(x)  # exporters rely on a vector giving one row
    if (outside := indices[(indices < 0) | (indices >= x.shape[-1])]).size:
        raise KernelError(f"the index {outside[0]} is outside the {x.shape[-1]} features")
    return x.take(indices.reshape(-1), axis=-1)


@op("Binarizer", domain=ML)
def binarizer(x: Tensor, /, *, threshold: float) -> Tensor:
    return np.asarray(x > threshold, x.dtype)


@op("FeatureVectorizer", domain=ML)
def feature_vectorizer(*inputs: Tensor, inputdimensions: Ints = ()) -> Tensor:
    """Join features. Each input is cut, or padded with zeros, to its stated width."""
    blocks = [x.reshape(len(x), math.prod(x.shape[1:])) for x in map(np.atleast_2d, inputs)]
    widths = inputdimensions or [block.shape[1] for block in blocks]
    if len(widths) != len(blocks):
        raise KernelError(f"'inputdimensions' has {len(widths)} values for {len(blocks)} inputs")
    if len(heights := {len(block) for block in blocks}) != 1:
        raise KernelError(f"its inputs must have one number of rows, but have {sorted(heights)}")
    y, start = memory.full((len(blocks[0]), sum(widths)), 0, np.float32), 0
    for block, width in zip(blocks, widths, strict=True):
        y[:, start : start + min(width, block.shape[1])] = block[:, :width]
        start += width
    return y


@op("Imputer", domain=ML)
def imputer(
    x: Tensor,
    /,
    *,
    imputed_value_floats: Floats = (),
    imputed_value_int64s: Ints = (),
    replaced_value_float: float,
    replaced_value_int64: int,
) -> Tensor:
    if is_float(x.dtype):
        imputed = _per_feature(imputed_value_floats, x, "imputed_value_floats")
        missing = np.isnan(x) if math.isnan(replaced_value_float) else x == replaced_value_float
    else:
        imputed = _per_feature(imputed_value_int64s, x, "imputed_value_int64s")
        missing = x == replaced_value_int64
    return np.where(missing, imputed, x)


@op("Normalizer", domain=ML)
def normalizer(x: Tensor, /, *, norm: Literal["MAX", "L1", "L2"]) -> Tensor:
    rows = as_rows(x).astype(np.float64)
    if norm == "MAX":
        divisor = rows.max(axis=1, keepdims=True, initial=-np.inf)
    else:
        divisor = np.linalg.norm(rows, 1 if norm == "L1" else 2, axis=1, keepdims=True)
    y: Tensor = rows / np.where(divisor == 0, 1, divisor)
    return y.astype(np.float32).reshape(x.shape)


@op("Scaler", domain=ML)
def scaler(x: Tensor, /, *, offset: Floats = (0.0,), scale: Floats = (1.0,)) -> Tensor:
    y = (x - _per_feature(offset, x, "offset")) * _per_feature(scale, x, "scale")
    return np.asarray(y, np.float32)
