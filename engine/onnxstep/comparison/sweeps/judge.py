"""Compares one sample after another in this process, and keeps only a few figures of each."""

from collections.abc import Mapping

from onnxstep.comparison.results import Comparison, is_doubtful
from onnxstep.comparison.sweep_results import SampleResult
from onnxstep.comparison.sweeps.brief import Brief
from onnxstep.comparison.sweeps.tally import Judgement
from onnxstep.errors import Error, ModelChangedError
from onnxstep.execution.address import locate_node
from onnxstep.model.graph import Model
from onnxstep.progress import Progress
from onnxstep.runtimes.child import UnavailableError
from onnxstep.runtimes.peer import Peer
from onnxstep.tensors.values import Value

SESSIONS_SHARE = 0.3  # of the memory budget, for what a runtime keeps between samples
# No sample is the cause of these, so they end the sweep.
FATAL = (UnavailableError, ModelChangedError)


class Judge:
    """It is the very comparison that one sample would get alone, so the verdicts are the same."""

    def __init__(self, brief: Brief, budget: int) -> None:
        self._brief, self._budget = brief, budget
        settings, room = brief.runtime, int(budget * SESSIONS_SHARE)
        deployed = brief.against if isinstance(brief.against, Model) else brief.model
        self._peer = Peer(settings.runtime, deployed, room) if settings else None

    def judge(self, name: str, inputs: Mapping[str, Value], progress: Progress) -> Judgement:
        try:
            with self._brief.compare(inputs, self._budget, progress, self._peer) as comparison:
                return _judgement(name, comparison)
        except FATAL:
            raise
        except Exception as error:
            return Judgement.failed(name, cause(error))

    def close(self) -> None:
        if self._peer:
            self._peer.close()


def cause(error: Exception) -> str:
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for it."
    return f"This is a bug in onnxstep: {type(error).__name__}: {error}."


def _judgement(name: str, comparison: Comparison) -> Judgement:
    metric = comparison.metric
    result = SampleResult(name, comparison.verdict, comparison.output_db, metric=metric.number)
    for worst in comparison.culprits[:1]:
        result = result._replace(
            nodes=worst.nodes,
            impact_db=worst.impact_db,
            local_db=worst.local_db,
            failure=worst.failure,
        )
    for example in comparison.examples[:1]:
        result = result._replace(ours=example.ours, theirs=example.theirs)
    nodes = (node for each in comparison.culprits for node in each.nodes)
    blamed = list(dict.fromkeys(_site(comparison.model, node) for node in nodes))
    return Judgement(result, blamed, metric.scores, is_doubtful(comparison))


def _site(model: Model, address: str) -> str:
    return address if address in model.graph.by_name else locate_node(model, address).site
