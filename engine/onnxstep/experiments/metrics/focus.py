"""The parts of the outputs that count, such as `logits[:, -1]`."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from onnxstep.errors import Error, suggestion
from onnxstep.experiments.metrics.base import Pair
from onnxstep.tensors.slices import Index, SliceError, as_index, parse_slice, select
from onnxstep.tensors.values import Value, describe
from onnxstep.wording import listed


class Focus(NamedTuple):
    text: str
    output: str
    part: Index


def parse_focus(text: str, outputs: Collection[str]) -> Focus:
    """An output's name may hold brackets of its own. With one output, the name can be left out."""
    name, bracket, rest = (text, "", "") if text in outputs else text.strip().rpartition("[")
    name, index = (name.strip(), bracket + rest) if bracket else (name or rest, "")
    if not name and len(outputs) == 1:
        [name] = outputs
    if name not in outputs:
        hint = suggestion(name, outputs) or f" The outputs are {listed(outputs, most=8)}."
        raise Error(f"The focus '{text}' names no output.{hint}")
    try:
        return Focus(text, name, parse_slice(index))
    except SliceError as error:
        raise Error(f"The focus '{text}' can't be read. {error}") from None


def focused(pair: Pair, foci: Sequence[Focus]) -> Pair:
    """Return only those parts, each under its output's name unless that has several."""
    ours, theirs, real = {}, {}, {}
    for each in foci:
        name, mask = each.output, pair.real[each.output]
        key = each.text if sum(other.output == name for other in foci) > 1 else name
        ours[key] = _part_of(pair.ours[name], each)
        real[key] = None if mask is None else _part_of(mask, each)
        if mask is not None and not real[key].any():  # type: ignore[union-attr]
            raise Error(f"The focus '{each.text}' holds only padding, which is left out.")
        try:
            theirs[key] = _part_of(pair.theirs[name], each)
        except Error:
            theirs[key] = None
    return Pair(ours, theirs, real)


def _part_of(value: Value, focus: Focus) -> Value:
    if not focus.part:
        return value
    if not isinstance(value, np.ndarray):
        raise Error(f"The focus '{focus.text}' can't slice {describe(value)}.")
    try:
        part = value[as_index(select(focus.part, value.shape))]
    except SliceError as error:
        raise Error(f"The focus '{focus.text}' doesn't fit its output. {error}") from None
    if value.size and not part.size:
        raise Error(f"The focus '{focus.text}' takes nothing of {describe(value)}.")
    return part
