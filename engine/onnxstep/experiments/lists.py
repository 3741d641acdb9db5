"""Outputs whose rows come in an order, or a number, that depends on the data.

Which they are is found by experiment: a node that selects is given another order and one more row,
and the outputs that only follow suit are lists. Those that follow the same node are matched
together, so that a box keeps its score and its label.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from onnxstep.execution.failures import NodeError
from onnxstep.experiments.matching import cheapest_pairs
from onnxstep.experiments.regions import downstream, in_order, upstream
from onnxstep.experiments.sides import Side
from onnxstep.model.graph import Node
from onnxstep.tensors import dtypes
from onnxstep.tensors.metrics import gap
from onnxstep.tensors.values import Tensor, Value

# Each with the axis of its results, unless an attribute gives another.
SELECTORS = {"NonMaxSuppression": 0, "TopK": -1, "NonZero": 1, "Compress": 0, "Unique": 0}
SELECTORS_TRIED = 4  # from the end; each costs the rest of a run
UNMOVED_DB = 110  # a sum over the rows may round otherwise
MOST_PAIRS = 1 << 24  # of rows, beyond which they are compared by position

Outputs = Mapping[str, Value]


class Listed(NamedTuple):
    selector: Node
    axis: int  # of the rows. Those before it are a batch
    outputs: tuple[str, ...]

    @property
    def is_ranked(self) -> bool:
        """Whether its order, and not only its length, depends on the data."""
        return self.selector.op in ("NonMaxSuppression", "TopK")


class Lists:
    def __init__(self, side: Side) -> None:
        self._side = side

    @cached_property
    def groups(self) -> list[Listed]:
        graph, found = self._side.graph, list[Listed]()
        selectors = {node for node in graph.steps if node.op in SELECTORS and not node.domain}
        selectors = selectors and selectors & upstream(graph, graph.outputs)
        for selector in reversed(in_order(graph, selectors)[-SELECTORS_TRIED:]):
            taken = {name for each in found for name in each.outputs}
            with suppress(NodeError):
                found += self._following(selector, [n for n in graph.outputs if n not in taken])
        return found

    def matched(self, ours: Outputs, theirs: Outputs) -> tuple[Outputs, Outputs]:
        """Put their rows in our order. A row that one side lacks is set against a blank one."""
        ours, theirs = dict(ours), dict(theirs)
        for group in self.groups:
            names = [name for name in group.outputs if name in ours and name in theirs]
            a, b = ([side[name] for name in names] for side in (ours, theirs))
            if names and _are_matchable(a, b, group.axis):
                for side, values in zip((ours, theirs), _matched(a, b, group.axis), strict=True):
                    side.update(zip(names, values, strict=True))
        return ours, theirs

    def _following(self, selector: Node, outputs: list[str]) -> Iterator[Listed]:
        side = self._side
        axis = selector.attributes.get("axis", SELECTORS[selector.op])
        results = filter(None, selector.outputs[: 2 if selector.op == "TopK" else 1])
        moved = {name: _moved(side.value(name), axis, selector.op != "TopK") for name in results}
        nodes = in_order(side.graph, downstream(side.graph, moved))
        moved |= side.run_nodes(nodes, lambda name: moved.get(name, side.value(name)), outputs)
        axes = {n: _axis_of_rows(side.value(n), moved[n]) for n in outputs if n in moved}
        for place in sorted({each for each in axes.values() if each is not None}):
            names = tuple(name for name, each in axes.items() if each == place)
            # The first two rows may have the same label, or nearly the same score.
            rows = side.value(names[0]).shape[: place + 1]
            unmoved = (
                n
                for n, each in axes.items()
                if each is None and _is_unmoved(side.value(n), moved[n])
            )
            names += tuple(n for n in unmoved if side.value(n).shape[: place + 1] == rows)
            if selector.op != "TopK" or self._gathers_data(selector, names):
                yield Listed(selector, place, names)

    def _gathers_data(self, selector: Node, outputs: tuple[str, ...]) -> bool:
        """The best few classes, with only their scores or names, are a ranking: order counts."""
        graph = self._side.graph
        between = downstream(graph, selector.outputs[1:]) & upstream(graph, outputs)
        data = (node.inputs[0] for node in between if node.op.startswith("Gather"))
        return any(
            name not in graph.weights and dtypes.is_float(self._side.value(name).dtype)
            for name in data
        )


def _moved(x: Tensor, axis: int, may_grow: bool) -> Tensor:
    """Exchange the first two rows, and add one that is sure to be valid."""
    rows = np.moveaxis(x, axis, 0)
    extra = rows[-1:] if len(rows) else np.zeros((1, *rows.shape[1:]), x.dtype)
    result = np.concatenate([rows[1:2], rows[:1], rows[2:], extra[: int(may_grow)]])
    result.setflags(write=False)
    return np.moveaxis(result, 0, axis)


def _axis_of_rows(before: Value, after: Value) -> int | None:
    if not all(isinstance(x, np.ndarray) and not x.dtype.hasobject for x in (before, after)):
        return None
    if before.shape != after.shape:
        grown = [i for i, (a, b) in enumerate(zip_longest(before.shape, after.shape)) if a != b]
        return grown[0] if len(grown) == 1 and before.ndim == after.ndim else None
    if _is_unmoved(before, after):
        return None
    turns = (x for x in range(before.ndim) if _is_unmoved(before, _moved(after, x, False)))
    return next(turns, None)


def _is_unmoved(before: Value, after: Value) -> bool:
    is_numeric = isinstance(before, np.ndarray) and not before.dtype.hasobject
    return is_numeric and gap(before, after).db > UNMOVED_DB


def _are_matchable(ours: list[Value], theirs: list[Value], axis: int) -> bool:
    values = [*ours, *theirs]
    if not all(isinstance(x, np.ndarray) and x.ndim > axis and x.dtype != object for x in values):
        return False
    starts = [{x.shape[: axis + 1] for x in side} for side in (ours, theirs)]
    rest = [[(x.shape[:axis], x.shape[axis + 1 :]) for x in side] for side in (ours, theirs)]
    is_small = ours[0].shape[axis] * theirs[0].shape[axis] <= MOST_PAIRS
    return is_small and rest[0] == rest[1] and len(starts[0]) == len(starts[1]) == 1


def _matched(ours: list[Tensor], theirs: list[Tensor], axis: int) -> list[list[Tensor]]:
    length = max(ours[0].shape[axis], theirs[0].shape[axis])
    a, b = ([_lengthened(x, axis, length) for x in side] for side in (ours, theirs))
    for batch in np.ndindex(ours[0].shape[:axis]):
        costs = sum(_costs(x[batch], y[batch]) for x, y in zip(ours, theirs, strict=True))
        rows, columns = cheapest_pairs(np.asarray(costs))
        order = np.empty(length, np.int64)
        order[rows] = columns
        order[np.setdiff1d(range(length), rows)] = np.setdiff1d(range(length), columns)
        for each in b:
            each[batch] = each[batch][order]
    return [a, b]


def _lengthened(x: Tensor, axis: int, length: int) -> Tensor:
    """A blank row is zeros, or a label that no row has."""
    shape = (*x.shape[:axis], length - x.shape[axis], *x.shape[axis + 1 :])
    blank = np.zeros(shape, x.dtype) if dtypes.is_float(x.dtype) else ~np.zeros(shape, x.dtype)
    return np.concatenate([x, blank], axis)


def _costs(ours: Tensor, theirs: Tensor) -> Tensor:
    """Return the squared distance of each pair of rows, with each column on its own scale."""
    width = int(np.prod(ours.shape[1:]))
    a, b = (x.reshape(len(x), width)[:, :64].astype(np.float64) for x in (ours, theirs))
    a, b = np.nan_to_num(a, posinf=0, neginf=0), np.nan_to_num(b, posinf=0, neginf=0)
    costs = np.zeros((len(a), len(b)))
    for x, y in zip(a.T, b.T, strict=True):
        gaps = x[:, None] - y
        is_float = dtypes.is_float(ours.dtype)
        costs += (
            np.square(gaps / (np.abs(x).max(initial=0) or 1)) if is_float else 0.01 * (gaps != 0)
        )
    return costs
