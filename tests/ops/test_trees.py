"""The tree ensembles, against a plain walk of each tree."""

import operator

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from onnx.numpy_helper import from_array

import onnxstep
from tests.builders import f32, one_node, run_onnxruntime, run_op

ML = {"domain": "ai.onnx.ml", "opset": 3}
TESTS = {
    "BRANCH_LEQ": operator.le,
    "BRANCH_LT": operator.lt,
    "BRANCH_GTE": operator.ge,
    "BRANCH_GT": operator.gt,
    "BRANCH_EQ": operator.eq,
    "BRANCH_NEQ": operator.ne,
    "BRANCH_MEMBER": lambda value, members: value in members,
}
AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]
TARGETS = 3


def grow(rng, depth, modes, most_votes):
    """Return a random tree: a leaf is a list of (target, weight), and a split is a dict."""
    if depth == 0 or (depth < 4 and rng.random() < 0.3):
        targets = rng.permutation(TARGETS)[: rng.integers(1, most_votes + 1)]
        return [(int(target), rng.integers(-8, 8) / 4) for target in targets]
    mode = str(rng.choice(modes))
    return {
        "mode": mode,
        "feature": int(rng.integers(3)),
        "against": rng.choice(4, 2).tolist() if "MEMBER" in mode else float(rng.integers(4)),
        "missing": int(rng.integers(2)),
        True: grow(rng, depth - 1, modes, most_votes),
        False: grow(rng, depth - 1, modes, most_votes),
    }


def walk(tree, row):
    while isinstance(tree, dict):
        value = row[tree["feature"]]
        taken = tree["missing"] if np.isnan(value) else TESTS[tree["mode"]](value, tree["against"])
        tree = tree[bool(taken)]
    return tree


def predict(trees, x, aggregate):
    combine = {"MIN": min, "MAX": max, "SUM": sum, "AVERAGE": lambda v: sum(v) / len(trees)}
    y = np.zeros((len(x), TARGETS))
    for i, row in enumerate(x):
        votes = [vote for tree in trees for vote in walk(tree, row)]
        for target in {target for target, _ in votes}:
            y[i, target] = combine[aggregate]([weight for t, weight in votes if t == target])
    return y


def columns(prefix, names, rows):
    pairs = zip(names.split(), zip(*rows, strict=True), strict=True)
    return {f"{prefix}_{name}": list(column) for name, column in pairs}


def listed(trees, prefix="target"):
    """Encode trees as before version 5. Children come first, so no root has the id 0."""
    nodes, votes = [], []

    def add(tree_id, tree):
        if isinstance(tree, list):
            votes.extend((tree_id, len(nodes), *vote) for vote in tree)
            rest = ("LEAF", 0, 0.0, 0, 0, 0)
        else:
            children = add(tree_id, tree[True]), add(tree_id, tree[False])
            rest = (tree["mode"], tree["feature"], tree["against"], tree["missing"], *children)
        nodes.append((tree_id, len(nodes), *rest))
        return len(nodes) - 1

    for number, tree in enumerate(trees):
        add(10 * number, tree)
    names = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids"
    return columns("nodes", f"{names} falsenodeids", nodes) | columns(
        prefix, "treeids nodeids ids weights", votes
    )


def version_5(trees, dtype):
    nodes, leaves, members = [], [], []

    def add(tree):
        if isinstance(tree, list):
            leaves.extend(tree)
            return len(leaves) - 1, 1
        children, against = (*add(tree[True]), *add(tree[False])), tree["against"]
        if isinstance(against, list):
            members.extend([*against, np.nan])
            against = 0
        mode = list(TESTS).index(tree["mode"])
        nodes.append((mode, tree["feature"], against, tree["missing"], *children))
        return len(nodes) - 1, 0

    attributes = {"tree_roots": [add(tree)[0] for tree in trees], "membership_values": members}
    names = "modes featureids splits missing_value_tracks_true truenodeids trueleafs falsenodeids"
    attributes |= columns("nodes", f"{names} falseleafs", nodes)
    attributes |= columns("leaf", "targetids weights", leaves)
    for name in ("nodes_modes", "nodes_splits", "leaf_weights", "membership_values"):
        kind = np.uint8 if name == "nodes_modes" else dtype
        attributes[name] = from_array(np.array(attributes[name], kind))
    return attributes


def samples(rng, dtype=np.float32):
    return rng.choice([0, 1, 1.5, 2, 3, np.nan, np.inf], (rng.integers(20), 3)).astype(dtype)


def stump(low, high, threshold=0.0):
    """Return a tree that gives the votes `low` when feature 0 is at most the threshold."""
    split = {"mode": "BRANCH_LEQ", "feature": 0, "against": threshold, "missing": 0}
    return {**split, True: low, False: high}


@given(st.integers(0, 10**6), st.sampled_from(AGGREGATES))
def test_regressor_agrees_with_a_walk(seed, aggregate):
    rng = np.random.default_rng(seed)
    trees = [grow(rng, rng.integers(5), list(TESTS)[:-1], 3) for _ in range(rng.integers(1, 5))]
    x, base = samples(rng), [0.5, 1.0, 2.0]
    options = {"n_targets": TARGETS, "aggregate_function": aggregate, "base_values": base}
    y = run_op("TreeEnsembleRegressor", x, **ML, **listed(trees), **options)
    assert y.dtype == np.float32
    assert_allclose(y, predict(trees, x, aggregate) + base, atol=1e-6)


