"""Times each node's kernel over repeated runs, with no debugger around it."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress
from time import perf_counter, thread_time

import numpy as np

from onnxstep.errors import Error, ModelError
from onnxstep.execution.machine import Machine, check_outputs_exist
from onnxstep.execution.scenario import Scenario
from onnxstep.model.graph import Model
from onnxstep.model.program import MAIN, Driver, parts_of
from onnxstep.profile.node_counts import NodeCounter
from onnxstep.profile.records import NodeProfile, Profile
from onnxstep.progress import Progress, no_progress
from onnxstep.tensors.values import Tensor
from onnxstep.wording import percent

DEFAULT_RUNS = 5
MOST_WAITING = 0.25  # of the time, before it is worth a warning
LEAST_JUDGED = 0.2  # seconds; some systems count CPU time in steps of 16 ms


def profile(
    model: Model, scenario: Scenario, runs: int = DEFAULT_RUNS, progress: Progress = no_progress
) -> Profile:
    """Run a model once to warm up and to count, then `runs` times to time it."""
    model.check_unchanged()
    check_outputs_exist(model.graph)
    _use_weights(model)
    rows, tick_rows = _warm_up(model, scenario, progress)
    ticks = len(tick_rows)
    samples, start, cpu_start = [], perf_counter(), thread_time()
    for run in range(runs):
        stage, seconds = f"Timing run {run + 1} of {runs}", array("d")
        for each in _kernel_times(Machine(model, scenario), ticks):
            seconds.append(each)
            progress(stage, run * ticks + len(seconds), runs * ticks)
        samples.append(np.bincount(tick_rows, np.array(seconds), len(rows)))
    notes = _disturbance(perf_counter() - start, thread_time() - cpu_start)
    table = np.stack(samples, axis=1)
    rows, table = _without_drivers(rows, table)
    run_seconds = table.sum(axis=0).tolist()
    _summarise(rows, table)
    graph = parts_of(model)[MAIN].graph
    return Profile(model.name, graph, _nested_order(rows), run_seconds, notes)


def _without_drivers(rows: list[NodeProfile], table: Tensor) -> tuple[list[NodeProfile], Tensor]:
    """The nodes that make a program's calls are ours, so those of its models take their place."""
    is_own = [not isinstance(row.node, Driver) for row in rows]
    for row in rows:
        if row.caller and isinstance(row.caller.node, Driver):
            row.caller = None
    return list(compress(rows, is_own)), table[is_own]


def quartile_range(samples: Tensor) -> Tensor:
    """Return the spread along the last axis, which one disturbed run doesn't move."""
    low, high = np.percentile(samples, [25, 75], axis=-1)
    return np.asarray(high - low)


def _use_weights(model: Model) -> None:
    """A weight is kept from its second use, which must be the warm-up and not a timed run."""
    for graph in model.graph.walk():
        for name in graph.weights.keys() & graph.consumers.keys():
            with suppress(ModelError):  # the run says so, if it needs that weight
                graph.weights[name].load()


def _warm_up(
    model: Model, scenario: Scenario, progress: Progress
) -> tuple[list[NodeProfile], Tensor]:
    counter = NodeCounter(Machine(model, scenario))
    while not counter.machine.finished:
        counter.advance()
        progress("Warming up", len(counter.tick_rows), None)
    return counter.rows, np.array(counter.tick_rows, np.intp)


def _kernel_times(machine: Machine, ticks: int) -> Iterator[float]:
    while ticks and not machine.finished:
        machine.advance()
        ticks -= 1
        yield machine.seconds
    if ticks or not machine.finished:
        raise Error(
            "The model took another path on the same inputs, so its runs can't be compared. "
            "A plugin's kernel must give the same result each time."
        )


def _disturbance(seconds: float, cpu_seconds: float) -> list[str]:
    if seconds < LEAST_JUDGED or (waiting := 1 - cpu_seconds / seconds) < MOST_WAITING:
        return []
    share = percent(waiting)
    return [f"The machine was busy: the runs waited {share} of the time, so times are high."]


def _summarise(rows: list[NodeProfile], table: Tensor) -> None:
    """Fill in the times from a table of each row's own seconds in each run."""
    if not rows:
        return
    medians, with_bodies = np.median(table, axis=1).tolist(), table.copy()
    indices = {row: index for index, row in enumerate(rows)}
    for row in reversed(rows):
        if row.caller:
            with_bodies[indices[row.caller]] += with_bodies[indices[row]]
    for row, median, spread in zip(rows, medians, quartile_range(with_bodies), strict=True):
        row.own_seconds, row.spread = median, float(spread)


def _nested_order(rows: list[NodeProfile]) -> list[NodeProfile]:
    """A branch that is first taken in a late iteration still belongs under its own node."""
    return [inner for row in rows if row.caller is None for inner in row.walk()]
