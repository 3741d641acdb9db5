"""Child processes that judge samples. A sample that brings one down costs only itself."""

import io
import json
import math
import queue
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from onnxstep.comparison.sweeps.tally import Judgement
from onnxstep.errors import Error
from onnxstep.experiments.spill import no_room, overwrite
from onnxstep.runtimes import wire
from onnxstep.runtimes.child import Child
from onnxstep.tensors.values import Value

_WORKER = f"{__package__}.worker"
# How BLAS rounds depends on its threads. With one, the size of a pool changes no figure.
_ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class Parcel(NamedTuple):
    """A sample that has been read, so that whoever judges it needs none of its files."""

    name: str
    inputs: str  # JSON that describes the values
    data: bytes  # of their tensors

    @classmethod
    def of(cls, name: str, values: Mapping[str, Value]) -> "Parcel":
        stream = io.BytesIO()
        inputs = {key: wire.encode(value, stream) for key, value in values.items()}
        return cls(name, json.dumps(inputs), stream.getvalue())


class ProcessPool:
    """Up to `size` threads may call `judge` at once. The budget is for all of them together."""

    def __init__(self, brief: Mapping[str, Any], folder: Path, size: int, budget: int) -> None:
        brief_file = folder / "brief.json"
        brief_file.write_text(json.dumps(brief))
        words = [_WORKER, str(brief_file), str(budget // size)]
        environment = {**_ONE_THREAD, "TMPDIR": str(folder)}  # one that is killed can't tidy up
        self._size, self._closing = size, threading.Event()
        self._idle: queue.LifoQueue[tuple[Child, Path]] = queue.LifoQueue()
        for number in range(size):
            child = Child("A worker", words, folder / f"{number}.log", environment)
            self._idle.put((child, folder / f"{number}.sample"))

    def judge(self, parcel: Parcel) -> Judgement:
        child, file = self._idle.get()
        try:
            self._check_open()
            overwrite(file, parcel.data)
            job = {"name": parcel.name, "inputs": json.loads(parcel.inputs), "file": str(file)}
            answer = child.ask(job, math.inf, self._check_open)
        except OSError as error:
            raise no_room(file.parent, error) from error
        finally:
            self._idle.put((child, file))
        if "crashed" in answer:
            return Judgement.failed(parcel.name, f"Its worker crashed: {answer['crashed']}")
        return Judgement.from_json(answer)

    def close(self) -> None:
        """End every process, busy or not."""
        self._closing.set()
        members = [self._idle.get() for _ in range(self._size)]
        for member in members:
            member[0].stop()
            self._idle.put(member)  # for a thread that is still waiting, so that it finds out

    def _check_open(self) -> None:
        if self._closing.is_set():
            raise Error("The sweep has ended.")
