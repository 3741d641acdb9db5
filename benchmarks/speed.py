"""Running real models and keeping every tensor, beside onnxruntime, onnx.reference and tract.

Each runtime has a process of its own, with one thread. They take turns, and each figure is the
median of wall times. Models are fetched and prepared before any clock starts.

- Warm run: a new `Session` on a model that has run before, resumed to the end, which is checked
  to have kept every tensor. onnxruntime runs unoptimised, on a copy of the model in which every
  node's result is an output.
- All cores: the same warm run, with each runtime's threads on every core.
- Load and first run: the same two, from the file, each time in a new process. The file is in the
  system's cache. The imports come before the clock starts, and are given beside it.
- Second run: we keep large weights only from their second use, so that run pays for their memory.
  It is given on its own, and is not among the warm runs.
- onnx.reference runs the model as stored, and keeps every tensor by its nature. It is stopped if
  its first run outlasts a limit, and the ratio is then a lower bound against our own first run.
- tract runs optimised and keeps only the outputs. It shows what a deployment takes, and has no
  target.

`python -m benchmarks.speed MODEL...` measures any of the zoo's models.
"""

import statistics
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from benchmarks import zoo
from benchmarks.contenders import Contender, FailedError
from benchmarks.measuring import interleaved
from benchmarks.reporting import at_least, at_most, print_table
from onnxstep.wording import seconds_text

MODELS = (
    *("resnet50", "piper", "kokoro", "minilm", "minilm-int8"),
    *("smollm2", "t5", "t5_long", "vit", "mobilenet"),
)
WARM_TARGET, WARM_INT8_TARGET, PARALLEL_TARGET, REFERENCE_TARGET = 1.3, 1.6, 1.5, 4
FIRST_TARGET, FIRST_INT8_TARGET = 0.75, 1.0

STARTS = 5
ROUNDS = (9, 31)  # fewest and most; within those, as many as fit in WARM_SECONDS
WARM_SECONDS = 8
PEER_SECONDS = 8  # for a slow peer's first run, or six times our own if that is longer


class Figures(NamedTuple):
    """Seconds, by runtime."""

    imports: dict[str, float]
    first: dict[str, float]
    second: dict[str, float]
    warm: dict[str, float]
    parallel: dict[str, float]
    stopped: dict[str, float]  # the limit that a first run passed


def mark_every_tensor(source: Path, target: Path) -> Path:
    model = onnx.load(source)
    graph = model.graph
    made = [name for node in graph.node if node.op_type != "Constant" for name in node.output]
    known = {"", *(output.name for output in graph.output)}
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in made if name not in known)
    # onnxruntime maps external weights, so they stay external if that is how they came.
    onnx.save(model, target, save_as_external_data=any(source.parent.glob(f"{source.name}.data")))
    return target


def measure(name: str, folder: Path) -> Figures:
    path, inputs = zoo.path(name), folder / "inputs.npz"
    np.savez(inputs, **zoo.inputs(name))
    models = {"onnxstep": path, "onnxruntime": mark_every_tensor(path, folder / "marked.onnx")}
    imports, firsts = defaultdict(list), defaultdict(list)
    with ExitStack() as children:
        for _ in range(STARTS):
            children.close()
            running = {}
            for runtime, model in models.items():
                running[runtime] = children.enter_context(Contender(runtime, model, inputs))
                imports[runtime].append(running[runtime].import_seconds)
                firsts[runtime].append(running[runtime].run())
        figures = Figures(_medians(imports), _medians(firsts), {}, {}, {}, {})
        limit = max(PEER_SECONDS, 6 * figures.first["onnxstep"])
        for runtime in ("reference", "tract"):
            peer = children.enter_context(Contender(runtime, path, inputs))
            if _first_run(runtime, peer, limit, figures):
                running[runtime] = peer
        figures.second.update({runtime: each.run() for runtime, each in running.items()})
        figures.warm.update(_warm_runs(running, figures.second))
    figures.parallel.update(_parallel_runs(models, inputs))
    return figures


