"""The default metric: the decibels of the worst output, in the worst sample."""

from collections.abc import Sequence

from onnxstep.experiments.metrics.base import Metric, Outputs, Pair, Reading
from onnxstep.experiments.scores import Sum, loss_of, score
from onnxstep.tensors.metrics import EXACT_DB, RUINED_DB
from onnxstep.wording import decibels


class Sqnr(Metric):
    name, needs, best, worst = "sqnr", "an output", EXACT_DB, RUINED_DB

    def reads(self, outputs: Outputs, is_focused: bool) -> list[str]:
        return list(outputs)

    def measure(self, pair: Pair) -> Reading:
        found = score(*pair)
        return Reading((Sum("", found.db, 1),), loss_of(found.rank_db))

    def value(self, sums: Sequence[Sum]) -> float | None:
        return min((each.total for each in sums), default=None)

    def error(self, value: float) -> float:
        return loss_of(value)

    def text(self, value: float) -> str:
        return decibels(value)
