"""Runs models, or pieces of them, in another runtime."""

import importlib.util
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from onnxstep.errors import Error, ModelError, suggestion
from onnxstep.experiments.cutting import Piece, cut, with_sizes_fixed
from onnxstep.experiments.regions import Region
from onnxstep.experiments.sides import Fetch
from onnxstep.experiments.spill import Scratch, Stored, no_room
from onnxstep.model.graph import Model
from onnxstep.model.loader import load
from onnxstep.progress import Progress, no_progress
from onnxstep.runtimes import wire
from onnxstep.runtimes.peer import Peer, Place, Places, Written
from onnxstep.runtimes.worker import LEVELS
from onnxstep.tensors.values import Value

RUNTIMES = ("onnxruntime", "tract", "reference")
DEFAULT_SECONDS = 60.0
MESSAGE_LENGTH = 400
Failure = Literal["refused", "crashed", "hung"]

_FAILURES: tuple[Failure, ...] = ("refused", "crashed", "hung")
# Where in its own source a runtime gave up, which tells the user nothing.
_SOURCE_PLACE = re.compile(r"\[ONNXRuntimeError\] : \d+ : |\S+\.(?:cc|h):\d+ .*?\)(?: const)? ")


@dataclass(frozen=True)
class Settings:
    runtime: str
    level: str | None = None  # these three are onnxruntime's
    provider: str = "CPUExecutionProvider"
    disabled: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        if self.level is None:
            return "onnx.reference" if self.runtime == "reference" else self.runtime
        where = "" if self.provider.lower().startswith("cpu") else f" on {self.provider}"
        return f"onnxruntime{'' if self.level == 'all' else f':{self.level}'}{where}"

    @property
    def unoptimised(self) -> "Settings":
        return replace(self, level=self.level and "none", disabled=())


@dataclass(frozen=True)
class Profiling:
    """Asks onnxruntime to run several times, and to write its profile of them."""

    file: str
    runs: int
    threads: int  # 0 leaves it to onnxruntime


@dataclass
class Outcome:
    values: Mapping[str, Value] = field(default_factory=dict)  # tensors are `Stored`
    failure: Failure | None = None
    message: str = ""
    files: list[Path] = field(default_factory=list)
    places: Places = field(default_factory=dict)

    @property
    def kernels(self) -> frozenset[str]:
        """The operators of the optimised graph, if that was asked for."""
        return frozenset(each.op for each in self.places.values())

    def discard(self) -> None:
        for path in self.files:
            path.unlink(missing_ok=True)


def is_runtime(text: object) -> bool:
    return isinstance(text, str) and text.partition(":")[0] in RUNTIMES


def settings_for(text: str, provider: str | None) -> Settings:
    runtime, colon, level = text.partition(":")
    if runtime != "onnxruntime" and (colon or provider):
        raise Error(
            f"Only onnxruntime has levels and providers. Compare against '{runtime}' alone."
        )
    if colon and level not in LEVELS:
        hint = suggestion(level, LEVELS) or f" The levels are {', '.join(LEVELS)}."
        raise Error(f"onnxruntime has no optimisation level '{level}'.{hint}")
    if runtime != "reference" and importlib.util.find_spec(runtime) is None:
        raise Error(f"{runtime} is not installed. Add it with: pip install 'onnxstep[{runtime}]'")
    if runtime != "onnxruntime":
        return Settings(runtime)
    return Settings(runtime, level or "all", provider or Settings.provider)


class Runtime:
    """Holds the results of one comparison's runs. A `peer` that it is lent is left running."""

    def __init__(self, settings: Settings, seconds: float | None, peer: Peer | None = None) -> None:
        self.settings = settings
        self.seconds = seconds  # for one run
        self.progress: Progress = no_progress
        self.stage = f"Running {settings.label}"
        self.scratch = Scratch()
        self._peer, self._is_lent = peer or Peer(settings.runtime), peer is not None
        self.child = self._peer.child
        self._runs = 0

    def cut(self, model: Model, region: Region, fetch: Fetch) -> Piece:
        """tract refuses a shape that comes as an input, though it takes the whole model."""
        piece = cut(model, region, fetch)
        return with_sizes_fixed(piece, model) if self.settings.runtime == "tract" else piece

    def run(
        self,
        piece: Piece,
        settings: Settings,
        *,
        recurs: bool = False,
        with_places: bool = False,
        verbose: bool = False,
        profiling: Profiling | None = None,
    ) -> Outcome:
        """Run a piece. If it `recurs` in the next comparison, a lent peer keeps its session.

        onnxruntime can say what graph it made of the piece, or log how it did so.
        """
        peer = self._peer
        input_file, output_file, graph_file = (self.scratch.path(x) for x in ("", "", ".onnx"))
        tick = partial(self.progress, self.stage, self._runs, None)
        self._runs += 1
        try:
            tick()
            written, inputs = self._write(piece, input_file, profiling is not None)
            key = f"{written.digest} {settings}" if recurs and written.digest else None
            places = peer.places.get(key or "")
            needs_graph = with_places and places is None
            job = {
                "model": str(peer.model_file),
                "inputs": inputs,
                "input_file": str(input_file),
                "output_file": str(output_file),
                "optimised_file": str(graph_file) if needs_graph else None,
                "keep": key and {"key": key, "size": written.size, "room": peer.room},
                "verbose": verbose,
                "profiling": profiling and vars(profiling),
                **vars(settings),
            }
            answer = self.child.ask(job, self.seconds or DEFAULT_SECONDS, tick)
            if needs_graph and "outputs" in answer:
                places = _places(graph_file)
                if key:
                    peer.remember(key, places)
        finally:
            Outcome(files=[input_file, graph_file, Path(f"{graph_file}.data")]).discard()
        return replace(self._outcome(answer, piece, output_file), places=places or {})

    def rest(self) -> None:
        """Give back the child's memory. It starts again when it is needed."""
        if not self._is_lent:
            self.child.stop()

    def close(self) -> None:
        self.scratch.close()
        if not self._is_lent:
            self._peer.close()

    def _write(
        self, piece: Piece, input_file: Path, by_address: bool
    ) -> tuple[Written, dict[str, Any]]:
        try:
            with input_file.open("wb") as stream:
                inputs = {name: wire.encode(value, stream) for name, value in piece.inputs.items()}
            return self._peer.write(piece, by_address), inputs
        except OSError as error:
            raise no_room(input_file.parent, error) from error

    def _outcome(self, answer: dict[str, Any], piece: Piece, file: Path) -> Outcome:
        for failure in _FAILURES:
            if failure in answer:
                text = _SOURCE_PLACE.sub("", " ".join(answer[failure].split()))
                text = text.replace(str(self._peer.model_file), "the model").rstrip(". ")
                ending = "…" * (len(text) > MESSAGE_LENGTH)
                return Outcome({}, failure, text[:MESSAGE_LENGTH] + ending)
        values = wire.decode(answer["outputs"], partial(Stored, file))
        return Outcome(dict(zip(piece.model.graph.outputs, values, strict=False)), files=[file])


def _places(path: Path) -> Places:
    try:
        graph = load(path).graph
    except ModelError:
        return {}
    return {
        name: Place(node.op, node.domain, sorted(each.op for each in graph.consumers.get(name, ())))
        for name, node in graph.producers.items()
    }
