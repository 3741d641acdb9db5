"""Errors and culprits in words."""

import math

import numpy as np

from onnxstep.comparison.results import Comparison, Culprit
from onnxstep.execution.scenario import Scenario
from onnxstep.model.graph import Model
from onnxstep.tensors import metrics
from onnxstep.tensors.metrics import Metrics
from onnxstep.tensors.values import Tensor, Value
from onnxstep.wording import counted, listed, percent

NAMES_LISTED = 3
CHANGES_TOLD = 2
FEW_SHARE, MOST_SHARE = 0.13, 0.8  # a few rows, and most of the squared error
FEWEST_ROWS = 8


def our_side(model: Model, scenario: Scenario) -> str:
    """Return what to call our side, such as "model.onnx in fp16, with 1 edit"."""
    name, policy = model.name or "the model", scenario.precision
    edits = f" with {counted(len(scenario.edits), 'edit')}" * bool(scenario.edits)
    if policy is None:
        return name + edits
    overrides = f" but for {counted(len(policy.overrides), 'override')}" * bool(policy.overrides)
    return f"{name} in {policy.name}{overrides}{',' * bool(edits)}{edits}"


def subject(culprit: Culprit) -> str:
    """Return what to call a culprit, such as "node 'conv1' (Conv)"."""
    nodes, ops = culprit.nodes, culprit.ops
    if culprit.cause:
        return culprit.cause
    if not nodes:
        return f"the input {listed(culprit.tensors)}"
    if len(nodes) == 1:
        return f"node '{nodes[0]}' ({ops[0]})"
    if len(nodes) <= NAMES_LISTED:
        return f"the nodes {listed(nodes)} ({', '.join(ops)})"
    return f"the {len(nodes):,} nodes from '{nodes[0]}' to '{nodes[-1]}'"


def explanation(comparison: Comparison, culprit: Culprit) -> str:
    """What a second model does otherwise at a culprit's nodes is the likeliest cause."""
    nodes = set(culprit.nodes)
    changes = [x.gist or x.message for x in comparison.differences if nodes.intersection(x.nodes)]
    return " ".join([*changes[:CHANGES_TOLD], culprit.reason])


def describe_error(
    name: str, ours: Value, theirs: Value, figures: Metrics, mask: Tensor | None, nearer: str | None
) -> str:
    kinds = "; in ".join(figures.differences)
    parts = [f"'{name}' differs in {kinds}."] if kinds else []
    if figures.max_abs and figures.out_of_tolerance is not None:
        share = f"{percent(figures.out_of_tolerance)} of its elements are out of tolerance"
        is_worst = figures.worst_index and figures.sqnr_db > metrics.RUINED_DB
        place = f", at {list(figures.worst_index or ())}" if is_worst else ""
        start = "Its numbers differ" if kinds else f"'{name}' differs"
        amount = f"{start} by up to {figures.max_abs:.3g}{place}"
        parts.append(f"{amount}; {share}." if figures.out_of_tolerance else f"{amount}.")
    if where := concentration(ours, theirs, mask):
        parts.append(f"The error sits in {where}.")
    if nearer:
        parts.append(f"{nearer.capitalize()} is nearer to a float64 run.")
    return " ".join(parts)


def concentration(ours: Value, theirs: Value, mask: Tensor | None) -> str:
    """Say which few rows or channels hold most of the squared error, if some few do."""
    squares = squared_errors(ours, theirs, mask)
    if squares is None or squares.ndim < 2:
        return ""
    found, rows = [], squares.sum(-1, keepdims=True)  # which NumPy adds pairwise
    for axis, size in enumerate(squares.shape):
        others = tuple(each for each in range(squares.ndim) if each != axis)
        sums = (squares if axis == squares.ndim - 1 else rows).sum(others, np.float64)
        order = np.argsort(-sums, kind="stable")
        shares = np.cumsum(sums[order]) / sums.sum()
        count = int(np.searchsorted(shares, MOST_SHARE)) + 1
        counting = size if mask is None or mask.shape[axis] == 1 else mask.any(others).sum()
        if counting >= FEWEST_ROWS and count <= FEW_SHARE * counting:
            places = listed([str(each) for each in order[:count]], "")
            text = f"{count:,} of the {size:,} places along axis {axis} ({places})"
            found.append((count / size, f"{text}, which hold {percent(shares[count - 1])} of it"))
    return min(found)[1] if found else ""


def squared_errors(ours: Value, theirs: Value, mask: Tensor | None) -> Tensor | None:
    """Return each element's squared error as a share of the largest, if all are finite."""
    peak = metrics.gap(ours, theirs, mask).peak
    if not isinstance(ours, np.ndarray) or not 0 < peak < math.inf:
        return None
    squares = np.zeros(ours.shape, np.float32)
    with np.errstate(all="ignore"):
        for a, b, places in metrics.chunks(ours, theirs, mask=mask):
            index = slice(places.start, places.stop) if isinstance(places, range) else places
            errors = metrics.errors(a, b)
            errors /= peak
            squares.reshape(-1)[index] = np.square(errors, out=errors)
    return squares
