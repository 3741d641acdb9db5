"""Compares one sample after another in this process, and keeps only a few figures of each."""

from collections.abc import Mapping

from onnxstep.comparison.sweeps.brief import Brief
from onnxstep.comparison.sweeps.results import Judgement
from onnxstep.errors import Error, ModelChangedError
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
        settings = brief.options.runtime_settings(brief.against)
        room = int(budget * SESSIONS_SHARE)
        self._peer = Peer(settings.runtime, brief.model, room) if settings else None

    def judge(self, name: str, inputs: Mapping[str, Value], progress: Progress) -> Judgement:
        try:
            with self._brief.compare(inputs, self._budget, progress, self._peer) as comparison:
                return Judgement.of(name, comparison)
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
