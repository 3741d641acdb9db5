"""Decision trees as flat tables, so that all samples descend all trees together."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.ml.attributes import as_rows
from onnxstep.tensors import memory
from onnxstep.tensors.values import Tensor

# Both in the order of TreeEnsemble's numbers for them.
Aggregate = Literal["AVERAGE", "SUM", "MIN", "MAX"]
MODES = {  # whether the true branch is taken below, at and above the threshold
    "BRANCH_LEQ": (True, True, False),
    "BRANCH_LT": (True, False, False),
    "BRANCH_GTE": (False, True, True),
    "BRANCH_GT": (False, False, True),
    "BRANCH_EQ": (False, True, False),
    "BRANCH_NEQ": (True, False, True),
    "BRANCH_MEMBER": (False, True, False),  # a member counts as "at"
}
NOT_EQUAL, MEMBER = (list(MODES).index(name) for name in ("BRANCH_NEQ", "BRANCH_MEMBER"))
BELOW, AT, ABOVE, MISSING = range(4)

PATHS_AT_ONCE = 1 << 16  # keeps the working arrays in the processor's cache


class Splits(NamedTuple):
    """The inner nodes. A child is another's position, or `~leaf` for a leaf."""

    features: Tensor
    modes: Tensor
    thresholds: Tensor
    true_children: Tensor
    false_children: Tensor
    missing_is_true: Tensor
    member_sets: Sequence[Tensor] = ()  # one for each split whose mode is MEMBER


class Votes(NamedTuple):
    """What the leaves add to the targets. A leaf may have any number of votes."""

    leaves: Tensor
    targets: Tensor
    weights: Tensor


class Forest:
    def __init__(
        self, roots: Tensor, splits: Splits, votes: Votes, leaf_count: int, target_count: int
    ) -> None:
        children = np.stack([splits.true_children, splits.false_children], axis=1)
        check_range(splits.modes, len(MODES), "the mode")
        check_range(votes.targets, target_count, "the target or class")
        if (splits.features < 0).any():
            raise KernelError(f"a tree reads the feature {splits.features.min()}")
        _check_acyclic(children)
        self._roots, self._splits, self._target_count = roots, splits, target_count
        self._feature_count = int(splits.features.max(initial=-1)) + 1
        self._next = np.where(_outcomes(splits), children[:, :1], children[:, 1:]).reshape(-1)
        self._members = _Members(splits) if len(splits.member_sets) else None
        self._targets, self._weights = _votes_by_leaf(votes, leaf_count, target_count)

    def scores(self, x: Tensor, aggregate: Aggregate) -> Tensor:
        """Return the float64 score of each sample for each target."""
        x = as_rows(x)
        if x.shape[1] < self._feature_count:
            raise KernelError(
                f"it needs {self._feature_count} features, but was given {x.shape[1]}"
            )
        scores = memory.empty((len(x), self._target_count), np.float64)
        chunk = PATHS_AT_ONCE // max(len(self._roots) * self._weights.shape[1], 1) + 1
        for start in range(0, len(x), chunk):
            leaves = self._leaves(x[start : start + chunk])
            scores[start : start + chunk] = self._tally(leaves, aggregate)
        return scores / len(self._roots) if aggregate == "AVERAGE" else scores

    def _leaves(self, x: Tensor) -> Tensor:
        """Return the leaf that each sample reaches in each tree."""
        ends = np.tile(self._roots, len(x))
        paths = np.flatnonzero(ends >= 0)
        nodes, row_starts = ends[paths], paths // len(self._roots) * x.shape[1]
        flat, any_missing = x.reshape(-1), bool(np.isnan(x).any())
        while nodes.size:
            values = flat.take(row_starts + self._splits.features.take(nodes))
            nodes = self._next.take(nodes * 4 + self._sides(nodes, values, any_missing))
            if nodes.min() < 0:
                ends[paths] = nodes
                going = np.flatnonzero(nodes >= 0)
                paths, nodes, row_starts = paths[going], nodes[going], row_starts[going]
        return ~ends.reshape(len(x), len(self._roots))

    def _sides(self, nodes: Tensor, values: Tensor, any_missing: bool) -> Tensor:
        thresholds = self._splits.thresholds.take(nodes)
        sides: Tensor = np.add(values >= thresholds, values > thresholds, dtype=np.int8)
        if self._members:
            asked = np.flatnonzero(self._splits.modes.take(nodes) == MEMBER)
            sides[asked] = np.where(self._members.hold(nodes[asked], values[asked]), AT, BELOW)
        if any_missing:
            sides[np.isnan(values)] = MISSING
        return sides

    def _tally(self, leaves: Tensor, aggregate: Aggregate) -> Tensor:
        rows, width = len(leaves), self._target_count + 1
        cells = self._targets.take(leaves, axis=0) + (np.arange(rows) * width)[:, None, None]
        cells, weights = cells.reshape(-1), self._weights.take(leaves, axis=0).reshape(-1)
        totals: Tensor
        if aggregate in ("SUM", "AVERAGE"):
            totals = np.bincount(cells, weights, rows * width)
        else:
            totals = np.zeros(rows * width)  # a target that gets no vote stays zero
            totals[cells] = weights
            (np.minimum if aggregate == "MIN" else np.maximum).at(totals, cells, weights)
        return totals.reshape(rows, width)[:, :-1]


