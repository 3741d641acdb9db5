"""Reads the profile that onnxruntime writes when `enable_profiling` is set."""

import json
import math
from bisect import bisect_right
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onnxstep.errors import Error
from onnxstep.profile.records import RuntimeKernel, RuntimeProfile
from onnxstep.profile.timing import quartile_range
from onnxstep.tensors.decoding import decode, glimpse
from onnxstep.tensors.values import Shape

_SUFFIX = "_kernel_time"
_MOST_EVENTS = 1_000_000  # where onnxruntime stops recording
_RUNS_GRAPHS = {"If", "Loop", "Scan", "BeamSearch", "GreedySearch", "Sampling"}
_ADVICE = "onnxruntime writes one when SessionOptions.enable_profiling is set."


class _Event(NamedTuple):
    start: float  # in microseconds
    length: float
    name: str
    details: dict[str, Any]

    @property
    def end(self) -> float:
        return self.start + self.length


def read_profile(path: Path) -> RuntimeProfile:
    """Return the kernels' times. With several runs in the file, the first is the warm-up."""
    events = _read_events(path)
    try:
        runs = _runs(events)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise Error(f"'{path}' is not an onnxruntime profile. {_ADVICE}") from None
    if not runs and len(events) >= _MOST_EVENTS:
        raise Error(f"onnxruntime stopped recording after {_MOST_EVENTS:,} kernels, in mid-run.")
    if not runs:
        raise Error(f"'{path}' holds no times of onnxruntime's nodes. {_ADVICE}")
    notes = ["The profile holds one run, so its times include warming up."] * (len(runs) == 1)
    kernels, run_seconds = _gather(runs[1:] or runs)
    return RuntimeProfile(path.name, kernels, run_seconds, notes)


def _read_events(path: Path) -> list[Any]:
    try:
        if not path.is_file():
            raise Error(f"There is no profile file '{path}'. {_ADVICE}")
        with path.open("rb") as stream:
            # A model given by mistake is refused before all of it has been read.
            is_json = glimpse(stream.read(64)).lstrip().startswith(("[", "{"))
        decoded = decode(path.read_bytes()) if is_json else None
        events = decoded and json.loads(decoded.text, strict=False)
    except OSError as error:
        raise Error(f"Can't read '{path}': {error.strerror or error}.") from None
    except (ValueError, RecursionError):
        raise Error(f"'{path}' is not complete JSON. Did end_profiling() get to run?") from None
    events = events.get("traceEvents") if isinstance(events, dict) else events
    if not isinstance(events, list):
        raise Error(f"'{path}' is not an onnxruntime profile. {_ADVICE}")
    return events


def _runs(entries: list[Any]) -> list[list[_Event]]:
    """Split the kernels' events by the run that they were in, each in order of starting."""
    spans = sorted(_event(each)[:2] for each in entries if each.get("name") == "model_run")
    starts = [start for start, _ in spans]
    runs: list[list[_Event]] = [[] for _ in range(len(spans) or 1)]
    for entry in entries:
        if entry.get("cat") == "Node" and entry["name"].endswith(_SUFFIX):
            event = _event(entry)
            index = bisect_right(starts, event.start) - 1
            if not spans or (index >= 0 and event.start <= sum(spans[index])):
                runs[index].append(event)
    if not spans and len(entries) >= _MOST_EVENTS:
        return []
    return [sorted(run, key=lambda event: (event.start, -event.length)) for run in runs if run]


def _event(entry: dict[str, Any]) -> _Event:
    start, length = float(entry["ts"]), float(entry["dur"])
    if not math.isfinite(start + length) or length < 0:
        raise ValueError
    return _Event(start, length, entry["name"].removesuffix(_SUFFIX), dict(entry.get("args", {})))


def _gather(runs: list[list[_Event]]) -> tuple[list[RuntimeKernel], list[float]]:
    known: dict[tuple[RuntimeKernel | None, str, str], RuntimeKernel] = {}
    own: dict[RuntimeKernel, list[float]] = {}
    calls: Counter[RuntimeKernel] = Counter()
    for run, events in enumerate(runs):
        around: list[tuple[float, RuntimeKernel]] = []  # the loops and branches that are open
        for event in events:
            while around and (event.start >= around[-1][0] or event.end > around[-1][0]):
                around.pop()
            caller = around[-1][1] if around else None
            key = caller, event.name, str([event.details.get(k) for k in ("node_index", "op_name")])
            if key not in known:
                known[key] = _kernel(event, caller)
                own[known[key]] = [0.0] * len(runs)
            kernel = known[key]
            calls[kernel] += 1
            own[kernel][run] += event.length / 1e6
            if caller:
                own[caller][run] -= event.length / 1e6
            if kernel.op in _RUNS_GRAPHS:
                around.append((event.end, kernel))
    table = np.maximum(list(own.values()), 0)
    for kernel, median, spread in zip(own, np.median(table, 1), quartile_range(table), strict=True):
        kernel.own_seconds, kernel.spread = float(median), float(spread)
        kernel.calls = max(1, round(calls[kernel] / len(runs)))
    return list(own), table.sum(axis=0).tolist()


def _kernel(event: _Event, caller: RuntimeKernel | None) -> RuntimeKernel:
    op, provider = (str(event.details.get(key, "")) for key in ("op_name", "provider"))
    return RuntimeKernel(event.name, op, provider, caller, _first_shape(event.details))


def _first_shape(details: dict[str, Any]) -> Shape | None:
    try:
        [shape] = details["output_type_shape"][0].values()
        return tuple(map(int, shape))
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        return None
