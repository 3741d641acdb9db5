"""What a sweep found, as plain data. No tensor of any sample is in it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from onnxstep.comparison.results import Comparison
from onnxstep.execution.address import locate_node
from onnxstep.model.graph import Model
from onnxstep.tensors.metrics import EXACT_DB
from onnxstep.wording import counted

Verdict = Literal["mismatch", "inconclusive", "match", "error"]

_WORST_FIRST: tuple[Verdict, ...] = ("mismatch", "inconclusive", "match", "error")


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


class Judgement(NamedTuple):
    result: SampleResult
    blamed: Sequence[str] = ()  # the nodes of all its culprits, worst first, without iterations

    @classmethod
    def of(cls, name: str, comparison: Comparison) -> "Judgement":
        result = SampleResult(name, comparison.verdict, comparison.output_db)
        for worst in comparison.culprits[:1]:
            result = result._replace(
                nodes=worst.nodes,
                impact_db=worst.impact_db,
                local_db=worst.local_db,
                failure=worst.failure,
            )
        nodes = (node for each in comparison.culprits for node in each.nodes)
        return cls(result, list(dict.fromkeys(_site(comparison.model, node) for node in nodes)))

    @classmethod
    def failed(cls, name: str, why: str) -> "Judgement":
        return cls(SampleResult(name, "error", error=why))


class CulpritCount(NamedTuple):
    node: str
    op: str
    samples: int  # in which it is to blame
    worst: int  # in which it is the worst culprit


@dataclass(frozen=True, eq=False)
class Sweep:
    samples: list[SampleResult]  # worst first, and then those that couldn't be compared
    culprits: list[CulpritCount]  # most often the worst first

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
        found = f"Mismatch in {wrong:,} of {total}" if wrong else f"No mismatch in {total}"
        if unsure := self.counts["inconclusive"]:
            found += f", and {unsure:,} inconclusive"
        return f"{found}; {failed:,} more could not be compared." if failed else f"{found}."

    def to_dict(self, analysed: str) -> dict[str, Any]:
        """Return the keys that go with the comparison of the sample `analysed`."""
        return {
            "sample": analysed,
            "samples": [each._asdict() for each in self.samples],
            "culprit_counts": [each._asdict() for each in self.culprits],
        }


class Tally:
    """Adds judgements up. The order in which they come makes no difference."""

    def __init__(self, names: Iterable[str]) -> None:
        self._results: dict[str, SampleResult | None] = dict.fromkeys(names)
        self._blamed: Counter[str] = Counter()
        self._worst: Counter[str] = Counter()
        self._ranks: Counter[str] = Counter()  # added up, to order nodes that are blamed as often
        self._shared: dict[tuple[str, ...], tuple[str, ...]] = {}  # a culprit may be a whole model
        self.counts: Counter[Verdict] = Counter()

    def add(self, judgement: Judgement) -> None:
        result, nodes = judgement.result, tuple(judgement.result.nodes)
        self._results[result.name] = result._replace(nodes=self._shared.setdefault(nodes, nodes))
        self._blamed.update(judgement.blamed)
        self._worst.update(judgement.blamed[: len(nodes)])
        self._ranks.update({node: rank for rank, node in enumerate(judgement.blamed)})
        self.counts[result.verdict] += 1

    def give_up(self, why: str) -> None:
        for name in [name for name, result in self._results.items() if result is None]:
            self.add(Judgement.failed(name, why))

    def sweep(self, model: Model) -> Sweep:
        places = {site: locate_node(model, site) for site in sorted(self._blamed)}
        culprits = [
            CulpritCount(site, x.graph.by_name[x.name].op, self._blamed[site], self._worst[site])
            for site, x in places.items()
        ]
        culprits.sort(key=lambda each: (-each.worst, -each.samples, self._ranks[each.node]))
        return Sweep(sorted(filter(None, self._results.values()), key=_severity), culprits)


def _site(model: Model, address: str) -> str:
    return address if address in model.graph.by_name else locate_node(model, address).site


def _severity(result: SampleResult) -> tuple[int, bool, float, float]:
    """Where no culprit reaches the outputs, their error is only rounding, and ranks nothing."""
    figures = (result.output_db, result.impact_db)
    outputs = next((db for db in figures if db is not None), math.inf)
    return (
        _WORST_FIRST.index(result.verdict),
        result.failure is None,
        math.inf if result.impact_db == EXACT_DB else outputs,
        math.inf if result.local_db is None else result.local_db,
    )
