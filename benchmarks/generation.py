"""SmolLM2, token by token: the time beside onnxruntime's, the memory, and going back.

The model is onnxruntime-genai's build, in float32 and in 4 bits. onnxruntime is optimised, and is
called in a plain loop. Our time is that of a `Session`, which can step back, and of `onnxstep.run`.
All have one thread, have run before and take turns, and each figure is the median of CPU times.

Memory is the peak of a process of its own, weights included, after so many tokens. Going back is
the slowest of several jumps from the end, each with the reading of a tensor late in that call.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import onnxstep
from benchmarks import loops, zoo
from benchmarks.llm_builder import HEAD_SIZE, KEY_HEADS
from benchmarks.measuring import interleaved, usage_of
from benchmarks.reporting import at_most, print_table

PROMPT = [6403, 1980, 253, 655, 28, 665, 436]  # "Once upon a time, there was"
TIMED, ROUNDS = 48, 5
LENGTHS = (64, 128, 256)
JUMPS = (254, 200, 3, 129, 64, 17, 240)
TARGET, BACK_TARGET = 1.25, 16


def _cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def _session(model: onnxstep.Model, count: int, memory: str | None = None) -> onnxstep.Session:
    return onnxstep.Session(model, np.array([PROMPT]), generate=count, memory=memory)


def _token_seconds() -> dict[str, float]:
    full, small = (onnxstep.load(zoo.path(x)) for x in ("smollm2_builder_fp32", "smollm2_builder"))
    theirs = loops.session_of(full.path)
    ways = {
        "onnxruntime": partial(loops.greedy, theirs, PROMPT, TIMED, (KEY_HEADS, HEAD_SIZE)),
        "run": partial(onnxstep.run, full, np.array([PROMPT]), generate=TIMED),
        "session": lambda: _session(full, TIMED).resume(),
        "run, 4 bits": partial(onnxstep.run, small, np.array([PROMPT]), generate=TIMED),
        "session, 4 bits": lambda: _session(small, TIMED).resume(),
    }
    first = {name: work() for name, work in ways.items()}
    if first["run"]["tokens"].tolist() != [first["onnxruntime"]]:
        raise RuntimeError("Our tokens are not onnxruntime's.")
    if first["run, 4 bits"]["tokens"].size < TIMED:
        raise RuntimeError("The text ended early, so the times don't compare.")
    times = interleaved({name: partial(_cpu_seconds, work) for name, work in ways.items()}, ROUNDS)
    return {name: seconds / TIMED for name, seconds in times.items()}


def _long_run(memory: str | None) -> None:
    """Print the figures of one long generation, in a process that does nothing else."""
    session = _session(onnxstep.load(zoo.path("smollm2_builder_fp32")), LENGTHS[-1], memory)
    session.seek_call(1)
    peaks, seconds = [], []
    for length in LENGTHS:
        done = session.call or 0
        spent = _cpu_seconds(partial(session.seek_call, length - 1))
        if session.call != length - 1:
            raise RuntimeError("The text ended early.")
        seconds.append(spent / (length - 1 - done))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peaks.append(peak * (1 if sys.platform == "darwin" else 1024))

    def look(number: int) -> None:
        session.seek_call(number)
        session.tensor("/model/layers.29/mlp/down_proj/MatMul/output_0")

    print(json.dumps([peaks, seconds, max(_cpu_seconds(partial(look, n)) for n in JUMPS)]))


def main() -> None:
    times = _token_seconds()
    rows = [["onnxruntime", f"{1e3 * times['onnxruntime']:.1f} ms", "", "", ""]]
    for way, title in (("run", "`onnxstep.run`"), ("session", "`Session`")):
        full, small = times[way], times[f"{way}, 4 bits"]
        wide = [f"{1e3 * full:.1f} ms", at_most(full / times["onnxruntime"], TARGET)]
        rows.append([title, *wide, f"{1e3 * small:.1f} ms", at_most(small / full, 1)])
    header = ["", "float32", "÷ onnxruntime", "4 bits", "÷ float32"]
    print_table(f"Time a token, over {TIMED} tokens", header, rows)
    rows = []
    for memory in ("1GB", None):
        code = f"from benchmarks.generation import _long_run; _long_run({memory!r})"
        peaks, seconds, back = json.loads(usage_of([sys.executable, "-c", code]).output)
        pairs = zip(peaks, seconds, strict=True)
        figures = [f"{peak / 1e6:.0f} MB, {1e3 * each:.0f} ms" for peak, each in pairs]
        rows.append([memory or "default", *figures, at_most(back / min(seconds), BACK_TARGET)])
    header = ["`--memory`", *(f"{n} tokens" for n in LENGTHS), "Going back, in tokens"]
    print_table("Peak memory, and time a token", header, rows)
