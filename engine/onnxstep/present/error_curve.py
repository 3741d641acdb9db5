"""The error along the run, as the points that the page's chart and the report's both draw."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from onnxstep.comparison.results import Comparison, Culprit, TensorResult, addresses_of, run_of
from onnxstep.execution.unrolled import address_of
from onnxstep.model.graph import Graph
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB
from onnxstep.wording import signed

MOST_POINTS = 500
MARKED_CULPRITS = 3

# Beyond these, a figure is drawn at the edge, so that it can't flatten all the others.
_WORST_DB, _BEST_DB = -40.0, 159.0
_USUAL_SHARE = 0.93


class Point(NamedTuple):
    step: int  # from 1
    db: float
    node: str


@dataclass(frozen=True)
class ErrorCurve:
    steps: int
    total: list[Point]
    local: list[Point]  # only where it counts, unless it does nowhere
    culprits: list[tuple[int, Point]]  # with their ranks
    ticks: list[tuple[float, str]]  # from the worst end of the axis to the best

    def height(self, db: float) -> float:
        """Return where on the axis a figure is drawn. Only a true limit goes on a named end."""
        is_limit = db in (EXACT_DB, RUINED_DB)
        places = [place for place, text in self.ticks if is_limit or not text.isalpha()]
        return min(max(db, places[0]), places[-1])


def last_node(graph: Graph, culprit: Culprit) -> str | None:
    """Return the node at which a culprit's error can first be seen."""
    writers = (
        address_of(graph.producers[name]) for name in culprit.tensors if name in graph.producers
    )
    return next(writers, addresses_of(culprit)[-1] if culprit.nodes else None)


def error_curve_of(comparison: Comparison) -> ErrorCurve:
    graph = run_of(comparison).graph
    steps = {node.name: position + 1 for node, position in graph.positions.items()}
    total = [
        Point(steps[each.node], each.total_db, each.node)
        for each in _along_the_line(comparison)
        if each.node and each.node in steps and each.total_db is not None
    ]
    local = [
        Point(steps[each.node], each.local_db, each.node)
        for each in comparison.tensors
        if each.status == "created" or not comparison.culprits
        if each.node and each.node in steps and each.local_db is not None
        if each.local_db != EXACT_DB
    ]
    marked = [
        (rank, Point(steps[node], culprit.total_db, node))
        for rank, culprit in enumerate(comparison.culprits[:MARKED_CULPRITS], 1)
        if (node := last_node(graph, culprit)) and node in steps and culprit.total_db is not None
    ]
    figures = [point.db for point in (*total, *local)]
    ticks = _ticks(figures, [point.db for _, point in marked])
    return ErrorCurve(len(steps), thinned(total), thinned(local), marked, ticks)


def _along_the_line(comparison: Comparison) -> Iterator[TensorResult]:
    """Shapes, masks and side branches go on matching, and would turn the line into a comb."""
    outputs = set(comparison.model.graph.outputs)
    has_rounded = has_parted = False
    for each in comparison.tensors:
        if each.total_db is None:
            continue
        is_exact, is_match = each.total_db == EXACT_DB, each.status == "match"
        if each.name in outputs or not ((is_exact and has_rounded) or (is_match and has_parted)):
            yield each
        has_rounded, has_parted = has_rounded or not is_exact, has_parted or not is_match


def thinned(points: Sequence[Point], most: int = MOST_POINTS) -> list[Point]:
    """Keep the worst of each stretch."""
    stretch = max(1, math.ceil(len(points) / most))
    stretches = groupby(enumerate(points), key=lambda item: item[0] // stretch)
    return [min((point for _, point in items), key=lambda p: p.db) for _, items in stretches]


def _ticks(figures: Sequence[float], marked: Sequence[float]) -> list[tuple[float, str]]:
    """The axis reaches the worst figure, but not the best few, which would flatten the rest."""
    every = [*figures, *marked]
    measured = sorted(db for db in every if RUINED_DB < db < EXACT_DB)
    if not measured:
        return [(0, "ruined" * (RUINED_DB in every)), (1, "exact")]
    usual = measured[min(int(len(measured) * _USUAL_SHARE), len(measured) - 1)]
    best = max([usual, *(db for db in marked if db < EXACT_DB)])
    low, high = (min(max(db, _WORST_DB), _BEST_DB) for db in (measured[0], best))
    gap = next(gap for gap in (5, 10, 20, 40, 50) if high - low <= 4 * gap)
    places = range(math.floor(low / gap) * gap, (math.floor(high / gap) + 1) * gap + 1, gap)
    ticks = [(float(place), signed(str(place))) for place in places]
    if measured[0] < ticks[0][0]:
        ticks[0] = ticks[0][0], f"≤ {ticks[0][1]}"
    if measured[-1] > ticks[-1][0]:
        ticks[-1] = ticks[-1][0], f"≥ {ticks[-1][1]}"
    if RUINED_DB in every:
        ticks.insert(0, (ticks[0][0] - gap, "ruined"))
    if EXACT_DB in every:
        ticks.append((ticks[-1][0] + gap, "exact"))
    return ticks
