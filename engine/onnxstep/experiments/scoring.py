"""Scores other outputs against one side's, by the goal, on what isn't padding."""

import re
from collections.abc import Iterable
from itertools import islice

import numpy as np

from onnxstep.errors import Error
from onnxstep.experiments.lists import Lists
from onnxstep.experiments.masks import Mask
from onnxstep.experiments.metrics.base import Outputs, Pair
from onnxstep.experiments.metrics.focus import focused, parse_focus
from onnxstep.experiments.metrics.goal import METRICS, Goal, Measured
from onnxstep.experiments.scores import RUINED, Score, Sum, db_of, output_db, score
from onnxstep.experiments.sides import Side
from onnxstep.tensors.metrics import RUINED_DB, as_table
from onnxstep.tensors.values import Tensor, describe
from onnxstep.wording import listed

PLAIN = Goal()
# Of the outputs that a metric fits, the ranks and the names of those that it is usual for.
_USUAL = {
    "detections": ((2, 3, 4), ""),
    "iou": ((4, 5), "mask|seg|logit|prob|^out$"),
    "kl": ((3,), "logit"),
    "embedding": ((2, 3), "hidden|embed|pooler"),
    "top1": ((1, 2), ""),
}


class Scorer:
    def __init__(self, side: Side, mask: str | None = None, goal: Goal = PLAIN) -> None:
        self.mask, self.lists, self.goal = Mask(side, mask), Lists(side), goal
        self._foci = [parse_focus(each, side.graph.outputs) for each in goal.focus]
        # The outputs that the goal is about, and their parts that the metric reads.
        self.needed, self._read = list(side.graph.outputs), list[str]()
        if not goal.is_plain:
            self._fit(side.outputs())

    def score(self, ours: Outputs, theirs: Outputs) -> Score:
        """Both may hold other tensors in the outputs' place. Then only their SQNR counts."""
        a, b = self.lists.matched(ours, theirs)
        whole = score(a, b, self.mask.over_each(a))
        if self.goal.is_plain or not theirs.keys() >= set(self.needed):
            return whole._replace(sums=(Sum("", whole.db, 1),) * self.goal.is_plain)
        pair = self.pair(ours, theirs)
        reading = pair and self.goal.metric.measure(pair)
        if not reading or not reading.sums:
            return RUINED._replace(db=whole.db)
        return Score(db_of(reading.loss), whole.db, reading.sums)

    def measured(self, ours: Outputs, theirs: Outputs) -> Measured:
        """There is no value unless all the outputs that the goal needs are there."""
        is_seen = ours and (self.goal.is_plain or ours.keys() >= set(self.needed))
        return self.goal.measured([self.score(ours, theirs)] if is_seen else [])

    def pair(self, ours: Outputs, theirs: Outputs) -> Pair | None:
        """Return what the metric reads, or None if that has a new NaN, Inf or shape."""
        ours, theirs = ({name: side[name] for name in self.needed} for side in (ours, theirs))
        if self.goal.metric.takes_any_shape:
            return self._narrowed(self._pair(ours, theirs))
        pair = self._pair(*self.lists.matched(ours, theirs))
        pair = Pair(
            _tables(pair.ours, pair.theirs), _tables(pair.theirs, pair.ours, True), pair.real
        )
        if any(np.shape(x) != np.shape(pair.theirs[n]) for n, x in _arrays(pair.ours)):
            return None
        pair = self._narrowed(pair)
        dbs = (output_db(x, pair.theirs[name], pair.real[name]) for name, x in pair.ours.items())
        return None if RUINED_DB in dbs else pair

    def suggestion(self, outputs: Outputs) -> list[str]:
        """Return a sentence on the metric that such outputs are usually judged by, if any is."""
        tables = _tables(outputs, outputs)
        usual = (
            f"To ask whether the predictions hold, judge these outputs by --metric {name}, "
            "with a --target."
            for name, (ranks, word) in _USUAL.items()
            for each in METRICS[name].reads(tables, False)
            if tables[each].ndim in ranks and re.search(word, each, re.I)
        )
        return list(islice(usual, 1))

    def _fit(self, outputs: Outputs) -> None:
        metric, is_focused = self.goal.metric, bool(self._foci)
        seen = outputs if metric.takes_any_shape else _tables(outputs, outputs)
        seen = self._narrowed(self._pair(seen, seen)).ours
        if not (read := metric.reads(seen, is_focused)):
            tables = _tables(seen, seen)
            fitting = [name for name, each in METRICS.items() if each.reads(tables, is_focused)]
            shapes = listed((f"'{name}' is {describe(x)}" for name, x in seen.items()), "", most=4)
            raise Error(
                f"The metric '{metric.name}' doesn't fit these outputs. It needs {metric.needs}, "
                f"but {shapes}. Those that fit are {listed(fitting, '', most=len(fitting))}."
            )
        self._read = read
        self.needed = list(dict.fromkeys(each.output for each in self._foci)) or read

    def _pair(self, ours: Outputs, theirs: Outputs) -> Pair:
        real = self.mask.over_each(ours).items()
        whole = {n: x if x is None else np.broadcast_to(x, ours[n].shape) for n, x in real}
        return Pair(ours, theirs, whole)

    def _narrowed(self, pair: Pair) -> Pair:
        pair = focused(pair, self._foci) if self._foci else pair
        return Pair(*({name: each[name] for name in self._read or each} for each in pair))


def _tables(outputs: Outputs, others: Outputs, is_second: bool = False) -> Outputs:
    return {name: as_table(x, others[name], is_second) for name, x in outputs.items()}


def _arrays(outputs: Outputs) -> Iterable[tuple[str, Tensor]]:
    return ((name, x) for name, x in outputs.items() if isinstance(x, np.ndarray))
