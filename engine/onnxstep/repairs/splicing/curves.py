"""The models that a search made, as points of metric against size."""

import math
from collections.abc import Sequence

from onnxstep.repairs.samples import Sample
from onnxstep.repairs.splicing.results import Point, Restored
from onnxstep.repairs.splicing.search import Search
from onnxstep.repairs.splicing.splicer import Cures

MOST_POINTS = 12


def curve_through(search: Search, chosen: Cures, goes_beyond: bool) -> list[Cures]:
    """Return a few of the cures that were tried, each better than all that cost less."""

    def error(cures: Cures) -> tuple[float, float]:
        found = search.trials.measure(cures, search.samples)
        return found.error, found.loss

    cost, lowest = search.planner.cost, error({})
    front: list[Cures] = []
    for cures in sorted(search.trials.tried.values(), key=cost):
        if cures != chosen and cost(cures) >= cost(chosen) and not goes_beyond:
            continue
        is_in_order = (error(cures) > error(chosen)) == (cost(cures) < cost(chosen))
        if cures and (cures == chosen or (is_in_order and error(cures) < lowest)):
            front.append(cures)
            lowest = error(cures)
    step = math.ceil(len(front) / MOST_POINTS)
    return [each for place, each in enumerate(front) if place % step == 0 or each == chosen]


def point_of(search: Search, cures: Cures, samples: Sequence[Sample]) -> Point:
    planner, splicing = search.planner, search.trials.splicing
    restored = [
        Restored(
            region.addresses,
            region.scope.prefix + region.main.name,
            [node.op for node in region.ours],
            cures[region].weights if splicing.damages[region].has_weights else None,
            cures[region].is_quantised,
            planner.bytes_of({region: cures[region]}),
        )
        for region in sorted(cures, key=planner.harm, reverse=True)
        if region.main
    ]
    return Point(search.trials.size(cures), search.trials.measure(cures, samples), restored)
