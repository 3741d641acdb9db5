"""The tree ensembles. Each reads its own encoding into a Forest, once for each node."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.ml.attributes import ML, Floats, Ints, Strings, as_tensor, check_lengths, one_of
from onnxstep.ops.ml.forest import MEMBER, MODES, Aggregate, Forest, Splits, Votes, check_range
from onnxstep.ops.ml.scores import Transform, both_classes, classified, finished, transformed
from onnxstep.ops.registry import op
from onnxstep.tensors.dtypes import widen
from onnxstep.tensors.values import Tensor

_HINTS = ("nodes_hitrates", "nodes_hitrates_as_tensor")
_LEAF = -1
_MODE_NUMBERS = {name: n for n, name in enumerate(MODES) if n != MEMBER} | {"LEAF": _LEAF}


def _ints(values: Ints) -> Tensor:
    return np.array(values, np.int64)


def _either(floats: Floats, tensor: Tensor | None) -> Tensor:
    """Return an attribute that has an `_as_tensor` twin for float64."""
    return as_tensor(floats if tensor is None or not tensor.size else tensor)


def _target_count(n_targets: int | None, target_ids: Ints) -> int:
    return max(target_ids, default=0) + 1 if n_targets is None else n_targets


class _NodeIndex:
    """Finds a node's place in the attributes from its tree's id and its own."""

    def __init__(self, trees: Tensor, nodes: Tensor) -> None:
        self._trees, self._nodes = trees, nodes
        self._tree_ids, self._node_ids = np.unique(trees), np.unique(nodes)
        self._keys, self._places = np.unique(self._key(trees, nodes), return_index=True)
        if len(self._keys) < len(nodes):
            raise KernelError("a tree has two nodes with one id")

    def _key(self, trees: Tensor, nodes: Tensor) -> Tensor:
        tree_ranks = self._tree_ids.searchsorted(trees)
        return tree_ranks * len(self._node_ids) + self._node_ids.searchsorted(nodes)

    def find(self, trees: Tensor, nodes: Tensor) -> Tensor:
        places = self._places.take(self._keys.searchsorted(self._key(trees, nodes)), mode="clip")
        absent = (self._trees[places] != trees) | (self._nodes[places] != nodes)
        if absent.any():
            raise KernelError(f"tree {trees[absent][0]} has no node {nodes[absent][0]}")
        return places


@dataclass(kw_only=True)
class _ListedTrees:
    """The encoding before version 5, where splits and leaves share one list and have ids."""

    nodes_treeids: Ints
    nodes_nodeids: Ints
    nodes_modes: Strings
    nodes_featureids: Ints
    nodes_truenodeids: Ints
    nodes_falsenodeids: Ints
    nodes_values: Floats = ()
    nodes_values_as_tensor: Tensor | None = None
    nodes_missing_value_tracks_true: Ints = ()
    base_values: Floats = ()
    base_values_as_tensor: Tensor | None = None
    post_transform: Transform

    @cached_property
    def base(self) -> Tensor:
        return _either(self.base_values, self.base_values_as_tensor)

    def plus_base(self, scores: Tensor) -> Tensor:
        if len(self.base) not in (0, 1, scores.shape[1]):
            raise KernelError(f"it has {len(self.base)} base values for {scores.shape[1]} scores")
        return scores + self.base if len(self.base) else scores

    def compile(self, trees: Ints, nodes: Ints, ids: Ints, weights: Tensor, count: int) -> Forest:
        """Return the forest whose leaves, named by tree and node, vote for `count` targets."""
        listed, tree_ids = self._listed(), _ints(self.nodes_treeids)
        index = _NodeIndex(tree_ids, _ints(self.nodes_nodeids))
        inner = listed.modes != _LEAF
        renumbered = np.where(inner, inner.cumsum() - 1, -(~inner).cumsum())
        true, false = (
            index.find(tree_ids[inner], children[inner])
            for children in (listed.true_children, listed.false_children)
        )
        splits = Splits(
            listed.features[inner],
            listed.modes[inner],
            listed.thresholds[inner],
            renumbered[true],
            renumbered[false],
            listed.missing_is_true[inner],
        )
        voters = index.find(_ints(trees), _ints(nodes))
        counted = ~inner[voters]  # old exporters also list votes for splits, where no sample ends
        votes = Votes(~renumbered[voters][counted], _ints(ids)[counted], weights[counted])
        roots = renumbered[_roots(tree_ids, np.concatenate([true, false]))]
        return Forest(roots, splits, votes, int((~inner).sum()), count)

    def _listed(self) -> Splits:
        """Return the nodes as the file lists them: leaves included, and children by id."""
        thresholds = _either(self.nodes_values, self.nodes_values_as_tensor)
        missing = self.nodes_missing_value_tracks_true or [0] * len(self.nodes_modes)
        check_lengths(
            nodes_modes=self.nodes_modes,
            nodes_treeids=self.nodes_treeids,
            nodes_nodeids=self.nodes_nodeids,
            nodes_featureids=self.nodes_featureids,
            nodes_values=thresholds,
            nodes_truenodeids=self.nodes_truenodeids,
            nodes_falsenodeids=self.nodes_falsenodeids,
            nodes_missing_value_tracks_true=missing,
        )
        if not self.nodes_modes:
            raise KernelError("it has no trees")
        if unknown := set(self.nodes_modes) - _MODE_NUMBERS.keys():
            known = ", ".join(_MODE_NUMBERS)
            raise KernelError(f"the mode '{min(unknown)}' is not supported; it can be {known}")
        return Splits(
            _ints(self.nodes_featureids),
            _ints([_MODE_NUMBERS[mode] for mode in self.nodes_modes]),
            thresholds,
            _ints(self.nodes_truenodeids),
            _ints(self.nodes_falsenodeids),
            _ints(missing),
        )


def _roots(tree_ids: Tensor, children: Tensor) -> Tensor:
    """Return each tree's first node that is no other's child."""
    is_child = np.zeros(len(tree_ids), bool)
    is_child[children] = True
    order = np.argsort(is_child, kind="stable")
    return order[np.unique(tree_ids[order], return_index=True)[1]]


@op("TreeEnsembleRegressor", domain=ML, ignores=_HINTS)
@dataclass(kw_only=True)
class TreeEnsembleRegressor(_ListedTrees):
    target_treeids: Ints
    target_nodeids: Ints
    target_ids: Ints
    target_weights: Floats = ()
    target_weights_as_tensor: Tensor | None = None
    n_targets: int | None = None
    aggregate_function: Aggregate

    @cached_property
    def forest(self) -> Forest:
        trees, nodes, ids = self.target_treeids, self.target_nodeids, self.target_ids
        weights = _either(self.target_weights, self.target_weights_as_tensor)
        check_lengths(
            target_ids=ids, target_treeids=trees, target_nodeids=nodes, target_weights=weights
        )
        return self.compile(trees, nodes, ids, weights, _target_count(self.n_targets, ids))

    def __call__(self, x: Tensor, /) -> Tensor:
        scores = self.plus_base(self.forest.scores(x, self.aggregate_function))
        return finished(scores, self.post_transform)


@op("TreeEnsembleClassifier", domain=ML, ignores=_HINTS)
@dataclass(kw_only=True)
class TreeEnsembleClassifier(_ListedTrees):
    class_treeids: Ints
    class_nodeids: Ints
    class_ids: Ints
    class_weights: Floats = ()
    class_weights_as_tensor: Tensor | None = None
    classlabels_int64s: Ints = ()
    classlabels_strings: Strings = ()

    @cached_property
    def labels(self) -> Tensor:
        return one_of(
            classlabels_int64s=self.classlabels_int64s, classlabels_strings=self.classlabels_strings
        )

    @cached_property
    def weights(self) -> Tensor:
        return _either(self.class_weights, self.class_weights_as_tensor)

    @cached_property
    def has_one_score(self) -> bool:
        """Exporters write a binary model as votes for class 0 alone, which score class 1."""
        return len(self.labels) == 2 and len(self.base) < 2 and not any(self.class_ids)

    @cached_property
    def scores_probability(self) -> bool:
        """Nothing says whether that score is a probability or a margin, so runtimes infer it."""
        if self.post_transform == "NONE":
            return bool((self.weights >= 0).all())
        return self.post_transform == "PROBIT"

    @cached_property
    def forest(self) -> Forest:
        trees, nodes, ids = self.class_treeids, self.class_nodeids, self.class_ids
        check_lengths(
            class_ids=ids, class_treeids=trees, class_nodeids=nodes, class_weights=self.weights
        )
        count = 1 if self.has_one_score else len(self.labels)
        return self.compile(trees, nodes, ids, self.weights, count)

    def __call__(self, x: Tensor, /) -> tuple[Tensor, Tensor]:
        scores = self.plus_base(self.forest.scores(x, "SUM"))
        if self.has_one_score:
            scores = both_classes(scores, is_probability=self.scores_probability)
        return classified(scores, self.labels, self.post_transform)


@op("TreeEnsemble", domain=ML, since=5, ignores=["nodes_hitrates"])
@dataclass(kw_only=True)
class TreeEnsemble:
    tree_roots: Ints
    nodes_modes: Tensor
    nodes_featureids: Ints
    nodes_splits: Tensor
    nodes_truenodeids: Ints
    nodes_trueleafs: Ints
    nodes_falsenodeids: Ints
    nodes_falseleafs: Ints
    nodes_missing_value_tracks_true: Ints = ()
    membership_values: Tensor | None = None
    leaf_targetids: Ints
    leaf_weights: Tensor
    n_targets: int | None = None
    aggregate_function: Literal[0, 1, 2, 3]
    post_transform: Literal[0, 1, 2, 3, 4]

    @cached_property
    def forest(self) -> Forest:
        weights, roots = as_tensor(self.leaf_weights), _ints(self.tree_roots)
        check_lengths(leaf_targetids=self.leaf_targetids, leaf_weights=weights)
        check_range(roots, self.nodes_modes.size, "the node")
        votes = Votes(np.arange(len(weights)), _ints(self.leaf_targetids), weights)
        count = _target_count(self.n_targets, self.leaf_targetids)
        return Forest(roots, self._splits(), votes, len(weights), count)

    def _splits(self) -> Splits:
        modes, thresholds = as_tensor(self.nodes_modes), widen(as_tensor(self.nodes_splits))
        missing = self.nodes_missing_value_tracks_true or [0] * len(modes)
        check_lengths(
            nodes_modes=modes,
            nodes_featureids=self.nodes_featureids,
            nodes_splits=thresholds,
            nodes_truenodeids=self.nodes_truenodeids,
            nodes_trueleafs=self.nodes_trueleafs,
            nodes_falsenodeids=self.nodes_falsenodeids,
            nodes_falseleafs=self.nodes_falseleafs,
            nodes_missing_value_tracks_true=missing,
        )
        return Splits(
            _ints(self.nodes_featureids),
            modes,
            thresholds,
            self._children(self.nodes_truenodeids, self.nodes_trueleafs),
            self._children(self.nodes_falsenodeids, self.nodes_falseleafs),
            _ints(missing),
            self._member_sets(int((modes == MEMBER).sum())),
        )

    def _children(self, ids: Ints, leaf_flags: Ints) -> Tensor:
        places, is_leaf = _ints(ids), _ints(leaf_flags) != 0
        check_range(places[is_leaf], len(self.leaf_targetids), "the leaf")
        check_range(places[~is_leaf], len(ids), "the node")
        return np.where(is_leaf, ~places, places)

    def _member_sets(self, count: int) -> list[Tensor]:
        values = widen(_either((), self.membership_values))
        *sets, rest = np.split(values, np.flatnonzero(np.isnan(values)) + 1)
        sets = [each[:-1] for each in sets] + ([rest] if rest.size else [])
        if len(sets) != count:
            raise KernelError(f"'membership_values' holds {len(sets)} sets for {count} splits")
        return sets

    def __call__(self, x: Tensor, /) -> Tensor:
        scores = self.forest.scores(x, get_args(Aggregate)[self.aggregate_function])
        return transformed(scores, get_args(Transform)[self.post_transform])
