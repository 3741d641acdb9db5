"""Writes a call of onnxruntime's float16 converter, and runs that very text to see what it gives.

The converter has faults that no list of nodes can avoid, so no figure is promised unmeasured.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from onnxstep.errors import Error
from onnxstep.experiments.metrics.goal import Measured
from onnxstep.experiments.spill import Scratch
from onnxstep.model.graph import Model, Node
from onnxstep.model.loader import load
from onnxstep.model.program import MAIN, parts_of
from onnxstep.programs.building import with_parts
from onnxstep.progress import Progress
from onnxstep.repairs.checking import file_size, started_peer
from onnxstep.repairs.float16 import converter_worker
from onnxstep.repairs.float16.block_list import block_list, plain_constants
from onnxstep.repairs.float16.mixed_precision import MixedPrecisionFinder, Rescue
from onnxstep.repairs.float16.writing import in_onnxruntime
from onnxstep.repairs.samples import beating, within_budget
from onnxstep.runtimes.adapters import RUNTIMES
from onnxstep.runtimes.child import Child
from onnxstep.runtimes.peer import Peer
from onnxstep.runtimes.serving import Job
from onnxstep.tensors.memory import free_memory
from onnxstep.wording import size_text

COPIES = 4  # of the model, that the converter holds at once
LARGEST_BYTES = 2**31  # of a protobuf message
SLACK = 1.25  # times the loss of a rescue that misses the target itself
# It makes several copies of each weight, for which glibc would take new pages every time.
_REUSING_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
_STAGE = "Trying onnxruntime's converter"


class Conversion(NamedTuple):
    code: list[str]
    status: str  # "works", "fails", or "untried"
    why: str = ""  # there are no figures
    metric: Measured | None = None  # of the converted model, as our executor runs it
    onnxruntime: Measured | None = None


class Converter:
    """Its process works beside ours: it opens the model at once, and converts from `begin` on."""

    def __init__(self, finder: MixedPrecisionFinder, memory: int | None = None) -> None:
        self._finder, self._scratch = finder, Scratch()
        self._why_not = _hindrance(finder.model, memory)
        words = [converter_worker.__name__, str(finder.model.path)]
        environment = {**_REUSING_MEMORY, **RUNTIMES["onnxruntime"].environment}
        self._child = Child("The converter", words, self._scratch.path(".log"), environment)
        if not self._why_not:
            self._child.start()

    def begin(self, rescue: Rescue) -> Callable[[Progress], Conversion]:
        """Return what waits for the first call that gives what the rescue does, or the plainest."""
        model = self._finder.model
        calls = _calls(parts_of(model)[MAIN], block_list(model, rescue.policy))
        if self._why_not:
            return lambda progress: Conversion(next(calls), "untried", self._why_not)
        jobs = ({"code": "\n".join(x), "target": str(self._scratch.path(".onnx"))} for x in calls)
        self._child.send(first := next(jobs))
        return partial(self._best, chain([first], jobs), rescue)

    def close(self) -> None:
        self._child.stop()
        self._scratch.close()

    def _best(self, jobs: Iterable[Job], rescue: Rescue, progress: Progress) -> Conversion:
        enough = -1 if rescue.metric.is_met else SLACK * rescue.metric.loss
        tried = []
        for job in jobs:
            code = job["code"].split("\n")
            try:
                with closing(started_peer()) as peer:
                    path = self._convert(job, progress)
                    ours, theirs = _measure(self._finder, path, peer, progress)
            except Error as error:
                tried.append(Conversion(code, "fails", str(error)))
                continue
            if all(each.is_met or each.loss <= enough for each in (ours, theirs)):
                return Conversion(code, "works", "", ours, theirs)
            tried.append(Conversion(code, "fails", "", ours, theirs))
        return min(tried, key=lambda each: each.metric is None)

    def _convert(self, job: Job, progress: Progress) -> Path:
        try:  # a slow conversion can be cancelled
            answer = self._child.ask(job, math.inf, partial(progress, _STAGE, 0, None))
        finally:
            self._child.stop()
        self._finder.model.check_unchanged()
        if why := answer.get("refused") or answer.get("crashed"):
            raise Error(f"it stops with {why.rstrip('.')}.")
        return Path(job["target"])


def try_converter(finder: MixedPrecisionFinder, rescue: Rescue, progress: Progress) -> Conversion:
    with closing(Converter(finder)) as converter:
        return converter.begin(rescue)(progress)


def _calls(model: Model, nodes: list[Node]) -> Iterator[list[str]]:
    yield _code(nodes)
    # Its own shape inference gives up on many models, and leaves tensors without a type.
    more = [each for each in plain_constants(model) if each not in nodes]
    yield _code([*more, *nodes], "use_symbolic_shape_infer=False")


def _code(nodes: Sequence[Node], *more_arguments: str) -> list[str]:
    names = dict.fromkeys(node.stored_name or node.outputs[0] for node in nodes)
    naming = [
        "for node in model.graph.node:  # the converter goes by name",
        "    node.name = node.name or node.output[0]",
    ]
    # Its default op_block_list would keep nodes wide that were tried narrow.
    return [
        "from onnxruntime.transformers.onnx_model import OnnxModel",
        *(naming if not all(node.stored_name for node in nodes) else []),
        "converted = OnnxModel(model)",
        "converted.convert_float_to_float16(",
        *[f"    {each}," for each in ("keep_io_types=True", "op_block_list=[]", *more_arguments)],
        "    node_block_list=[",
        *[f"        {_literal(name)}," for name in names],
        "    ],",
        ")",
    ]


def _literal(name: str) -> str:
    return json.dumps(name, ensure_ascii=False) if name.isprintable() else ascii(name)


def _hindrance(model: Model, memory: int | None) -> str:
    if not RUNTIMES["onnxruntime"].is_installed:
        return "onnxruntime is not installed."
    if find_spec("sympy") is None:
        return "it needs sympy, which is not installed."
    if len(parts_of(model)) > 1:
        return "it converts one file, and this run has several."
    if model.path is None:
        return "the model is not from a file."
    if (size := file_size(model) or 0) > min(LARGEST_BYTES, free_memory() // COPIES):
        return "the model is too large for that."
    if memory is not None and COPIES * size > memory:
        return f"it takes {size_text(COPIES * size)}, which is more than the memory budget."
    return ""


def _measure(
    finder: MixedPrecisionFinder, path: Path, peer: Peer, progress: Progress
) -> tuple[Measured, Measured]:
    converted = within_budget(with_parts(finder.model, {MAIN: load(path)}), finder.samples)
    theirs, why = in_onnxruntime(finder, converted, progress, peer)
    if theirs is None:
        raise Error(f"onnxruntime can't run what it makes: {why}")
    beat = beating(progress, _STAGE, 0, None)
    return finder.goal.measured([x.score(converted, None, beat) for x in finder.samples]), theirs