@given(st.integers(0, 10**6), st.integers(0, 3), st.sampled_from(["f2", "f4", "f8"]))
def test_version_5_agrees_with_a_walk(seed, aggregate, dtype):
    rng = np.random.default_rng(seed)
    trees = [grow(rng, 4, list(TESTS), 1) for _ in range(rng.integers(1, 5))]
    x, options = samples(rng, dtype), {"n_targets": TARGETS, "aggregate_function": aggregate}
    y = run_op(
        "TreeEnsemble", x, domain="ai.onnx.ml", opset=5, **version_5(trees, dtype), **options
    )
    assert_array_equal(y, predict(trees, x, AGGREGATES[aggregate]).astype(dtype), strict=True)


def test_many_samples_are_scored_in_chunks():
    x = np.linspace(-1, 1, 100_001, dtype=np.float32)[:, None]
    trees = listed([stump([(0, 1.0)], [(0, 2.0)]), stump([(0, 10.0)], [(0, 20.0)], 0.5)])
    y = run_op("TreeEnsembleRegressor", x, **ML, **trees, n_targets=1)
    assert_array_equal(y, np.where(x <= 0, 1, 2) + np.where(x <= 0.5, 10, 20))


def test_float64_thresholds_keep_their_precision():
    trees = listed([stump([(0, 1.0)], [(0, 2.0)], 1 + 1e-12)])
    trees["nodes_values_as_tensor"] = from_array(np.array(trees.pop("nodes_values")))
    x = np.array([[1 + 1e-13], [1 + 1e-11]])
    assert run_op("TreeEnsembleRegressor", x, **ML, **trees).tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("weights", "transform", "expected"),
    [
        ((0.25, 0.75), "NONE", [[0.75, 0.25], [0.25, 0.75]]),  # probabilities
        ((-1.0, 0.25), "NONE", [[1, -1], [-0.25, 0.25]]),  # margins
        ((-np.log(3), np.log(9)), "LOGISTIC", [[0.75, 0.25], [0.1, 0.9]]),
    ],
)
def test_a_binary_classifier_scores_only_its_second_class(weights, transform, expected):
    trees = listed([stump([(0, weights[0])], [(0, weights[1])])], "class")
    options = {"classlabels_strings": ["no", "yes"], "post_transform": transform, "outputs": 2}
    labels, scores = run_op("TreeEnsembleClassifier", f32([[-1], [1]]), **ML, **trees, **options)
    assert labels.tolist() == ["no", "yes"]
    assert_allclose(scores, expected, rtol=1e-6)


def test_positive_margins_still_go_through_the_logistic():
    trees = listed([stump([(0, 0.25)], [(0, np.log(3))])], "class")
    options = {"classlabels_int64s": [4, 7], "post_transform": "LOGISTIC", "outputs": 2}
    labels, scores = run_op("TreeEnsembleClassifier", f32([[-1], [1]]), **ML, **trees, **options)
    assert labels.tolist() == [7, 7]
    assert_allclose(scores[1], [0.25, 0.75], rtol=1e-6)


def test_a_tied_vote_goes_to_the_first_class():
    trees = listed([[(0, 0.1)]] * 5 + [[(0, 0.0)]] * 5, "class")
    options = {"classlabels_int64s": [4, 7], "outputs": 2}
    labels, scores = run_op("TreeEnsembleClassifier", f32([[0]]), **ML, **trees, **options)
    assert labels.tolist() == [4]
    assert_allclose(scores, [[0.5, 0.5]])


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
def test_three_classes_agree_with_onnxruntime(transform):
    trees = listed([[(0, 0.5), (1, 0.0), (2, 2.0)], [(0, 1.0)]], "class")
    options = {"classlabels_int64s": [5, 6, 7], "post_transform": transform, "outputs": 2}
    model, feed = one_node("TreeEnsembleClassifier", f32([[0]]), **ML, **trees, **options)
    labels, scores = onnxstep.run(model, feed).values()
    assert labels.tolist() == [7]
    assert_allclose(scores, run_onnxruntime(model, feed)[1], rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 2]}, "leads back to itself"),
        ({"nodes_truenodeids": [0, 0, 9]}, "tree 0 has no node 9"),
        ({"nodes_nodeids": [0, 0, 2]}, "two nodes with one id"),
        ({"nodes_featureids": [0, 0, 4]}, "needs 5 features, but was given 1"),
        ({"nodes_featureids": [0, 0, -1]}, "reads the feature -1"),
        ({"nodes_modes": ["LEAF", "LEAF", "BRANCH_NEAR"]}, "'BRANCH_NEAR' is not supported"),
        ({"nodes_values": [0.0]}, "'nodes_values' has 1"),
        ({"target_ids": [0, 1]}, "target or class 1, but there are only 1"),
        ({"base_values": [1.0, 2.0]}, "2 base values for 1 scores"),
        ({"aggregate_function": "MEDIAN"}, "'MEDIAN' is not supported"),
    ],
)
def test_a_broken_ensemble_is_refused(change, message):
    trees = listed([stump([(0, 1.0)], [(0, 2.0)])]) | change
    with pytest.raises(onnxstep.Error, match=message):
        run_op("TreeEnsembleRegressor", f32([[0]]), **ML, **trees, n_targets=1)
