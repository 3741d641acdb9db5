"""From whatever the user gives to a complete feed."""

import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from onnxstep.errors import InputError, suggestion
from onnxstep.inputs.feed import Feed, frozen_copy
from onnxstep.inputs.fitting import fit_value
from onnxstep.inputs.media import Media
from onnxstep.inputs.shapes import fixed_size
from onnxstep.model.graph import Model
from onnxstep.tensors.values import Value, describe

PathLike: TypeAlias = str | os.PathLike[str]
InputSource: TypeAlias = Feed | Mapping[str, Value] | PathLike | Sequence[PathLike] | None


def resolve_inputs(
    model: Model,
    given: InputSource = None,
    *,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    fill: bool = False,
    media: Media | None = None,
) -> Feed:
    """Return a value for each input of a model. With nothing given, all are generated."""
    graph = model.graph
    if isinstance(given, Feed):
        return given
    notes: list[str] = []
    values = {}
    for name, value in _read(given).items():
        if name not in graph.inputs:
            raise InputError(f"The model has no input '{name}'.{suggestion(name, graph.inputs)}")
        values[name] = fit_value(value, graph.type_of(name), f"Input '{name}'", notes)
    missing = [name for name in graph.required_inputs if name not in values]
    if missing and values and not fill:
        raise InputError(f"No value was given for {', '.join(missing)}.")
    rng = np.random.default_rng(seed)
    for name in missing:
        declared = graph.type_of(name)
        shape = [
            fixed_size(size) or (dims or {}).get(str(size), 16 if axis else 1)
            for axis, size in enumerate(declared.shape or ())
        ]
        dtype = declared.dtype or np.dtype(np.float32)
        drawn = rng.standard_normal(shape) if dtype.kind == "f" else np.ones(shape)
        values[name] = np.asarray(drawn).astype(dtype)
        notes.append(f"Generated '{name}': {describe(values[name])}.")
    return Feed(frozen_copy(values), tuple(notes), frozenset(missing))


def _read(given: Mapping[str, Value] | PathLike | Sequence[PathLike] | None) -> Mapping[str, Value]:
    if given is None or isinstance(given, Mapping):
        return given or {}
    paths = [given] if isinstance(given, str | os.PathLike) else given
    return {name: value for path in paths for name, value in np.load(path).items()}
