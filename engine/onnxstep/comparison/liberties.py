"""Where more than one result is right: draws, exact ties, open orders and undefined values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState

from onnxstep.comparison.operators import drop_ratio
from onnxstep.model.graph import Model, Node
from onnxstep.model.schemas import attribute_defaults
from onnxstep.ops.binder import bind, takes_rng
from onnxstep.ops.invoke import Invoke
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Tensor, Value

CHANCE = 1e-9  # below this, values are not taken for a draw

Results = Sequence[Value]  # one for each of a node's outputs
Seen = Mapping[int, Tensor]  # those of them that the other side gives, in our shapes


@dataclass
class Liberty:
    """The freedom that one execution of a node has."""

    model: Model
    node: Node
    inputs: Sequence[Value]
    ours: Results
    is_draw = False
    what = ""  # which completes "The sides differ only in"

    def nearest(self, theirs: Seen) -> Results | None:
        """Return the results that make the other side's choice, if that is a right one."""
        raise NotImplementedError

    def other(self, turn: int) -> Results:
        """Return other right results, which depend only on `turn`."""
        raise NotImplementedError

    def _attribute(self, name: str, default: Value = None) -> Value:
        return {**attribute_defaults(self.node), **self.node.attributes}.get(name, default)


def liberty_of(model: Model, node: Node, inputs: Sequence[Value], ours: Results) -> Liberty | None:
    parts = model, node, inputs, ours
    if node.op == "Dropout" and not node.domain:
        return _Dropout(*parts) if drop_ratio(node, inputs) else None
    if takes_rng(node):
        return _Draw(*parts)
    if node.domain or not inputs or not isinstance(inputs[0], np.ndarray) or not inputs[0].size:
        return None
    if node.op in ("TopK", "ArgMax", "ArgMin"):
        return picks if (picks := _Picks(*parts)).is_open() else None
    if node.op in ("ScatterND", "ScatterElements"):
        return writes if (writes := _Writes(*parts)).is_open() else None
    return undefined if (undefined := Undefined(*parts)).places().any() else None


class _Draw(Liberty):
    is_draw, what = True, "random draws"

    def nearest(self, theirs: Seen) -> Results | None:
        is_drawn = all(map(self._could_draw, theirs.values()))
        return [theirs.get(slot, x) for slot, x in enumerate(self.ours)] if is_drawn else None

    def other(self, turn: int) -> Results:
        results = bind(self.model, self.node)(self.inputs, RandomState([turn, self.node.index]))
        return self.ours if isinstance(results, Invoke) else results

    def _could_draw(self, values: Tensor) -> bool:
        op, x = self.node.op, values.astype(np.float64)
        if op == "Bernoulli":
            return bool(np.isin(x, (0, 1)).all()) and _are_outcomes(x == 1, self.inputs[0])
        if op == "Multinomial":
            logits = self.inputs[0].astype(np.float64)
            if not ((x >= 0) & (x < logits.shape[1])).all():
                return False
            chances = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
            return bool((np.take_along_axis(chances, values, 1) > math.log(CHANCE) * 2).all())
        if op.startswith("RandomUniform"):
            low, high = self._attribute("low"), self._attribute("high")
            return _is_uniform((x - low) / (high - low), 1e-2) if high != low else (x == low).all()
        if op.startswith("RandomNormal"):
            mean, scale = self._attribute("mean"), abs(self._attribute("scale"))
            return _is_normal((x - mean) / scale) if scale else bool((x == mean).all())
        return bool(np.isfinite(x).all())


class _Dropout(_Draw):
    def nearest(self, theirs: Seen) -> Results | None:
        x, ratio = self.inputs[0], drop_ratio(self.node, self.inputs)
        kept = theirs[1] != 0 if 1 in theirs else (theirs[0] != 0) | (x == 0)
        telling = kept if 1 in theirs else kept[x != 0]
        if not _are_outcomes(telling, np.full(telling.shape, 1 - ratio)):
            return None
        result = np.asarray(dtypes.widen(x) * kept * (1 / (1 - ratio)))
        return [dtypes.convert(result, self.ours[0].dtype), np.asarray(kept)][: len(self.ours)]


class _Picks(Liberty):
    """TopK, ArgMax or ArgMin, which may pick any of equal values."""

    def is_open(self) -> bool:
        x, picked = np.moveaxis(self.inputs[0], self._axis, -1), self._values(self._indices)
        picked = np.moveaxis(picked, self._axis, -1)
        if self._is_unsorted and picked.shape[-1] > 1:
            self.what = "the order of the results, which sorted=0 leaves open"
            return True
        self.what = "which of exact ties are picked"
        has_more = (x == picked[..., -1:]).sum(-1) > 1 if picked.size else np.array(False)
        return bool(has_more.any() or (picked[..., 1:] == picked[..., :-1]).any())

    def nearest(self, theirs: Seen) -> Results | None:
        axis, indices = self._axis, self._indices
        if (slot := int(self.node.op == "TopK")) in theirs:
            indices = theirs[slot].reshape(indices.shape)
        elif self._is_unsorted:  # their values show the order
            ranks = theirs[0].argsort(axis, kind="stable").argsort(axis)
            order = self.ours[0].argsort(axis, kind="stable")
            indices = np.take_along_axis(indices, np.take_along_axis(order, ranks, axis), axis)
        is_inside = ((indices >= 0) & (indices < self.inputs[0].shape[axis])).all()
        if not is_inside or (np.diff(np.sort(indices, axis), axis=axis) == 0).any():
            return None
        a, b = self._values(indices), self._values(self._indices)
        a, b = (np.sort(a, axis), np.sort(b, axis)) if self._is_unsorted else (a, b)
        return self._results(indices) if np.array_equal(a, b, equal_nan=True) else None

    def other(self, turn: int) -> Results:
        """The first turn breaks every tie the other way."""
        axis, rng, size = self._axis, RandomState(turn), self.inputs[0].shape[self._axis]
        order = rng.permutation(size) if turn else np.arange(size)[::-1]
        inputs = [np.take(self.inputs[0], order, axis), *self.inputs[1:]]
        results = bind(self.model, self.node)(inputs, None)
        indices = order[results[int(self.node.op == "TopK")]].reshape(self._indices.shape)
        return self._results(
            rng.permutation(indices.swapaxes(0, axis)).swapaxes(0, axis)
            if self._is_unsorted
            else indices
        )

    @property
    def _axis(self) -> int:
        return int(self._attribute("axis"))

    @property
    def _is_unsorted(self) -> bool:
        return bool(self._attribute("sorted") == 0)

    @property
    def _indices(self) -> Tensor:
        indices: Tensor = self.ours[-1]
        is_kept = indices.ndim == self.inputs[0].ndim
        return indices if is_kept else np.expand_dims(indices, self._axis)

    def _values(self, indices: Tensor) -> Tensor:
        return np.take_along_axis(self.inputs[0], indices, self._axis)

    def _results(self, indices: Tensor) -> Results:
        if self.node.op == "TopK":
            return [self._values(indices), indices]
        return [indices.reshape(self.ours[0].shape)]


