"""Where samples are judged: in this process, or in several of this machine's."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

from onnxstep.comparison.sweeps.brief import Brief, to_json
from onnxstep.comparison.sweeps.judge import Judge
from onnxstep.comparison.sweeps.process_pool import Parcel, ProcessPool
from onnxstep.comparison.sweeps.tally import Judgement
from onnxstep.errors import Error
from onnxstep.experiments.spill import Scratch
from onnxstep.model.graph import Model
from onnxstep.progress import Progress
from onnxstep.tensors.values import Value


class Pool(Protocol):
    """An Error from a pool, or from one of its futures, ends the sweep."""

    def room(self) -> int:
        """Return how many samples should be in hand at once."""

    def submit(self, name: str, inputs: Mapping[str, Value]) -> Future[Judgement]: ...

    def close(self) -> None: ...


class InPlace:
    def __init__(self, brief: Brief, budget: int, progress: Progress) -> None:
        self._judge, self._progress = Judge(brief, budget), progress

    def room(self) -> int:
        return 1

    def submit(self, name: str, inputs: Mapping[str, Value]) -> Future[Judgement]:
        future: Future[Judgement] = Future()
        future.set_result(self._judge.judge(name, inputs, self._progress))
        return future

    def close(self) -> None:
        self._judge.close()


class Processes:
    def __init__(self, brief: Brief, count: int, budget: int) -> None:
        self._count, self._scratch = count, Scratch()
        folder = self._scratch.path()
        folder.mkdir()
        self._processes = ProcessPool(to_json(brief, own_place), folder, count, budget)
        self._threads = ThreadPoolExecutor(count)

    def room(self) -> int:
        return 2 * self._count  # so that each has its next sample waiting

    def submit(self, name: str, inputs: Mapping[str, Value]) -> Future[Judgement]:
        return self._threads.submit(self._processes.judge, Parcel.of(name, inputs))

    def close(self) -> None:
        self._processes.close()
        self._threads.shutdown(cancel_futures=True)
        self._scratch.close()


def own_place(item: Model | Path) -> str:
    """Return where a model or a plugin is on this machine."""
    path = item.path if isinstance(item, Model) else item
    if path is None:
        raise Error("Another process can't open a model that is only in memory. Save it first.")
    return str(path.absolute())
