"""Linear models."""

from dataclasses import dataclass
from functools import cached_property

from onnxstep.errors import KernelError
from onnxstep.ops.ml.attributes import ML, Floats, Ints, Strings, matrix, one_of, times_rows
from onnxstep.ops.ml.scores import Transform, both_classes, classified, finished
from onnxstep.ops.registry import op
from onnxstep.tensors.values import Tensor


@dataclass(kw_only=True)
class _Linear:
    coefficients: Floats
    intercepts: Floats = ()
    post_transform: Transform

    @cached_property
    def weights(self) -> Tensor:
        return matrix(self.coefficients, 1, "coefficients")

    def scores(self, x: Tensor, count: int) -> Tensor:
        if count < 1 or self.weights.size % count:
            raise KernelError(f"its {self.weights.size} coefficients don't make {count} equal rows")
        if len(self.intercepts) not in (0, count):
            raise KernelError(f"it has {len(self.intercepts)} intercepts for {count} scores")
        scores = times_rows(x, self.weights.reshape(count, -1))
        scores += self.intercepts or 0
        return scores


@op("LinearRegressor", domain=ML)
@dataclass(kw_only=True)
class LinearRegressor(_Linear):
    targets: int

    def __call__(self, x: Tensor, /) -> Tensor:
        return finished(self.scores(x, self.targets), self.post_transform)


# `multi_class` records how the model was trained. `post_transform` says what to do about it.
@op("LinearClassifier", domain=ML, ignores=["multi_class"])
@dataclass(kw_only=True)
class LinearClassifier(_Linear):
    classlabels_ints: Ints = ()
    classlabels_strings: Strings = ()

    def __call__(self, x: Tensor, /) -> tuple[Tensor, Tensor]:
        labels = one_of(
            classlabels_ints=self.classlabels_ints, classlabels_strings=self.classlabels_strings
        )
        if len(labels) == 2 and x.shape[-1:] == (self.weights.size,):
            scores = both_classes(self.scores(x, 1), is_probability=self.post_transform == "PROBIT")
        else:
            scores = self.scores(x, len(labels))
        return classified(scores, labels, self.post_transform)
