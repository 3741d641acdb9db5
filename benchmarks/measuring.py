"""Timing, peak memory and child processes, shared by the benchmarks."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

K = TypeVar("K")

ROOT = Path(__file__).parent.parent

_THREAD_SETTINGS = (
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "RAYON_NUM_THREADS",
)

# A child's peak memory starts from that of the process that forked it, so a small one does that.
_LAUNCHER = """
import json, os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True)
output = child.stdout.read()
_, status, usage = os.wait4(child.pid, 0)
seconds = time.perf_counter() - start
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([seconds, usage.ru_utime + usage.ru_stime, peak, output]))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Usage(NamedTuple):
    """What a whole process took."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int  # resident, so mapped pages that were read count too
    output: str


def one_thread() -> dict[str, str]:
    """Return an environment in which BLAS and the peers' thread pools use one thread.

    It also lets Python cache bytecode, which an installed package has and a checkout may lack.
    """
    return {**os.environ, **dict.fromkeys(_THREAD_SETTINGS, "1"), "PYTHONDONTWRITEBYTECODE": ""}


def all_cores() -> dict[str, str]:
    return {name: x for name, x in one_thread().items() if name not in _THREAD_SETTINGS}


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleaved(measures: Mapping[K, Callable[[], float]], rounds: int) -> dict[K, float]:
    """Return each measure's median. They take turns, so that a slow spell falls on all alike."""
    rows = [[measure() for measure in measures.values()] for _ in range(rounds)]
    return dict(zip(measures, map(statistics.median, zip(*rows, strict=True)), strict=True))


def usage_of(
    command: Sequence[str | Path],
    checkout: Path | None = None,
    statuses: Collection[int] = (0,),
    threads: Callable[[], dict[str, str]] = one_thread,
) -> Usage:
    """Run a command to its end, or raise RuntimeError with what it said."""
    launch, environment = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)], threads()
    if checkout:
        environment["PYTHONPATH"] = os.pathsep.join(
            str(checkout.resolve() / x) for x in ("engine", "app")
        )
    done = subprocess.run(launch, cwd=ROOT, env=environment, capture_output=True, text=True)
    if done.returncode not in statuses:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return Usage(*json.loads(done.stdout))


def command_usage(
    words: Sequence[str | Path],
    checkout: Path | None = None,
    threads: Callable[[], dict[str, str]] = one_thread,
) -> Usage:
    """Run one of onnxstep's commands, of this version or another. It may find a fault."""
    return usage_of([sys.executable, "-m", "onnxstep_app", *words], checkout, (0, 1), threads)