class _Members:
    """Every split's set in one sorted table, keyed by the split and the value's rank."""

    def __init__(self, splits: Splits) -> None:
        members = np.concatenate(splits.member_sets)
        sizes = [len(each) for each in splits.member_sets]
        owners = np.repeat(np.flatnonzero(splits.modes == MEMBER), sizes)
        # Each table ends with an entry that sorts last, so that a search never runs off the end.
        self._values = np.append(np.unique(members), np.nan)
        keys = owners * len(self._values) + self._values.searchsorted(members)
        self._keys = np.append(np.sort(keys), np.iinfo(np.int64).max)

    def hold(self, nodes: Tensor, values: Tensor) -> Tensor:
        ranks = self._values.searchsorted(values)
        keys = nodes * len(self._values) + ranks
        found = self._keys[self._keys.searchsorted(keys)] == keys
        held: Tensor = found & (self._values[ranks] == values)
        return held


def check_range(numbers: Tensor, count: int, what: str) -> None:
    if (outside := numbers[(numbers < 0) | (numbers >= count)]).size:
        raise KernelError(f"a tree names {what} {outside[0]}, but there are only {count}")


def _outcomes(splits: Splits) -> Tensor:
    """Return whether each split is true for a value that is below, at, above or missing."""
    compared = np.array(list(MODES.values()))[splits.modes]
    unordered = np.isnan(splits.thresholds) & (splits.modes != MEMBER)
    compared[unordered] = (splits.modes[unordered] == NOT_EQUAL)[:, None]
    return np.column_stack([compared, splits.missing_is_true != 0])


def _votes_by_leaf(votes: Votes, leaf_count: int, target_count: int) -> tuple[Tensor, Tensor]:
    """Return targets and weights with a row for each leaf, padded with votes for a spare target."""
    order = np.argsort(votes.leaves, kind="stable")
    leaves = votes.leaves[order]
    slots = np.arange(len(leaves)) - leaves.searchsorted(leaves)
    shape = (leaf_count, int(slots.max(initial=0)) + 1)
    targets, weights = memory.full(shape, target_count, np.int64), memory.full(shape, 0, np.float64)
    targets[leaves, slots], weights[leaves, slots] = votes.targets[order], votes.weights[order]
    return targets, weights


def _check_acyclic(children: Tensor) -> None:
    """Peel off the splits that have no parent left. Any that remain would trap a sample."""
    parents = np.bincount(children[children >= 0], minlength=len(children))
    free = np.flatnonzero(parents == 0)
    while free.size:
        below = children[free]
        below, counts = np.unique(below[below >= 0], return_counts=True)
        parents[below] -= counts
        free = below[parents[below] == 0]
    if parents.any():
        raise KernelError("a tree has a branch that leads back to itself")
