"""The arbiter: could rounding alone have made a region's results differ this much?

The region is run again in float64, and with its operands shaken by a few ULPs. How far those runs
move each element is how far two honest implementations may be apart there.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Literal

from onnxstep.comparison import operators
from onnxstep.comparison.envelopes import HOPELESS, Envelope
from onnxstep.comparison.pairing import Pairing
from onnxstep.comparison.shaking import Shaker, is_narrow
from onnxstep.comparison.shortcuts import Shortcut, shortcuts
from onnxstep.comparison.tolerance import Grade
from onnxstep.execution.failures import NodeError
from onnxstep.experiments.regions import Region
from onnxstep.experiments.scores import score
from onnxstep.experiments.sides import RunNode
from onnxstep.tensors import dtypes, metrics
from onnxstep.tensors.values import Tensor, Value

ROUNDING = "rounding"
# Each shake is tried both ways, so that a value near a threshold is sure to cross it. There are
# more only while their value looks like another combination of the jumps that were seen.
SHAKES, MOST_SHAKES = 3, 8
MARGIN, TIGHT_MARGIN = 4, 2  # the second for narrow types, and for nodes known to be changed
SHORTCUT_MARGIN = 1.5
SHORTCUT_DB = 20  # no coarser arithmetic comes further than this
STEPS_SHARE, STEPS_COUNT = 0.1, 2  # of quantised values that may be one step out
NEARER_DB = 6
QUESTION_FACTOR = 30  # times the tolerance, beyond which an error is no question of rounding
WIPED_OUT_DB = 6
QUANTISED_DB = 60  # which a tensor that is rounded to 8 bits doesn't reach
SPREAD = 3  # times its peak, which the norm of an error in a few elements stays below

_Pairs = list[tuple[Tensor, Tensor]]


class Arbiter:
    def __init__(self, pairing: Pairing, region: Region, grade: Grade) -> None:
        self._pairing, self._region, self._grade = pairing, region, grade
        self._margin = TIGHT_MARGIN if is_narrow(grade) or grade.strict else MARGIN
        self._rounds = any(node.op not in operators.EXACT for node in region.nodes)
        self._shakes: dict[tuple[int, int], list[dict[str, Value]]] = {}

    def excuse(self, name: str, local: Value, theirs: Value) -> str | None:
        """Return what explains a difference: ROUNDING, or a shortcut that a runtime may take."""
        pairing = self._pairing
        if not pairing.tolerance.is_default or not (self._rounds or is_narrow(self._grade)):
            return None
        pairs = metrics.tensor_pairs(local, theirs)
        if pairs is None:  # a threshold can decide a shape, as before NonZero
            trials = (x for seed in range(SHAKES) for x in self._shaken(name, seed))
            is_seen = any(pairing.agrees(name, x, theirs, self._grade) for x in trials)
            return ROUNDING if is_seen else None
        gap = metrics.gap(local, theirs, pairing.mask.over(name, local))
        if gap.noise == math.inf or self._skips_rounding(gap):
            return None
        if operators.quantises(pairing.graph.producers[name]) and _is_a_step_out(pairs):
            return ROUNDING
        if not self._is_far_out(name, local, gap) and self._is_rounding(name, local, pairs):
            return ROUNDING
        may_cut_corners = not pairing.source.is_our_executor and gap.db > SHORTCUT_DB
        return self._shortcut(name, local, theirs, pairs) if may_cut_corners else None

    def nearer(self, name: str, local: Value, theirs: Value) -> Literal["ours", "theirs"] | None:
        """Where rounding is the question, say which side is clearly nearer to a float64 run."""
        pairs, mask = metrics.tensor_pairs(local, theirs), self._pairing.mask.over(name, local)
        if not self._rounds or not pairs or self._pairing.source.is_our_executor:
            return None
        worst = score({name: local}, {name: theirs}, {name: mask}).rank_db
        if 10 ** (-worst / 20) > QUESTION_FACTOR * self._grade.rtol(*pairs[0]):
            return None
        if (truth := self._truth.get(name)) is None:
            return None
        lead = metrics.sqnr(truth, local, mask) - metrics.sqnr(truth, theirs, mask)
        return "ours" if lead > NEARER_DB else "theirs" if lead < -NEARER_DB else None

    @cached_property
    def _truth(self) -> dict[str, Value]:
        pairing, region = self._pairing, self._region
        try:
            return pairing.precise.run_nodes(region.nodes, pairing.given, region.outputs)
        except NodeError:  # some operators have no float64 form
            return {}

    def _skips_rounding(self, gap: metrics.Gap) -> bool:
        """IEEE fixes every bit of a sum, so a narrow one with nothing in common is no accident."""
        only_sums = all(node.op in ("Add", "Sub") for node in self._region.nodes)
        return is_narrow(self._grade) and only_sums and gap.db < WIPED_OUT_DB

    def _is_far_out(self, name: str, local: Value, gap: metrics.Gap) -> bool:
        """Where nothing jumps and the error is spread, one shake shows that it is no rounding."""
        if any(x.op not in operators.CONTINUOUS for x in self._region.nodes):
            return False
        is_coarse = gap.db < QUANTISED_DB and not is_narrow(self._grade)
        if is_coarse and self._pairing.source.has_quantised(name):  # which needs no shake at all
            return True
        if gap.noise <= SPREAD * gap.peak:
            return False
        mask = self._pairing.mask.over(name, local)
        moves = (metrics.gap(local, trial, mask).noise for trial in self._shaken(name, 0))
        return gap.noise > HOPELESS * next(moves, math.inf)

    def _is_rounding(self, name: str, local: Value, pairs: _Pairs) -> bool:
        envelopes = self._envelopes(name, pairs)
        # After quantisation, every value is a sum of jumps.
        is_exacting = not any(map(operators.quantises, self._region.nodes))
        for seed in range(MOST_SHAKES):
            widen(envelopes, local, list(self._shaken(name, seed)))
            if not seed and any(each.is_hopeless for each in envelopes):
                return False
            if not seed and self._rounds and name in self._truth:
                widen(envelopes, local, [self._truth[name]])
            if all(each.covers(self._margin, is_exacting) for each in envelopes):
                return True
            if seed >= SHAKES - 1 and not all(x.covers(self._margin, False) for x in envelopes):
                break
        return False

    def _shortcut(self, name: str, local: Value, theirs: Value, pairs: _Pairs) -> str | None:
        for shortcut in shortcuts(self._pairing.ours, self._region.nodes):
            for trial in (made[name] for made in self._trial(shortcut.run_node)):
                if self._pairing.agrees(name, trial, theirs, self._grade):
                    return shortcut.what
                envelopes = self._envelopes(name, pairs)
                widen(envelopes, local, [trial])
                is_reached = all(each.reaches(SHORTCUT_MARGIN) for each in envelopes)
                if is_reached and self._has_fingerprint(shortcut, name, trial, envelopes):
                    return shortcut.what
        return None

    def _has_fingerprint(
        self, shortcut: Shortcut, name: str, trial: Value, envelopes: list[Envelope]
    ) -> bool:
        if shortcut.run_gain is None:
            return True
        gains = (metrics.tensor_pairs(x[name], trial) for x in self._trial(shortcut.run_gain))
        pairs = next(gains, None) or []

        def decoys(place: int) -> Iterator[Tensor]:
            runs = (x for seed in range(SHAKES) for x in islice(self._shaken(name, seed), 1))
            alike = filter(None, (metrics.tensor_pairs(trial, run) for run in runs))
            return (each[place][1] for each in alike)

        return len(pairs) == len(envelopes) and all(
            envelopes[place].resembles(*pair, decoys(place)) for place, pair in enumerate(pairs)
        )

    def _envelopes(self, name: str, pairs: _Pairs) -> list[Envelope]:
        return [Envelope(a, b, self._pairing.mask.over(name, a), self._grade) for a, b in pairs]

    def _shaken(self, name: str, seed: int) -> Iterator[Value]:
        for strength in (1, -1):
            made = self._shakes.get((seed, strength))
            if made is None:
                shaker = Shaker(self._pairing.ours, lambda _: self._grade, seed, strength)
                made = self._trial(shaker.run_node)
            if not seed or len(self._region.outputs) > 1:  # those that are asked for again
                self._shakes[seed, strength] = made
            yield from (each[name] for each in made)

    def _trial(self, run_node: RunNode) -> list[dict[str, Value]]:
        pairing, region = self._pairing, self._region
        with suppress(NodeError):  # shaken floats may have been on their way to being a shape
            return [pairing.ours.run_nodes(region.nodes, pairing.given, region.outputs, run_node)]
        return []


def widen(envelopes: Sequence[Envelope], ours: Value, trials: Sequence[Value]) -> None:
    """Give each of a value's envelopes its own tensor from some trials."""
    moved = [pairs for trial in trials if (pairs := metrics.tensor_pairs(ours, trial))]
    for place, envelope in enumerate(envelopes):
        envelope.widen(*(pairs[place][1] for pairs in moved))


def _is_a_step_out(pairs: _Pairs) -> bool:
    """A wrong zero point, or rounding down, also moves values by one step: but half or more."""
    if len(pairs) != 1 or not dtypes.is_integer(pairs[0][0].dtype):
        return False
    whole = metrics.gap(*pairs[0])
    return whole.peak <= 1 and round(whole.noise**2) <= max(STEPS_SHARE * whole.size, STEPS_COUNT)
