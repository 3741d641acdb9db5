"""Several smaller runs of our model, whose tensors are laid into the shapes of our own."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from onnxstep.comparison.source import Context, Source
from onnxstep.comparison.tolerance import Grade, Tolerance
from onnxstep.comparison.variations.layouts import Layout, Whole, layouts
from onnxstep.comparison.variations.quantisation import unscaled_tensors
from onnxstep.errors import Error
from onnxstep.execution.failures import NodeError
from onnxstep.experiments.cutting import static_tensors
from onnxstep.experiments.sides import Side
from onnxstep.tensors import dtypes, metrics
from onnxstep.tensors.values import Shape, Tensor, Value, describe

MOST_PARTS = 64  # each is a run


class Variation(Source):
    """Places that no part has, such as the padding, keep our values and don't count.

    Sizes and indices differ between the sides by right, and so may a tensor whose difference is
    undone later. So those are offered only where they agree, and the outputs have the last word.
    """

    is_our_executor = True

    def __init__(self, notes: Sequence[str] = ()) -> None:
        self.notes = list(notes)

    def split(self, ours: Side) -> tuple[Whole, list[Mapping[str, Value]]]:
        """Return the parts and the inputs of each, or raise Error to say why there are none."""
        raise NotImplementedError

    def open(self, context: Context) -> None:
        ours = context.ours
        self._ours, self._progress = ours, context.progress
        scenario = ours.original_scenario
        if any(edit.prefix or edit.name not in ours.graph.weights for edit in scenario.edits):
            raise Error(f"The edits don't fit {self.label}, whose shapes differ. Undo them first.")
        self._whole, feeds = self.split(ours)
        share = context.budget // len(feeds)
        self._parts = [
            Side(context.model, replace(scenario, inputs=x), share, self._progress, context.opened)
            for x in feeds
        ]
        self._run_parts()
        self._layouts: dict[str, Layout | None] = {}
        self._apart: set[str] = set()  # the tensors that are beyond tolerance
        self.missing_outputs = {
            name: f"it is {describe(ours.value(name))} here and "
            f"{describe(self._parts[0].value(name))} there, with no place for each row"
            for name in ours.graph.outputs
            if not self._pair(name)
        }

    @property
    def outputs_agree(self) -> bool:
        """Whether those that can be compared are within the default tolerance."""
        return self._apart.isdisjoint(self._ours.graph.outputs)

    def names(self) -> Collection[str]:
        return self._offered

    def tensor(self, name: str) -> Value:
        return self._laid(name, self._layouts[name])

    def real_places(self) -> dict[str, tuple[Shape, Tensor]] | None:
        whole, found = self._whole, {}
        if len(whole.parts) == whole.rows and all(
            len(x.tokens) == whole.tokens for x in whole.parts
        ):
            return None
        for name in self._offered:
            if (layout := self._layouts[name]) and (real := self._real(layout)) is not None:
                found[name] = layout.shape, real
        return found

    @cached_property
    def _offered(self) -> dict[str, None]:
        graph, static = self._ours.graph, static_tensors(self._ours.graph)
        unscaled, offered = unscaled_tensors(self._ours.model), dict[str, None]()
        for done, name in enumerate(graph.producers):
            self._progress("Laying the sides together", done, len(graph.producers))
            if name in graph.outputs or name in unscaled or not self._pair(name):
                continue
            is_float = dtypes.is_float(getattr(self._ours.value(name), "dtype", dtypes.STRING))
            may_differ = is_float and name not in static and not self.outputs_agree
            if may_differ or name not in self._apart:
                offered[name] = None
        return offered | {name: None for name in graph.outputs if name not in self.missing_outputs}

    def _run_parts(self) -> None:
        for done, part in enumerate(self._parts):
            try:
                while part.run.extend():
                    self._progress(f"Running {self.label}", done, len(self._parts))
            except NodeError as error:
                self._ours.outputs()  # our own failure comes first
                raise Error(f"The model fails on {self.label}. {error}") from error

    def _pair(self, name: str) -> bool:
        """Find where the parts lie in a tensor, and say whether they have a place there."""
        if not all(part.graph.defines(name) for part in self._parts):
            return False
        ours, parts = self._ours.value(name), [part.value(name) for part in self._parts]
        ways: Sequence[Layout | None] = []
        if all(isinstance(each, np.ndarray) for each in (ours, *parts)):
            ways = layouts(self._whole, ours.shape, [each.shape for each in parts])
        elif len(parts) == 1 or self._is_list_of_rows(ours, parts):
            ways = [None]
        tried = []
        for way in ways:
            if way is None or way.has_rows or len(parts) == 1:
                theirs, real = self._laid(name, way), way and self._real(way)
                gap = metrics.gap(ours, theirs, real)
                is_same = Tolerance().allows(ours, theirs, real, Grade(), gap)
                tried.append((gap.noise, way))
            else:  # what every row has whole is a constant, or else a figure of the whole batch
                pairs = ((np.asarray(ours[way.place_of(i)]), x) for i, x in enumerate(parts))
                is_same = all(Tolerance().allows(a, b, None, Grade()) for a, b in pairs)
            if is_same:
                self._layouts[name] = way
                return True
        if tried:
            self._layouts[name] = min(tried, key=lambda each: each[0])[1]
            self._apart.add(name)
        return bool(tried)

    def _is_list_of_rows(self, ours: Value, parts: list[Value]) -> bool:
        """As ZipMap returns, with a map for each row."""
        are_lists = all(isinstance(each, list) for each in (ours, *parts))
        return are_lists and len(ours) == self._whole.rows and all(len(x) == 1 for x in parts)

    def _laid(self, name: str, layout: Layout | None) -> Value:
        ours, parts = self._ours.value(name), [part.value(name) for part in self._parts]
        if layout is None:
            if len(parts) == 1:
                return parts[0]
            return [*(each[0] for each in parts), *ours[len(parts) :]]
        # They give the padding no attention. Our shares there would incriminate the next node.
        writer = self._ours.graph.producers.get(name)
        is_shares = writer and writer.op == "Softmax" and name in self._apart
        theirs = np.zeros_like(ours) if is_shares else ours.copy()
        for place, value in enumerate(parts):
            theirs[layout.place_of(place)] = value
        if layout.has_rows and name in self._ours.graph.outputs:
            _number_rows(ours, theirs, layout.owners(len(parts)))
        return theirs

    def _real(self, layout: Layout) -> Tensor | None:
        real: Tensor = layout.owners(len(self._parts)) >= 0
        return None if real.all() else real


def _number_rows(ours: Tensor, theirs: Tensor, owners: Tensor) -> None:
    """A list of detections says in one column which row each is from. Alone, that is always 0."""
    if ours.ndim == 2 and not ours.dtype.hasobject and 1 in owners.shape and owners.max() > 0:
        along = owners.shape.index(1) ^ 1
        numbers = ((ours == owners) & (theirs == 0)).all(along, keepdims=True)
        np.copyto(theirs, ours, where=numbers)
