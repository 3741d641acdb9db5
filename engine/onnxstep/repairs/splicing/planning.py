"""The order in which to cure regions: the most loss removed for the least cost.

Cost is bytes. Work that is left in float counts for so little that it mostly breaks ties.
"""

import heapq
import math
from collections import ChainMap, Counter
from collections.abc import Hashable, Iterator
from functools import cache, cached_property

from onnxstep.repairs.splicing.cures import WHOLE, Cure
from onnxstep.repairs.splicing.estimates import Estimates
from onnxstep.repairs.splicing.pairs import Splicing
from onnxstep.repairs.splicing.regions import Region
from onnxstep.repairs.splicing.splicer import Cures

ALL_WORK = 0.01  # the share of the file's bytes that doing all the work in float is worth
CURE_BYTES = 150  # what any cure costs, so that fewer are better
LEAST_GAIN = 0.02  # of a region's loss, for a cure to count as one

Move = dict[Region, Cure]


class Planner:
    def __init__(self, splicing: Splicing, estimates: Estimates) -> None:
        self._regions, self._damages, self._estimates = (
            splicing.regions,
            splicing.damages,
            estimates,
        )
        self._stored = cache(splicing.stored)
        self._users, sizes = self._weights({})
        self._base = sum(sizes.values())
        self._price = ALL_WORK * self._base / max(sum(each.work for each in self._regions), 1)

    def loss(self, cures: Cures) -> float:
        return sum(self._estimates.loss(each, cures.get(each)) for each in self._estimates.harmful)

    def harm(self, region: Region) -> float:
        return self._estimates.loss(region, None)

    def bytes_of(self, move: Move) -> int:
        """Return what some cures add to the copy, if no other is made."""
        return self._bytes_of(move, {}, self._users)

    def added_bytes(self, cures: Cures) -> int:
        return sum(self._weights(cures)[1].values()) - self._base

    def cost(self, cures: Cures) -> float:
        work = sum(each.work for each in self._regions if self._is_float(each, cures))
        return max(self.added_bytes(cures), 0) + self._price * work + CURE_BYTES * len(cures)

    def cost_of(self, region: Region, cures: Cures) -> float:
        """Return what one cure adds to the others."""
        return self.cost(cures) - self.cost(
            {x: cure for x, cure in cures.items() if x is not region}
        )

    def steps(
        self, cures: Cures, most_bytes: float = math.inf, most_cost: float = math.inf
    ) -> Iterator[Cures]:
        """Yield ever more cures. The last are the whole original, if the limits allow."""
        while move := self._best_move(cures, most_bytes, most_cost):
            yield (cures := self.settled({**cures, **move}))
        whole = dict.fromkeys(self._regions, WHOLE)
        if (
            cures != whole
            and self.added_bytes(whole) <= most_bytes
            and self.cost(whole) <= most_cost
        ):
            yield whole

    def settled(self, cures: Cures) -> Cures:
        """Drop each rounding that lies between float nodes, since it saves nothing."""
        found = dict(cures)
        for region in self._regions:
            cure, damage = found.get(region), self._damages[region]
            is_rounded = region.is_rounded and (cure is None or cure.is_quantised)
            if not is_rounded or not self._is_float(region, found):
                continue
            is_unwanted = all(self._is_float(x, found) or not x.is_rounded for x in region.readers)
            if is_unwanted and (cure or not damage.is_narrower_than_a_byte):
                found[region] = Cure((cure or damage.plainest).weights)
        return found

    def _best_move(self, cures: Cures, most_bytes: float, most_cost: float) -> Move | None:
        """A cure is taken to be perfect until it comes first, and only then measured."""
        users, sizes = self._weights(cures)
        room = most_bytes - (sum(sizes.values()) - self._base), most_cost - self.cost(cures)
        heap = []
        for place, move in enumerate(self._moves(cures)):
            added = self._bytes_of(move, cures, users)
            cost = max(added, 0) + self._price * self._work_of(move, cures) + CURE_BYTES
            if added <= room[0] and cost <= room[1]:
                heap.append((-self._gain(move, cures) / cost, place, cost, move))
        heapq.heapify(heap)
        while heap and heap[0][0] < 0:
            _, place, cost, move = heapq.heappop(heap)
            if not (
                unknown := [each for each in move.items() if not self._estimates.is_known(*each)]
            ):
                return move
            self._estimates.measure(*unknown[0])
            heapq.heappush(heap, (-self._gain(move, cures) / cost, place, cost, move))
        return None

    def _moves(self, cures: Cures) -> Iterator[Move]:
        for region in self._estimates.harmful:
            for cure in (each for each in self._damages[region].cures if each != cures.get(region)):
                # An integer operator would only round the result again.
                readers = region.readers if region.is_rounded and not cure.is_quantised else ()
                rounding = (
                    x for x in readers if x not in cures and self._damages[x].reads_integers
                )
                yield {region: cure} | {each: self._damages[each].plainest for each in rounding}
                if tied := [x for x in self._tied[region] if cure in self._damages[x].cures]:
                    yield dict.fromkeys([region, *tied], cure)

    @cached_property
    def _tied(self) -> dict[Region, list[Region]]:
        """The others with each region's largest weight, which goes only once none needs it."""
        sharing: dict[Hashable, list[Region]] = {}
        for region in self._regions:
            sizes = self._stored(region, None) if self._damages[region].has_weights else {}
            sharing.setdefault(max(sizes, key=sizes.__getitem__, default=region), []).append(region)
        return {x: [y for y in group if y is not x] for group in sharing.values() for x in group}

    def _gain(self, move: Move, cures: Cures) -> float:
        loss, [(first, cure), *others] = self._estimates.loss, move.items()
        now = loss(first, cures.get(first))
        if now - loss(first, cure) <= LEAST_GAIN * now:
            return 0.0
        known = (each for each in others if self._estimates.is_known(*each))
        return (
            now
            - loss(first, cure)
            + sum(loss(x, cures.get(x)) - loss(x, other) for x, other in known)
        )

    def _weights(self, cures: Cures) -> tuple[Counter[Hashable], dict[Hashable, int]]:
        """Return how many regions need each thing that is stored, and its size."""
        stored = [self._stored(each, cures.get(each)) for each in self._regions]
        sizes = {key: size for each in stored for key, size in each.items()}
        return Counter(key for each in stored for key in each), sizes

    def _bytes_of(self, move: Move, cures: Cures, users: Counter[Hashable]) -> int:
        change, sizes = Counter[Hashable](), dict[Hashable, int]()
        for region, cure in move.items():
            before, after = self._stored(region, cures.get(region)), self._stored(region, cure)
            change.update(after.keys())
            change.subtract(before.keys())
            sizes |= before | after
        return sum(
            size * (bool(users[k] + change[k]) - bool(users[k])) for k, size in sizes.items()
        )

    def _work_of(self, move: Move, cures: Cures) -> int:
        after, near = (
            ChainMap(move, dict(cures)),
            {*move, *(x for each in move for x in each.readers)},
        )
        return sum(
            x.work for x in near if self._is_float(x, after) and not self._is_float(x, cures)
        )

    def _is_float(self, region: Region, cures: Cures) -> bool:
        """Say whether the cures keep a region from working in the copy's narrow types."""
        if (cure := cures.get(region)) is None and self._damages[region].reads_integers:
            return False
        is_fed = any(
            x.is_rounded and x in cures and not cures[x].is_quantised for x in region.sources
        )
        return is_fed or (cure is not None and not cure.is_integer)
