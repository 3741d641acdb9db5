"""`--against unbatched` and `--against unpadded`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onnxstep.comparison.variations.layouts import Part, Whole
from onnxstep.comparison.variations.quantisation import is_dynamically_quantised
from onnxstep.comparison.variations.source import MOST_PARTS, Variation
from onnxstep.errors import InputError
from onnxstep.experiments.sides import Side
from onnxstep.inputs.padding import Padding, find_padding
from onnxstep.inputs.varying import find_batch, has_other_rows, some_padding, with_second_row
from onnxstep.model.graph import Model
from onnxstep.tensors.values import Value

UNBATCHED, UNPADDED = "unbatched", "unpadded"

_Split = tuple[Whole, list[Mapping[str, Value]]]
_DYNAMIC = (
    "The model is quantised dynamically. Such a node takes its scale from {}, so it differs by "
    "design. Static quantisation doesn't."
)


class Varied(NamedTuple):
    inputs: Mapping[str, Value]
    note: str = ""  # what was changed, if anything was


class Unbatched(Variation):
    label = "its rows alone"

    def split(self, ours: Side) -> _Split:
        batch = find_batch(ours.original, ours.original_scenario.inputs)
        if not has_other_rows(batch):
            raise InputError("To compare with each row alone, give two rows that differ.")
        rows, token = range(min(batch.size, MOST_PARTS)), np.arange(1)
        self.notes = [*self.notes, *_notes(ours.original, batch.size, "the whole batch")]
        parts = [Part(np.array([row]), token) for row in rows]
        return Whole(batch.size, 1, parts), [batch.taking([row]) for row in rows]


class Unpadded(Variation):
    label = "its rows without padding"
    padding: Padding | None = None  # to read the mask otherwise than its name suggests

    def split(self, ours: Side) -> _Split:
        model = ours.original
        padding = self.padding or find_padding(model, ours.original_scenario.inputs)
        real, batch = padding.real, padding.batch
        if not real.any(1).all():
            raise InputError(f"A row of '{padding.name}' is all padding. Give each a real token.")
        if batch is None or batch.size != len(real):  # the rows can only be cut together
            parts = [Part(np.arange(len(real)), np.flatnonzero(real.any(0)))]
            feeds = [padding.tokens.taking(parts[0].tokens)]
        else:
            rows = enumerate(real[:MOST_PARTS])
            parts = [Part(np.array([row]), np.flatnonzero(places)) for row, places in rows]
            alone = (replace(padding.tokens, inputs=batch.taking(x.rows)) for x in parts)
            feeds = [size.taking(part.tokens) for size, part in zip(alone, parts, strict=True)]
        if all(len(part.tokens) == real.shape[1] for part in parts):
            raise InputError(f"'{padding.name}' marks no padding that could be left out.")
        self.notes = [*self.notes, *_notes(model, len(real), "the padding too")]
        return Whole(len(real), real.shape[1], parts), list(feeds)


VARIATIONS: dict[str, type[Variation]] = {UNBATCHED: Unbatched, UNPADDED: Unpadded}


def is_variation(other: object) -> bool:
    return isinstance(other, str) and other in VARIATIONS


def varied(model: Model, against: str, inputs: Mapping[str, Value], seed: int) -> Varied:
    """Return inputs with a second row, or with padding, if these lack what is to be taken away."""
    if against == UNBATCHED:
        if has_other_rows(batch := find_batch(model, inputs)):
            return Varied(inputs)
        note = "The inputs have no two rows that differ, so a second row was generated."
        return Varied(with_second_row(model, batch, seed), note)
    if not (padding := find_padding(model, inputs)).real.all():
        return Varied(inputs)
    real = some_padding(padding.real.shape)
    note = (
        f"'{padding.name}' marks no padding, so the last {np.count_nonzero(~real[0]):,} of the "
        f"{real.shape[1]:,} places were made padding."
    )
    return Varied(padding.inputs_with(real, model), note)


def _notes(model: Model, rows: int, scope: str) -> list[str]:
    notes = [f"Only the first {MOST_PARTS} of the {rows:,} rows count."] * (rows > MOST_PARTS)
    return notes + [_DYNAMIC.format(scope)] * is_dynamically_quantised(model)
