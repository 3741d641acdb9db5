"""Pairs the rows of two lists, whatever their order."""

import numpy as np

from onnxstep.tensors.values import Tensor


def cheapest_pairs(costs: Tensor) -> tuple[Tensor, Tensor]:
    """Return the rows and columns that are paired, the cheapest first. An Inf forbids a pair."""
    rows, columns = np.arange(costs.shape[0]), np.arange(costs.shape[1])
    # Equal rows, such as padding, pair off by position in one round.
    left = costs + 1e-15 * np.abs(rows[:, None] - columns)
    found = [np.zeros((2, 0), np.int64)]
    while np.isfinite(left).any():
        nearest, places = left.argmin(1), np.arange(len(rows))
        is_mutual = (left.argmin(0)[nearest] == places) & np.isfinite(left[places, nearest])
        found.append(np.stack([rows[is_mutual], columns[nearest[is_mutual]]]))
        free = np.setdiff1d(np.arange(len(columns)), nearest[is_mutual])
        rows, columns, left = rows[~is_mutual], columns[free], left[~is_mutual][:, free]
    paired_rows, paired_columns = np.hstack(found)
    return paired_rows, paired_columns
