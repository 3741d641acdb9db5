"""The error along the run, as the points that the page's chart and the report's both draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from onnxstep.comparison.results import Comparison, Culprit
from onnxstep.model.graph import Graph
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB

MOST_POINTS = 500
MARKED_CULPRITS = 3

# Beyond these, a figure is drawn at the edge, so that it can't flatten all the others.
_WORST_DB, _BEST_DB = -40.0, 160.0


class Point(NamedTuple):
    step: int  # from 1, counting only the main graph's nodes
    db: float
    node: str


@dataclass(frozen=True)
class Course:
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
    writers = (graph.producers[name].name for name in culprit.tensors if name in graph.producers)
    return next(writers, culprit.nodes[-1] if culprit.nodes else None)


def course_of(comparison: Comparison) -> Course:
    graph = comparison.model.graph
    steps = {node.name: position + 1 for node, position in graph.positions.items()}
    total, local = [], []
    for each in comparison.tensors:
        if each.node is None or each.node not in steps:
            continue
        # Shapes and indices match exactly all along, and would turn the line into a comb.
        is_news = each.total_db != EXACT_DB or not total or each.name in graph.outputs
        if each.total_db is not None and is_news:
            total.append(Point(steps[each.node], each.total_db, each.node))
        counts = each.status == "created" or not comparison.culprits
        if each.local_db is not None and each.local_db != EXACT_DB and counts:
            local.append(Point(steps[each.node], each.local_db, each.node))
    marked = [
        (rank, Point(steps[node], culprit.total_db, node))
        for rank, culprit in enumerate(comparison.culprits[:MARKED_CULPRITS], 1)
        if (node := last_node(graph, culprit)) and node in steps and culprit.total_db is not None
    ]
    ticks = _ticks([point.db for point in (*total, *local, *(point for _, point in marked))])
    return Course(len(steps), _thinned(total), _thinned(local), marked, ticks)


def _thinned(points: Sequence[Point]) -> list[Point]:
    """Keep the worst of each stretch."""
    stretch = max(1, math.ceil(len(points) / MOST_POINTS))
    stretches = groupby(enumerate(points), key=lambda item: item[0] // stretch)
    return [min((point for _, point in items), key=lambda p: p.db) for _, items in stretches]


def _ticks(figures: Sequence[float]) -> list[tuple[float, str]]:
    measured = [db for db in figures if RUINED_DB < db < EXACT_DB]
    inside = [min(max(db, _WORST_DB), _BEST_DB) for db in measured]
    if not inside:
        return [(0, "ruined"), (1, "exact")] if RUINED_DB in figures else [(0, ""), (1, "exact")]
    low, high = min(inside), max(inside)
    gap = next(gap for gap in (5, 10, 20, 50) if high - low <= 4 * gap)
    places = range(math.floor(low / gap) * gap, (math.floor(high / gap) + 1) * gap + 1, gap)
    ticks = [(float(place), str(place).replace("-", "−")) for place in places]
    if min(measured) < ticks[0][0]:
        ticks[0] = ticks[0][0], f"≤ {ticks[0][1]}"
    if max(measured) > ticks[-1][0]:
        ticks[-1] = ticks[-1][0], f"≥ {ticks[-1][1]}"
    if RUINED_DB in figures:
        ticks.insert(0, (ticks[0][0] - gap, "ruined"))
    if EXACT_DB in figures:
        ticks.append((ticks[-1][0] + gap, "exact"))
    return ticks
