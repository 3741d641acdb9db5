"""Finds a small set of nodes that must stay wide, in few trials.

First the set grows, most suspect nodes first, until it is enough. Then groups are taken out of it.
Groups are of one operator, since repeated layers fail alike. A large set means that suspicion was
no guide, and that some part of the model is sensitive, so stretches of the run are tried first.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from onnxstep.experiments.metrics.goal import Goal, Measured
from onnxstep.experiments.subsets import SubsetSearch

# Measures the outputs with these nodes kept wide. Below the target it may not be of all samples.
Trial = Callable[[frozenset[str]], Measured]

LARGE_SET = 256


class Candidate(NamedTuple):
    address: str
    op: str
    is_suspect: bool  # its own error is well beyond plain rounding
    weights: int  # the elements that keeping it keeps wide in the file
    place: int  # in the run

    @property
    def role(self) -> str:
        """The same for a node's twins in repeated layers."""
        return re.sub(r"\d+", "", self.address)


class Found(NamedTuple):
    kept: frozenset[str]
    metric: Measured
    complete: bool  # False if it stopped while there was more to try


def search(candidates: Sequence[Candidate], trial: Trial, goal: Goal, most_trials: int) -> Found:
    """`candidates` are in order of suspicion. If no set is enough, returns the best one tried."""
    score = cache(lambda kept: trial(_addresses(kept)))
    limit = goal.limit
    subsets = SubsetSearch(candidates, lambda kept: score(kept).error, limit, most_trials, _worth)
    complete = True
    if subsets.grow(sum(node.is_suspect for node in candidates)):
        if len(subsets.kept) >= LARGE_SET:
            plain = [node for node in subsets.kept if not node.is_suspect]
            subsets.drop_stretches(sorted(plain, key=lambda node: node.place))
        kept = [node for node in candidates if node in subsets.kept]
        by_op = itertools.groupby(sorted(kept, key=lambda n: (n.op, n.role)), lambda n: n.op)
        complete = subsets.shrink([list(group) for _, group in by_op], _between_roles)
    return Found(_addresses(subsets.kept), score(subsets.kept), complete)


def _addresses(nodes: frozenset[Candidate]) -> frozenset[str]:
    return frozenset(node.address for node in nodes)


def _worth(group: Sequence[Candidate]) -> float:
    """A million weights count as one more node, since they make the file larger."""
    return sum(1 + node.weights / 1e6 for node in group)


def _between_roles(group: Sequence[Candidate]) -> list[Sequence[Candidate]]:
    """Split near the middle: between two roles, if there are several."""
    cuts = [i for i in range(1, len(group)) if group[i].role != group[i - 1].role]
    cut = min(cuts, key=lambda i: abs(2 * i - len(group)), default=len(group) // 2)
    return [group[:cut], group[cut:]]
