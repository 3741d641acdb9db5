"""What a sweep found, as plain data. No tensor of any sample is in it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from onnxstep.comparison import decision
from onnxstep.experiments.metrics.goal import Measured
from onnxstep.wording import counted

Verdict = Literal["mismatch", "inconclusive", "match", "error"]


class SampleResult(NamedTuple):
    name: str
    verdict: Verdict
    output_db: float | None = None
    # These four are the worst culprit's.
    nodes: Sequence[str] = ()
    impact_db: float | None = None
    local_db: float | None = None
    failure: str | None = None
    error: str | None = None  # why it couldn't be compared
    metric: float | None = None
    # Where the metric is worst in it, what each side sees.
    ours: str | None = None
    theirs: str | None = None


class CulpritCount(NamedTuple):
    node: str
    op: str
    samples: int  # in which it is to blame
    worst: int  # in which it is the worst culprit


@dataclass(frozen=True, eq=False)
class Sweep:
    samples: list[SampleResult]  # worst first, and then those that couldn't be compared
    culprits: list[CulpritCount]  # most often the worst first
    metric: Measured  # over all that were compared
    verdict: decision.Verdict

    @cached_property
    def counts(self) -> Counter[Verdict]:
        return Counter(each.verdict for each in self.samples)

    @property
    def worst(self) -> str:
        return self.samples[0].name

    @property
    def compared(self) -> list[SampleResult]:
        return self.samples[: len(self.samples) - self.counts["error"]]

    @property
    def failed(self) -> list[SampleResult]:
        return self.samples[len(self.samples) - self.counts["error"] :]

    @property
    def summary(self) -> str:
        wrong, failed = self.counts["mismatch"], self.counts["error"]
        total = counted(len(self.samples) - failed, "sample")
        unsure = self.counts["inconclusive"]
        if self.metric.target is not None:
            found = f"{self.verdict.capitalize()} over {total}: the {self.metric.standing}"
        else:
            found = f"Mismatch in {wrong:,} of {total}" if wrong else f"No mismatch in {total}"
        found += f", and {unsure:,} inconclusive" * bool(unsure)
        found += f"; {failed:,} more could not be compared." if failed else "."
        is_untold = self.metric.target is None and not self.metric.goal.is_plain
        return found + f" The {self.metric.standing}." * is_untold

    def to_dict(self, analysed: str) -> dict[str, Any]:
        """Return the keys that go with the comparison of the sample `analysed`."""
        return {
            "sample": analysed,
            "samples": [each._asdict() for each in self.samples],
            "culprit_counts": [each._asdict() for each in self.culprits],
        }
