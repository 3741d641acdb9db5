"""What a comparison found, as plain data."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, Self

from onnxstep.comparison.call_results import CallsResult
from onnxstep.comparison.decision import Verdict
from onnxstep.comparison.source import Difference
from onnxstep.comparison.sweep_results import Sweep
from onnxstep.display import Displayed
from onnxstep.errors import Error
from onnxstep.execution.scenario import Scenario
from onnxstep.experiments.examples import Examples
from onnxstep.experiments.metrics.base import Example
from onnxstep.experiments.metrics.goal import Measured
from onnxstep.model.graph import Graph, Model, Node
from onnxstep.programs.walking import ENCODING, call_prefix
from onnxstep.tensors.metrics import Metrics
from onnxstep.tensors.values import Tensor, Value
from onnxstep.wording import printable

Status = Literal["match", "created", "inherited", "unchecked"]


@dataclass(frozen=True)
class TensorResult:
    name: str
    status: Status
    node: str | None = None  # which writes it; None for an input
    total_db: float | None = None  # our run against theirs
    local_db: float | None = None  # both given their values of the region's inputs
    max_abs: float | None = None  # of the total error
    reason: str = ""  # why it is unchecked
    their_name: str | None = None  # of its counterpart


@dataclass(frozen=True)
class OutputResult:
    """One of our outputs, against what the other side really returns."""

    name: str
    their_name: str | None
    status: Status
    sqnr_db: float | None = None  # of integers, by the share that changed
    reason: str = ""  # why it is unchecked


@dataclass(frozen=True)
class RegionResult:
    """The nodes that lead up to tensors which both sides have. No node is in two of these."""

    nodes: tuple[str, ...]
    tensors: tuple[str, ...]
    status: Status
    total_db: float | None = None
    local_db: float | None = None
    impact_db: float | None = None  # measured only for culprits


@dataclass(frozen=True)
class Culprit:
    """Nodes whose results differ although both sides gave them the same inputs."""

    nodes: tuple[str, ...]  # by address, at the first wrong execution. Empty if no node is at fault
    tensors: tuple[str, ...]
    ops: tuple[str, ...] = ()
    impact_db: float | None = None  # the outputs' SQNR with only this error let in
    local_db: float | None = None
    total_db: float | None = None
    reason: str = ""  # what differs, in a sentence or two
    metrics: Metrics | None = None  # of the local error, in the worst of `tensors`
    nearer: Literal["ours", "theirs"] | None = None  # to a float64 run
    failure: Literal["refused", "crashed", "hung"] | None = None  # then it gave no value
    level: str | None = None  # onnxruntime's first optimisation level that goes wrong
    optimizers: tuple[str, ...] = ()  # the fewest whose removal cures it
    remedy: str | None = None  # a runtime option that cures it, as KEY=VALUE
    source: str | None = field(default=None, compare=False)  # its line of PyTorch
    cause: str = ""  # what to call it, if not by its nodes or as an input
    rank_db: float | None = None  # which it ranks by: of the metric's loss, or the worst channels
    impact_metric: float | None = None  # the metric's value with only this error let in
    executions: int = 1  # in how many it is wrong
    worst: str | None = None  # the address of the node and execution with the largest local error
    first_call: int | None = None  # where a run has many calls of the model
    call: int | None = None  # the one that its tensors and figures are from
    part: str | None = None  # and the model that it is in: "model", "with_past" or "encoder"
    flips: bool | None = None  # whether it alone changes the choice at which the calls part


def addresses_of(culprit: Culprit) -> list[str]:
    """Return a culprit's nodes as the comparison's regions name them."""
    number = ENCODING if culprit.call is None else culprit.call
    return [call_prefix(number) * (culprit.part is not None) + name for name in culprit.nodes]


@dataclass(frozen=True)
class Deployment:
    """A second model's loss in two parts, each as the SQNR of the worst output."""

    runtime: str
    file_db: float | None  # of that model against ours, both on our kernels
    runtime_db: float | None  # of the runtime against our kernels, both running that model
    placement: Mapping[str, int]


class OurRun(NamedTuple):
    graph: Graph  # unrolled, so that its nodes and tensors are named by address
    scenario: Scenario  # as it was given
    adopted: frozenset[str]  # the tensors that follow from the other side's draws or picks


