"""Reading a model's inputs, and running it from end to end."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from onnxstep.execution.machine import execute
from onnxstep.execution.precision import Policy, as_policy
from onnxstep.execution.scenario import MAX_ITERATIONS, Scenario
from onnxstep.inputs.media import Layout, Media, Normalisation
from onnxstep.inputs.resolve import InputSource, PathLike, resolve_inputs
from onnxstep.model.loader import ModelSource
from onnxstep.programs.building import program_of
from onnxstep.programs.opening import RunOptions, opened_and_fed
from onnxstep.programs.options import CallOptions, Calls
from onnxstep.tensors.values import Value, own_copy


def run(
    model: ModelSource,
    inputs: InputSource = None,
    *,
    seed: int = 0,
    precision: str | Policy | None = None,
    dims: Mapping[str, int] | None = None,
    fill: bool = False,
    max_iterations: int = MAX_ITERATIONS,
    **options: Unpack[RunOptions],
) -> dict[str, Value]:
    """Run a model and return its outputs by name, in the graph's order.

    With no inputs, all are generated from `seed`, with `dims` for symbolic sizes. `fill`
    generates those that are missing from a partial set. `options` are a text, and those of
    the command line for many calls, such as `generate`.
    """
    model, feed = opened_and_fed(model, inputs, options, dims, seed, fill)
    scenario = Scenario(feed.values, seed, (), as_policy(precision), max_iterations)
    return {name: own_copy(value) for name, value in execute(model, scenario).items()}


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
    **calls: Unpack[CallOptions],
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
    model = program_of(model, Calls.of(calls, tokenizer))
    feed = resolve_inputs(model, inputs, dims=dims, seed=seed, fill=fill, media=media)
    return {name: own_copy(value) for name, value in feed.values.items()}
