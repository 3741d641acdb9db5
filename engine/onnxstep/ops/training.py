"""The optimisers of ai.onnx.preview.training. Each updates any number of tensors."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import single
from onnxstep.ops.invoke import Outputs
from onnxstep.ops.registry import op
from onnxstep.tensors.values import Tensor

TRAINING = "ai.onnx.preview.training"


def _update_each(update: Callable[..., Outputs], inputs: Sequence[Tensor], kinds: int) -> Outputs:
    """Inputs and outputs are grouped by kind: every tensor, then every gradient, and so on."""
    count, rest = divmod(len(inputs), kinds)
    if rest or not count:
        raise KernelError(f"it needs {kinds} inputs for each tensor, but has {len(inputs)} in all")
    results = [update(*inputs[each::count]) for each in range(count)]
    return tuple(value for kind in zip(*results, strict=True) for value in kind)


@op("Adagrad", domain=TRAINING)
def adagrad(
    rate: Tensor,
    updates: Tensor,
    /,
    *inputs: Tensor,
    decay_factor: float,
    epsilon: float,
    norm_coefficient: float,
) -> Outputs:
    step = single(rate, "learning rate") / (1 + single(updates, "update count") * decay_factor)

    def update(x: Tensor, gradient: Tensor, squares: Tensor) -> Outputs:
        gradient = gradient + norm_coefficient * x
        squares = squares + gradient * gradient
        return x - step * gradient / (np.sqrt(squares) + epsilon), squares

    return _update_each(update, inputs, 3)


@op("Adam", domain=TRAINING)
def adam(
    rate: Tensor,
    updates: Tensor,
    /,
    *inputs: Tensor,
    alpha: float,
    beta: float,
    epsilon: float,
    norm_coefficient: float,
    norm_coefficient_post: float,
) -> Outputs:
    step, done = single(rate, "learning rate"), single(updates, "update count")
    if done > 0:
        step *= float(np.sqrt(1 - beta**done) / (1 - alpha**done))

    def update(x: Tensor, gradient: Tensor, mean: Tensor, squares: Tensor) -> Outputs:
        gradient = gradient + norm_coefficient * x
        mean = alpha * mean + (1 - alpha) * gradient
        squares = beta * squares + (1 - beta) * gradient * gradient
        moved = x - step * mean / (np.sqrt(squares) + epsilon)
        return (1 - norm_coefficient_post) * moved, mean, squares

    return _update_each(update, inputs, 4)


@op("Momentum", domain=TRAINING)
def momentum(
    rate: Tensor,
    updates: Tensor,
    /,
    *inputs: Tensor,
    alpha: float,
    beta: float,
    mode: Literal["standard", "nesterov"],
    norm_coefficient: float,
) -> Outputs:
    step = single(rate, "learning rate")
    share = beta if single(updates, "update count") > 0 else 1

    def update(x: Tensor, gradient: Tensor, velocity: Tensor) -> Outputs:
        gradient = gradient + norm_coefficient * x
        velocity = alpha * velocity + share * gradient
        direction = gradient + alpha * velocity if mode == "nesterov" else velocity
        return x - step * direction, velocity

    return _update_each(update, inputs, 3)