class Evidence(Protocol):
    """Both sides, kept for looking at afterwards."""

    def ours(self, name: str) -> Value: ...
    def theirs(self, name: str) -> Value: ...
    def local(self, name: str) -> Value: ...
    def metrics(self, name: str, local: bool) -> Metrics: ...
    def mask(self, name: str) -> Tensor | None: ...
    def reproduce(self, culprit: Culprit | None, folder: Path) -> str: ...
    def close(self) -> None: ...


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """Holds both sides' tensors, some in temporary files, until it is closed or forgotten."""

    model: Model
    our_side: str  # in words, with its precision and its edits
    against: str  # the other side, in words
    verdict: Verdict
    summary: str
    metric: Measured  # over all the samples, if there are several
    culprits: list[Culprit]  # worst first
    outputs: list[OutputResult]
    regions: list[RegionResult]  # in execution order
    tensors: list[TensorResult]  # by address, in execution order
    notes: list[str]
    differences: list[Difference]
    nodes_to_exclude: list[str]  # for onnxruntime's quantisers, the worst culprit's first
    sweep: Sweep | None = None  # of which this is the worst sample
    calls: CallsResult | None = None  # of a run of many calls
    deployment: Deployment | None = None  # of a second model that was run on a runtime too
    _providers: Mapping[Node, str] = field(kw_only=True, default_factory=dict)
    _run: OurRun = field(kw_only=True)
    _worst: Examples = field(kw_only=True)
    _is_doubtful: bool = field(kw_only=True)  # something that a match needs was not seen
    _evidence: Evidence = field(kw_only=True)
    # Reading a tensor may replay a run, and a page and a notebook may both be asking.
    _lock: threading.Lock = field(init=False, default_factory=threading.Lock)
    _closed: threading.Event = field(init=False, default_factory=threading.Event)

    @property
    def output_db(self) -> float | None:
        """The SQNR of the worst output."""
        return min((x.sqnr_db for x in self.outputs if x.sqnr_db is not None), default=None)

    @property
    def examples(self) -> list[Example]:
        """The rows or pictures where the metric is worst, as each side sees them."""
        return list(self._worst.rows)

    @property
    def placement(self) -> dict[str, int]:
        """How many nodes each provider or device ran, where a runtime tells."""
        found = self.deployment.placement if self.deployment else Counter(self._providers.values())
        return dict(found)

    @cached_property
    def by_name(self) -> Mapping[str, TensorResult]:
        return {each.name: each for each in self.tensors}

    @property
    def counts(self) -> dict[Status, int]:
        """The number of tensors of each status."""
        counts: dict[Status, int] = {"match": 0, "created": 0, "inherited": 0, "unchecked": 0}
        for each in self.tensors:
            counts[each.status] += 1
        return counts

    def ours(self, name: str) -> Value:
        with self._lock:
            return self._open().ours(name)

    def theirs(self, name: str) -> Value:
        """Return the other side's value of a tensor, or raise Error if it has none."""
        with self._lock:
            return self._open().theirs(name)

    def local(self, name: str) -> Value:
        """Return what we compute for a tensor from their values of those before it."""
        with self._lock:
            return self._open().local(name)

    def metrics(self, name: str, *, local: bool = False) -> Metrics:
        """Return every figure of a tensor's total error, or of its local one."""
        with self._lock:
            return self._open().metrics(name, local)

    def save_reproducer(
        self, folder: str | os.PathLike[str], culprit: Culprit | None = None
    ) -> str:
        """Write a reproducer of a culprit, by default the worst, and say what running it showed."""
        if culprit is not None and not isinstance(culprit, Culprit):
            raise Error("Give one of the comparison's culprits, such as culprits[1].")
        with self._lock, self.model.ledger.open():
            return self._open().reproduce(culprit or next(iter(self.culprits), None), Path(folder))

    def to_dict(self) -> dict[str, Any]:
        """Return what `onnxstep compare --json` prints."""
        lists: dict[str, list[Any]] = {
            "outputs": self.outputs,
            "culprits": self.culprits,
            "differences": self.differences,
            "regions": self.regions,
            "tensors": self.tensors,
        }
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "ours": self.our_side,
            "against": self.against,
            "output_db": self.output_db,
            "metric": self.metric.to_dict(),
            "examples": [each._asdict() for each in self.examples],
            "counts": self.counts,
            "placement": self.placement,
            "deployment": self.deployment and asdict(self.deployment, dict_factory=_plain),
            "notes": list(self.notes),
            "nodes_to_exclude": self.nodes_to_exclude,
            **{key: [asdict(x, dict_factory=_plain) for x in each] for key, each in lists.items()},
            **(self.calls.to_dict() if self.calls else {}),
            **(self.sweep.to_dict(self.sweep.worst) if self.sweep else {}),
        }

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._evidence.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Comparison: {printable(self.summary)}>"

    def _open(self) -> Evidence:
        if self._closed.is_set():
            raise Error("The comparison is closed, so its tensors are gone. Read them before that.")
        return self._evidence


def run_of(comparison: Comparison) -> OurRun:
    """It is for the page, and is not public."""
    return comparison._run


def providers_of(comparison: Comparison) -> Mapping[Node, str]:
    """Return who ran each of the model's nodes. It too is for the page."""
    return comparison._providers


def mask_of(comparison: Comparison, name: str) -> Tensor | None:
    """Return where a tensor's elements count, or None if they all do. It too is for the page."""
    with comparison._lock:
        return comparison._open().mask(name)


def worst_of(comparison: Comparison) -> Examples:
    """It is for drawing, and is not public."""
    return comparison._worst


def is_doubtful(comparison: Comparison) -> bool:
    return comparison._is_doubtful


def _plain(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Keep to strict JSON, which has no tuples and no infinity."""
    return {
        key: list(x) if isinstance(x, tuple) else None if x == float("inf") else x
        for key, x in fields
        if key != "gist"  # of a difference, whose message says it too
    }
