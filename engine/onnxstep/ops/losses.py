"""Classification losses."""

from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.registry import op
from onnxstep.ops.softmax import log_softmax
from onnxstep.tensors.dtypes import FLOAT64
from onnxstep.tensors.values import Tensor, shape_text

Reduction = Literal["none", "sum", "mean"]


@op("NegativeLogLikelihoodLoss", since=12)
def negative_log_likelihood(
    x: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    /,
    *,
    reduction: Reduction,
    ignore_index: int | None = None,
) -> Tensor:
    counted = np.full(labels.shape, True) if ignore_index is None else labels != ignore_index
    classes = np.where(counted, labels, 0)
    _check_labels(x, classes, weights)
    shares = np.where(counted, 1 if weights is None else weights[classes], 0).astype(x.dtype)
    losses = np.where(counted, -np.take_along_axis(x, classes[:, None], 1)[:, 0] * shares, 0)
    if reduction == "none":
        return losses
    total = losses.sum(dtype=FLOAT64)
    return np.asarray(total if reduction == "sum" else total / shares.sum(dtype=FLOAT64))


def _check_labels(x: Tensor, labels: Tensor, weights: Tensor | None) -> None:
    if x.ndim < 2 or labels.shape != (len(x), *x.shape[2:]):
        raise KernelError(
            f"its labels have shape {shape_text(labels.shape)}, but need that of its scores, "
            f"{shape_text(x.shape)}, without the second axis"
        )
    if weights is not None and weights.shape != x.shape[1:2]:
        raise KernelError(f"it has {weights.size} weights for {x.shape[1]} classes")
    if (outside := labels[(labels < 0) | (labels >= x.shape[1])]).size:
        raise KernelError(f"the label {outside[0]} is not one of its {x.shape[1]} classes")


@op("SoftmaxCrossEntropyLoss", since=12)
def softmax_cross_entropy(
    scores: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    /,
    *,
    reduction: Reduction,
    ignore_index: int | None = None,
) -> tuple[Tensor, Tensor]:
    logs = log_softmax(scores, axis=1)
    loss = negative_log_likelihood(
        logs, labels, weights, reduction=reduction, ignore_index=ignore_index
    )
    return loss, logs
