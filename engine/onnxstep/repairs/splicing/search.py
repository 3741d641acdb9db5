"""Finds cheap cures that reach the target. The planner proposes, and whole runs decide."""

import bisect
import math
from collections.abc import Iterator, Sequence
from itertools import islice

from onnxstep.experiments.subsets import SubsetSearch
from onnxstep.repairs.samples import Sample
from onnxstep.repairs.splicing.planning import Planner
from onnxstep.repairs.splicing.regions import Region
from onnxstep.repairs.splicing.splicer import Cures
from onnxstep.repairs.splicing.trials import Trials

STRIDE = 0.7  # the share of the estimated loss that is left when the next run is due
RETHINKS = 3  # of a last step that was dear
DEAR = 0.1  # of the whole cost
PRUNING_TRIALS = 24
DOUBT = 1.1  # how far off an estimate may be


class Search:
    def __init__(self, planner: Planner, trials: Trials, samples: Sequence[Sample]) -> None:
        self.planner, self.trials, self.samples = planner, trials, samples

    def passes(self, cures: Cures) -> bool:
        return self.trials.measure(cures, self.samples).is_met

    def cheapest(self, start: Cures, most_size: float) -> Cures | None:
        """Return None if no file of that size reaches the target."""
        if self.passes(start):
            return start
        best, most_cost, planner = None, math.inf, self.planner
        for _ in range(RETHINKS + 1):
            start, found = self._first_to_pass(start, most_size, most_cost)
            if found is None:
                break
            # Several cheaper steps may be enough, although each gains less for its cost.
            best = self._pruned(found, planner.loss(start))
            most_cost = (1 - DEAR) * planner.cost(best)
            if planner.cost(start) >= most_cost:
                break
        return best

    def strides(self, start: Cures, most_size: float, stride: float = STRIDE) -> Iterator[Cures]:
        """Yield the cures at which the estimated loss has fallen by another stride."""
        for path in self._paths(start, most_size, math.inf, stride):
            yield path[-1]

    def _first_to_pass(
        self, start: Cures, most_size: float, most_cost: float
    ) -> tuple[Cures, Cures | None]:
        """Return the last cures that fail, and the next."""
        for path in self._paths(start, most_size, most_cost, STRIDE):
            if self.passes(path[-1]):
                first = bisect.bisect_left(path[:-1], True, key=self.passes)
                return [start, *path][first], path[first]
            start = path[-1]
        return start, None

    def _paths(
        self, start: Cures, most_size: float, most_cost: float, stride: float
    ) -> Iterator[list[Cures]]:
        planner, path = self.planner, list[Cures]()
        room = most_size
        if most_size < math.inf:
            room += planner.added_bytes(start) - self.trials.size(start)
        due = stride * planner.loss(start)
        for cures in planner.steps(start, room, most_cost):
            if most_size < math.inf and self.trials.size(cures) > most_size:
                break
            path.append(cures)
            if (loss := planner.loss(cures)) <= due:
                yield path
                path, due = [], stride * loss
        yield from islice([path], bool(path))

    def _pruned(self, cures: Cures, failing_loss: float) -> Cures:
        """Take back the cures that later ones have made needless, if the estimates allow any."""
        planner = self.planner

        def without(dropped: set[Region]) -> Cures:
            return planner.settled({x: cure for x, cure in cures.items() if x not in dropped})

        spare = [x for x in cures if planner.loss(without({x})) <= DOUBT * failing_loss]
        costs = {each: planner.cost_of(each, cures) for each in spare if without({each}) != cures}
        spare = sorted(costs, key=lambda x: planner.loss(without({x})) / max(costs[x], 1))

        def error(kept: frozenset[Region]) -> float:
            return self.trials.measure(without(set(spare) - kept), self.samples).error

        def worth(group: Sequence[Region]) -> float:
            return sum(max(costs[each], 1) for each in group)

        subsets = SubsetSearch(spare, error, self.trials.bench.goal.limit, PRUNING_TRIALS, worth)
        subsets.shrink([spare] if spare else [])
        return without(set(spare) - subsets.kept)
