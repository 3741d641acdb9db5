"""Support vector machines. ONNX leaves their layout open; exporters use libsvm's."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.ml.attributes import (
    ML,
    Floats,
    Ints,
    Strings,
    as_rows,
    check_lengths,
    matrix,
    one_of,
    times_rows,
)
from onnxstep.ops.ml.scores import Transform, both_classes, classified, finished, logistic
from onnxstep.ops.registry import op
from onnxstep.tensors import memory, threads
from onnxstep.tensors.values import Tensor

# libsvm's settings for probabilities. Its search stops early, so only they give its numbers.
LEAST_PROBABILITY = 1e-7
COUPLING_TOLERANCE = 0.005
COUPLING_SWEEPS = 100


@dataclass(kw_only=True)
class _Machine:
    coefficients: Floats
    rho: Floats
    support_vectors: Floats = ()
    kernel_type: Literal["LINEAR", "POLY", "RBF", "SIGMOID"]
    kernel_params: Floats = (0.0, 0.0, 0.0)
    post_transform: Transform

    def similarities(self, x: Tensor, vectors: Tensor) -> Tensor:
        """Return the kernel function of each sample and each support vector."""
        if len(self.kernel_params) != 3:
            raise KernelError("'kernel_params' must hold gamma, coef0 and degree")
        gamma, coef0, degree = self.kernel_params
        x = as_rows(x).astype(np.float64)
        memory.check_fits((len(x), len(vectors)), np.float64)
        result = times_rows(x, vectors)
        if self.kernel_type == "POLY":
            result = (gamma * result + coef0) ** degree
        elif self.kernel_type == "SIGMOID":
            result = np.tanh(gamma * result + coef0)
        elif self.kernel_type == "RBF":
            squares = np.square(x).sum(1, keepdims=True) + np.square(vectors).sum(1)
            result = np.exp(-gamma * np.maximum(squares - 2 * result, 0))
        return result

    @property
    def intercept(self) -> float:
        if not self.rho:
            raise KernelError("the attribute 'rho' is empty")
        return self.rho[0]


@op("SVMRegressor", domain=ML)
@dataclass(kw_only=True)
class SVMRegressor(_Machine):
    n_supports: int
    one_class: int

    @cached_property
    def vectors(self) -> Tensor:
        return matrix(self.support_vectors, self.n_supports, "support_vectors")

    @cached_property
    def weights(self) -> Tensor:
        if self.n_supports:
            check_lengths(support_vectors=self.vectors, coefficients=self.coefficients)
        return matrix(self.coefficients, 1, "coefficients")

    def __call__(self, x: Tensor, /) -> Tensor:
        features = self.similarities(x, self.vectors) if self.n_supports else x
        scores = times_rows(features, self.weights) + self.intercept
        if self.one_class:
            scores = np.where(scores > 0, 1.0, -1.0)
        return finished(scores, self.post_transform)


@op("SVMClassifier", domain=ML)
@dataclass(kw_only=True)
class SVMClassifier(_Machine):
    vectors_per_class: Ints = ()
    prob_a: Floats = ()
    prob_b: Floats = ()
    classlabels_ints: Ints = ()
    classlabels_strings: Strings = ()

    @cached_property
    def labels(self) -> Tensor:
        return one_of(
            classlabels_ints=self.classlabels_ints, classlabels_strings=self.classlabels_strings
        )

    @cached_property
    def vectors(self) -> Tensor:
        check_lengths(classlabels=self.labels, vectors_per_class=self.vectors_per_class)
        return matrix(self.support_vectors, sum(self.vectors_per_class), "support_vectors")

    @cached_property
    def weights(self) -> Tensor:
        """A row for each class, or with support vectors, for each rival of a vector's class."""
        count = len(self.labels) - any(self.vectors_per_class)
        return matrix(self.coefficients, count, "coefficients")

    def __call__(self, x: Tensor, /) -> tuple[Tensor, Tensor]:
        if not any(self.vectors_per_class):
            scores = times_rows(x, self.weights) + self.intercept
            return classified(scores, self.labels, self.post_transform)
        count = len(self.labels)
        scores = self._duels(self.similarities(x, self.vectors))
        winners = np.where(scores > 0, *np.triu_indices(count, 1))
        votes = np.stack([(winners == each).sum(axis=1) for each in range(count)], axis=1)
        if self.prob_a or self.prob_b:
            check_lengths(rho=self.rho, prob_a=self.prob_a, prob_b=self.prob_b)
            scores = _coupled(logistic(-(scores * self.prob_a + self.prob_b)), count)
        elif count == 2:
            scores = both_classes(scores, is_probability=self.post_transform == "PROBIT")
        return self.labels[votes.argmax(axis=1)], finished(scores, self.post_transform)

    def _duels(self, similarities: Tensor) -> Tensor:
        """Return a score for each pair of classes, positive where the first of them wins."""
        weights, pairs = self.weights, list(combinations(range(len(self.labels)), 2))
        if weights.shape[1] != len(self.vectors) or len(self.rho) != len(pairs):
            raise KernelError(
                f"it needs {len(weights) * len(self.vectors)} coefficients and {len(pairs)} "
                f"values of rho, but has {weights.size} and {len(self.rho)}"
            )
        spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *self.vectors_per_class]))]
        shares = [threads.dot(similarities[:, span], weights[:, span].T) for span in spans]
        columns = [shares[i][:, j - 1] + shares[j][:, i] for i, j in pairs]
        scores: Tensor = np.stack(columns, axis=1) + self.rho
        return scores


def _coupled(duels: Tensor, count: int) -> Tensor:
    """Return the class probabilities p that best fit those of each pair, by minimising pᵀQp.

    This is the second method of Wu, Lin and Weng (2004).
    """
    first, second = np.triu_indices(count, 1)
    beats = memory.full((len(duels), count, count), 0, np.float64)
    beats[:, first, second] = duels.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    beats[:, second, first] = 1 - beats[:, first, second]
    q = -beats * beats.mT
    q[:, range(count), range(count)] = np.square(beats).sum(axis=1)
    p = np.full((len(duels), count), 1 / count)
    for _ in range(COUPLING_SWEEPS):
        slopes = np.einsum("nij,nj->ni", q, p)
        spread = np.abs(slopes - (p * slopes).sum(axis=1, keepdims=True)).max(axis=1)
        unsettled = ~(spread < COUPLING_TOLERANCE / count)
        if not unsettled.any():
            break
        p[unsettled] = _sweep(q[unsettled], p[unsettled], slopes[unsettled])
    return p


def _sweep(q: Tensor, p: Tensor, slopes: Tensor) -> Tensor:
    """Improve each class's probability in turn, keeping their sum at one and `slopes` at Qp."""
    for each in range(p.shape[1]):
        step = ((p * slopes).sum(axis=1) - slopes[:, each]) / q[:, each, each]
        p[:, each] += step
        total = 1 + step[:, None]
        p, slopes = p / total, (slopes + step[:, None] * q[:, each]) / total
    return p