def _parallel_runs(models: dict[str, Path], inputs: Path) -> dict[str, float]:
    with ExitStack() as children:
        running = {
            runtime: children.enter_context(Contender(runtime, model, inputs, is_parallel=True))
            for runtime, model in models.items()
        }
        trial = {runtime: min(each.run(), each.run()) for runtime, each in running.items()}
        return _warm_runs(running, trial)


def _medians(samples: dict[str, list[float]]) -> dict[str, float]:
    return {runtime: statistics.median(seconds) for runtime, seconds in samples.items()}


def _first_run(runtime: str, peer: Contender, limit: float, figures: Figures) -> bool:
    try:
        figures.first[runtime] = peer.run(limit)
    except TimeoutError:
        figures.stopped[runtime] = limit
        peer.stop()
    except FailedError:
        pass
    return runtime in figures.first


def _warm_runs(running: dict[str, Contender], trial: dict[str, float]) -> dict[str, float]:
    """A peer that takes seconds is timed only once, so that the others can have many turns."""
    slow = [runtime for runtime in ("reference", "tract") if trial.get(runtime, 0) > 1]
    quick = {runtime: each.run for runtime, each in running.items() if runtime not in slow}
    rounds = int(np.clip(WARM_SECONDS / sum(trial[runtime] for runtime in quick), *ROUNDS))
    return trial | interleaved(quick, rounds)


def _peer(figures: Figures, runtime: str) -> str:
    if runtime in figures.stopped:
        return f"first run over {seconds_text(figures.stopped[runtime])}"
    return seconds_text(figures.warm[runtime]) if runtime in figures.warm else "fails"


def _warm_row(name: str, figures: Figures) -> list[str]:
    ours, theirs = figures.warm["onnxstep"], figures.warm["onnxruntime"]
    ratio = at_most(ours / theirs, WARM_INT8_TARGET if "int8" in name else WARM_TARGET)
    return [name, seconds_text(ours), seconds_text(theirs), ratio, _peer(figures, "tract")]


def _parallel_row(name: str, figures: Figures) -> list[str]:
    ours, theirs = figures.parallel["onnxstep"], figures.parallel["onnxruntime"]
    return [name, seconds_text(ours), seconds_text(theirs), at_most(ours / theirs, PARALLEL_TARGET)]


def _first_row(name: str, figures: Figures) -> list[str]:
    ours, theirs = figures.first["onnxstep"], figures.first["onnxruntime"]
    ratio = at_most(ours / theirs, FIRST_INT8_TARGET if "int8" in name else FIRST_TARGET)
    imports = map(seconds_text, figures.imports.values())
    second = seconds_text(figures.second["onnxstep"])
    return [name, seconds_text(ours), seconds_text(theirs), ratio, " and ".join(imports), second]


def _reference_row(name: str, figures: Figures) -> list[str]:
    ours, ratio = figures.warm["onnxstep"], ""
    if theirs := figures.warm.get("reference"):
        ratio = at_least(theirs / ours, REFERENCE_TARGET)
    elif limit := figures.stopped.get("reference"):
        ratio = f"over {at_least(limit / figures.first['onnxstep'], REFERENCE_TARGET)}"
    return [name, seconds_text(ours), _peer(figures, "reference"), ratio]


def main(names: tuple[str, ...] = MODELS) -> None:
    results = {}
    for name in names:
        print(f"Timing {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            try:
                results[name] = measure(name, Path(folder))
            except FailedError as error:
                print(f"{name} is left out, since {error} failed on it", file=sys.stderr)
    pair = ["Model", "onnxstep", "onnxruntime", "Ratio"]
    for title, header, row in [
        ("Warm run, every tensor kept", [*pair, "tract, outputs only"], _warm_row),
        ("The same on all cores", pair, _parallel_row),
        ("Load and first run", [*pair, "Their imports", "Our second run"], _first_row),
        ("Against onnx.reference", [*pair[:2], "onnx.reference", "Times faster"], _reference_row),
    ]:
        print_table(title, header, [row(*each) for each in results.items()])
    if len(results) < len(names):
        sys.exit(1)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]) or MODELS)
