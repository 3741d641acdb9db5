"""Running a model from end to end."""

from collections.abc import Mapping

import numpy as np

from onnxstep.execution.machine import execute
from onnxstep.execution.precision import Policy, as_policy
from onnxstep.execution.scenario import MAX_ITERATIONS, Scenario
from onnxstep.inputs.resolve import InputSource, resolve_inputs
from onnxstep.model.loader import ModelSource, load
from onnxstep.tensors.values import Value


def run(
    model: ModelSource,
    inputs: InputSource = None,
    *,
    seed: int = 0,
    precision: str | Policy | None = None,
    dims: Mapping[str, int] | None = None,
    fill: bool = False,
    max_iterations: int = MAX_ITERATIONS,
) -> dict[str, Value]:
    """Run a model and return its outputs by name, in the graph's order.

    With no inputs, all are generated from `seed`, with `dims` for symbolic sizes. `fill`
    generates those that are missing from a partial set.
    """
    model = load(model)
    feed = resolve_inputs(model, inputs, dims=dims, seed=seed, fill=fill)
    scenario = Scenario(feed.values, seed, (), as_policy(precision), max_iterations)
    return {name: _own_copy(value) for name, value in execute(model, scenario).items()}


def _own_copy(value: Value) -> Value:
    """A result may be a read-only view of a weight; the caller gets one to do anything with."""
    if isinstance(value, list):
        return [_own_copy(item) for item in value]
    if isinstance(value, dict):
        return {key: _own_copy(item) for key, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else value
