"""The activation functions that a recurrent operator names in its attributes."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from onnxstep.errors import KernelError, suggestion
from onnxstep.tensors.values import Tensor

Gate = Callable[[Tensor], Tensor]


def _sigmoid(x: Tensor) -> Tensor:
    y: Tensor = np.negative(x)
    np.exp(y, y)
    y += 1
    return np.reciprocal(y, y)


# Each function, and the defaults of the alpha and beta that it takes.
_GATES: dict[str, tuple[Callable[..., Tensor], dict[str, float]]] = {
    "Relu": (lambda x: np.maximum(x, 0), {}),
    "Tanh": (np.tanh, {}),
    "Sigmoid": (_sigmoid, {}),
    "Affine": (lambda x, alpha, beta: alpha * x + beta, {"alpha": 1, "beta": 0}),
    "LeakyRelu": (lambda x, alpha: np.where(x < 0, alpha * x, x), {"alpha": 0.01}),
    "ThresholdedRelu": (lambda x, alpha: np.where(x < alpha, 0, x), {"alpha": 1}),
    "ScaledTanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), {"alpha": 1, "beta": 1}),
    "HardSigmoid": (
        lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
        {"alpha": 0.2, "beta": 0.5},
    ),
    "Elu": (lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x), {"alpha": 1}),
    "Softsign": (lambda x: x / (1 + np.abs(x)), {}),
    "Softplus": (lambda x: np.logaddexp(x, 0), {}),
}
_BY_LOWER_CASE = {name.lower(): entry for name, entry in _GATES.items()}


def gates_named(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Gate]:
    """Return the functions. Only those that take an alpha or a beta use one up."""
    given = {"alpha": iter(alphas), "beta": iter(betas)}
    gates: list[Gate] = []
    for name in names:
        if name.lower() not in _BY_LOWER_CASE:
            raise KernelError(f"the activation '{name}' is unknown.{suggestion(name, _GATES)}")
        function, defaults = _BY_LOWER_CASE[name.lower()]
        values = {key: next(given[key], default) for key, default in defaults.items()}
        gates.append(partial(function, **values) if values else function)
    return gates


def clipped(gate: Gate, clip: float | None) -> Gate:
    return gate if clip is None else lambda x: gate(np.clip(x, -clip, clip))
