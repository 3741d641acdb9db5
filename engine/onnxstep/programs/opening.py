"""From the keywords of the Python functions to a model, or a program, and its inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from onnxstep.errors import InputError
from onnxstep.inputs.feed import Feed
from onnxstep.inputs.media import Media
from onnxstep.inputs.resolve import InputSource, PathLike, resolve_inputs
from onnxstep.model.graph import Model
from onnxstep.model.loader import ModelSource
from onnxstep.programs.building import program_of
from onnxstep.programs.options import CallOptions, Calls


class RunOptions(CallOptions, total=False):
    text: str | Sequence[str] | None
    tokenizer: PathLike | None


def with_calls(source: ModelSource, options: RunOptions) -> tuple[Model, Media]:
    """Return what is to run, and how its text is to be read."""
    text, tokenizer = options.get("text"), options.get("tokenizer")
    calls: Any = {name: x for name, x in options.items() if name not in ("text", "tokenizer")}
    texts = (text,) if isinstance(text, str) else tuple(() if text is None else text)
    return program_of(source, Calls.of(calls, tokenizer)), Media(texts=texts, tokenizer=tokenizer)


def opened_and_fed(
    source: ModelSource,
    inputs: InputSource,
    options: RunOptions,
    dims: Mapping[str, int] | None,
    seed: int,
    fill: bool,
) -> tuple[Model, Feed]:
    model, media = with_calls(source, options)
    if media.texts and isinstance(inputs, Feed):
        raise InputError("These inputs are complete, so the text would go unused.")
    return model, resolve_inputs(model, inputs, dims=dims, seed=seed, fill=fill, media=media)
