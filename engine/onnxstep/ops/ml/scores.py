"""From a model's raw scores to its outputs: the `post_transform` attribute, and class labels."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Literal

import numpy as np

from onnxstep.ops.softmax import softmax
from onnxstep.tensors.values import Tensor

# In the order of TreeEnsemble's numbers for them.
Transform = Literal["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]

NEGLIGIBLE = 1e-7  # what SOFTMAX_ZERO takes for zero; ONNX doesn't say, and runtimes agree on this


def logistic(scores: Tensor) -> Tensor:
    result: Tensor = np.exp(-np.logaddexp(0, -scores))
    return result


def _softmax_of_non_zeros(scores: Tensor) -> Tensor:
    zero = np.abs(scores) <= NEGLIGIBLE
    return np.where(zero, 0, softmax(np.where(zero, -np.inf, scores), axis=1))


def _probit(scores: Tensor) -> Tensor:
    result = np.select([scores == 0, scores == 1], [-np.inf, np.inf], np.nan)
    inside = (scores > 0) & (scores < 1)
    result[inside] = list(map(NormalDist().inv_cdf, scores[inside].tolist()))
    return result


_TRANSFORMS: dict[Transform, Callable[[Tensor], Tensor]] = {
    "NONE": lambda scores: scores,
    "SOFTMAX": lambda scores: softmax(scores, axis=1),
    "LOGISTIC": logistic,
    "SOFTMAX_ZERO": _softmax_of_non_zeros,
    "PROBIT": _probit,
}


def transformed(scores: Tensor, transform: Transform) -> Tensor:
    return _TRANSFORMS[transform](scores)


def finished(scores: Tensor, transform: Transform) -> Tensor:
    """Return the output scores, which are float32 whatever the input's type."""
    return transformed(scores, transform).astype(np.float32)


def both_classes(second: Tensor, *, is_probability: bool) -> Tensor:
    """Add the first class's column to a binary classifier's, which scores only the second."""
    return np.hstack([1 - second if is_probability else -second, second])


def classified(scores: Tensor, labels: Tensor, transform: Transform) -> tuple[Tensor, Tensor]:
    """Return each row's top label, and its scores."""
    # Five votes of float32(0.1) exceed a half only in float64. Such a tie goes to the first class.
    return labels[scores.astype(np.float32).argmax(axis=1)], finished(scores, transform)
