"""Each runtime in a child process of its own, timed on request.

The child imports its runtime, then answers each line on its input with the seconds of one run. The
first of those includes loading the model. A run's results are held until its clock has stopped.
"""

import os
import select
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from benchmarks.measuring import ROOT, all_cores, one_thread

Feed = dict[str, np.ndarray]
Load = Callable[[str, Feed], Callable[[], object]]  # opens a model, and returns what runs it


class FailedError(Exception):
    """A runtime refused a model, or crashed."""


class Contender:
    def __init__(self, runtime: str, model: Path, inputs: Path, is_parallel: bool = False) -> None:
        self._runtime = runtime
        self._child = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.contenders", runtime, model, inputs],
            cwd=ROOT,
            env=all_cores() if is_parallel else one_thread(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if runtime.startswith("onnxstep") else subprocess.DEVNULL,
            bufsize=0,
        )
        self.import_seconds = self._answer(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        with self._child:
            self._child.kill()

    def run(self, limit: float | None = None) -> float:
        """Return the seconds of a run, or raise TimeoutError once it has taken `limit`."""
        self._child.stdin.write(b"\n")
        return self._answer(limit)

    def _answer(self, limit: float | None) -> float:
        if not select.select([self._child.stdout], [], [], limit)[0]:
            raise TimeoutError
        if not (line := self._child.stdout.readline()):
            raise FailedError(self._runtime)
        return float(line)


def _onnxstep(by_step: bool = False) -> Load:
    from onnxstep import Session, load
    from onnxstep.debug.session import SessionHandle

    def run(model: Any, feed: Feed) -> Session:
        session = Session(model, feed)
        while by_step and session.step().reason == "step":
            pass
        stop, kept = session.resume(), SessionHandle(session).run
        if stop.reason != "end" or len(kept.store.results) != len(kept.history):
            raise RuntimeError(f"The run failed, or dropped tensors: {stop.message}")
        return session

    def open_model(path: str, feed: Feed) -> Callable[[], object]:
        model = load(path)
        return lambda: run(model, feed)

    return open_model


def _onnxruntime() -> Load:
    import onnxruntime

    def open_model(path: str, feed: Feed) -> Callable[[], object]:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", os.cpu_count()))
        # Its idle threads would spin into the next contender's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        return lambda: session.run(None, feed)

    return open_model


def _reference() -> Load:
    import onnx
    import onnx.reference.ops
    from onnx.reference import ReferenceEvaluator

    def open_model(path: str, feed: Feed) -> Callable[[], object]:
        evaluator = ReferenceEvaluator(onnx.load(path))
        return lambda: evaluator.run(None, feed)

    return open_model


def _tract() -> Load:
    import tract

    def open_model(path: str, feed: Feed) -> Callable[[], object]:
        model = tract.onnx().load(path)
        values = [feed[model.input_name(index)] for index in range(model.input_count())]
        for index, value in enumerate(values):
            kind = f"{value.dtype.kind}{value.itemsize * 8}"
            model.set_input_fact(index, ",".join([*map(str, value.shape), kind]))
        for index in range(model.output_count()):
            model.set_output_fact(index, None)
        runnable = model.into_model().into_runnable()
        return lambda: runnable.run(values)

    return open_model


_RUNTIMES: dict[str, Callable[[], Load]] = {
    "onnxstep": _onnxstep,
    "onnxstep-by-step": lambda: _onnxstep(by_step=True),
    "onnxruntime": _onnxruntime,
    "reference": _reference,
    "tract": _tract,
}


def _serve(runtime: str, model: str, inputs: str) -> None:
    feed, run, start = dict(np.load(inputs)), None, time.perf_counter()
    open_model = _RUNTIMES[runtime]()
    print(time.perf_counter() - start, flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        run = run or open_model(model, feed)
        results = run()
        seconds = time.perf_counter() - start
        del results
        print(seconds, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