class _Writes(Liberty):
    """A scatter that writes one place twice, where ONNX leaves open which write stays."""

    what = "which of several writes to one place stays, which ONNX leaves undefined"

    def is_open(self) -> bool:
        places = self._places()
        return (
            self._attribute("reduction", "none") == "none" and len(np.unique(places)) < places.size
        )

    def nearest(self, theirs: Seen) -> Results | None:
        places, updates = self._places(), self.inputs[2].reshape(-1)
        return self._written(np.flatnonzero(theirs[0].reshape(-1)[places] == updates), self.ours[0])

    def other(self, turn: int) -> Results:
        size = self.inputs[2].size
        order = RandomState(turn).permutation(size) if turn else np.arange(size)[::-1]
        return self._written(order, self.ours[0])

    def _written(self, chosen: Tensor, onto: Tensor) -> Results:
        result = onto.copy()
        result.reshape(-1)[self._places()[chosen]] = self.inputs[2].reshape(-1)[chosen]
        return [result]

    def _places(self) -> Tensor:
        """Return the flat index that each update goes to."""
        data, indices, _ = self.inputs
        flat = np.arange(data.size).reshape(data.shape)
        if self.node.op == "ScatterND":
            return np.asarray(flat[tuple(np.moveaxis(indices, -1, 0))]).reshape(-1)
        grid = list(np.indices(indices.shape, sparse=True))
        grid[self._attribute("axis")] = indices
        return np.asarray(flat[tuple(grid)]).reshape(-1)


class Undefined(Liberty):
    what = "the cast of a float that no integer holds, which ONNX leaves undefined"

    def places(self) -> Tensor:
        result, op = self.ours[0] if self.ours else None, self.node.op
        if not isinstance(result, np.ndarray) or result.dtype.kind not in "iu":
            return np.array(False)
        if op not in ("Cast", "CastLike") or not dtypes.is_float(self.inputs[0].dtype):
            return np.array(False)
        x, limits = self.inputs[0].astype(np.float64), np.iinfo(result.dtype)
        return np.asarray(~((np.trunc(x) >= limits.min) & (x < float(limits.max + 1))))

    def nearest(self, theirs: Seen) -> Results | None:
        return [np.where(self.places(), theirs[0], self.ours[0])]

    def other(self, turn: int) -> Results:
        limits = np.iinfo(self.ours[0].dtype)
        value = np.array((limits.min, limits.max, 0)[turn % 3], limits.dtype)
        return [np.where(self.places(), value, self.ours[0])]


def _bound(count: int) -> float:
    """Return how far a share of so many draws may stray, by Hoeffding's inequality."""
    return math.sqrt(math.log(2 / CHANCE) / (2 * max(count, 1)))


def _are_outcomes(hits: Tensor, chances: Tensor) -> bool:
    if (hits & (chances == 0)).any() or (~hits & (chances == 1)).any():
        return False
    chances = chances.astype(np.float64)
    # Bernstein's inequality, which stays tight for the small chances that Dropout has.
    spread, odds = float((chances * (1 - chances)).sum()), math.log(2 / CHANCE)
    return bool(abs(hits.sum() - chances.sum()) <= math.sqrt(2 * spread * odds) + 2 * odds / 3)


def _is_uniform(x: Tensor, slack: float) -> bool:
    """`slack` is for rounding in a narrow type."""
    ranked = np.sort(x, None)
    gaps = np.abs(ranked - (np.arange(x.size) + 0.5) / x.size)
    is_inside = bool(((ranked >= -slack) & (ranked <= 1 + slack)).all())
    return is_inside and gaps.max(initial=0) <= _bound(x.size) + slack


def _is_normal(z: Tensor) -> bool:
    if not (np.abs(z) < 8).all():
        return False
    # Laurent and Massart's bounds on a sum of squares.
    odds, power = math.log(2 / CHANCE) / max(z.size, 1), float(np.mean(z**2)) if z.size else 1.0
    if not 1 - 2 * math.sqrt(odds) <= power <= 1 + 2 * math.sqrt(odds) + 2 * odds:
        return False
    return _is_uniform(1 / (1 + np.exp(-1.702 * z)), 2e-2)  # within 0.01 of the normal's CDF
