"""Reading a model's inputs, and running it from end to end."""

from collections.abc import Mapping, Sequence

import numpy as np

from onnxstep.execution.machine import execute
from onnxstep.execution.precision import Policy, as_policy
from onnxstep.execution.scenario import MAX_ITERATIONS, Scenario
from onnxstep.inputs.media import Layout, Media, Normalisation
from onnxstep.inputs.resolve import InputSource, PathLike, resolve_inputs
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


def read_inputs(
    model: ModelSource,
    inputs: InputSource = None,
    *,
    text: str | Sequence[str] | None = None,
    tokenizer: PathLike | None = None,
    normalise: Normalisation = "unit",
    layout: Layout | None = None,
    bgr: bool = False,
    crop: bool = False,
    sample_rate: int | None = None,
    seed: int = 0,
    dims: Mapping[str, int] | None = None,
    fill: bool = False,
) -> dict[str, Value]:
    """Return the values that a model is fed, by name, as the command line would make them."""
    media = Media(
        texts=(text,) if isinstance(text, str) else tuple(() if text is None else text),
        tokenizer=tokenizer,
        normalise=normalise,
        layout=layout,
        bgr=bgr,
        crop=crop,
        sample_rate=sample_rate,
    )
    feed = resolve_inputs(load(model), inputs, dims=dims, seed=seed, fill=fill, media=media)
    return {name: _own_copy(value) for name, value in feed.values.items()}


def _own_copy(value: Value) -> Value:
    """A result may be a read-only view of a weight; the caller gets one to do anything with."""
    if isinstance(value, list):
        return [_own_copy(item) for item in value]
    if isinstance(value, dict):
        return {key: _own_copy(item) for key, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else value
