"""Runs models, or pieces of them, in another runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from onnxstep.errors import Error, ModelError
from onnxstep.experiments.cutting import Piece, cut, with_sizes_fixed
from onnxstep.experiments.regions import Region
from onnxstep.experiments.sides import Fetch
from onnxstep.experiments.spill import Scratch, Stored, loaded, no_room
from onnxstep.model.graph import Model
from onnxstep.model.loader import load
from onnxstep.progress import Progress, no_progress
from onnxstep.runtimes import wire
from onnxstep.runtimes.adapter import Arithmetic
from onnxstep.runtimes.child import UnavailableError
from onnxstep.runtimes.peer import Peer, Place, Places, Written
from onnxstep.runtimes.settings import Settings
from onnxstep.tensors.values import Value

DEFAULT_SECONDS = 60.0
MESSAGE_LENGTH = 400
Failure = Literal["refused", "crashed", "hung"]

_FAILURES: tuple[Failure, ...] = ("refused", "crashed", "hung")


@dataclass(frozen=True)
class Profiling:
    """Asks a runtime to run several times, and to write its profile of them."""

    file: str
    runs: int
    threads: int  # 0 leaves it to the runtime


@dataclass
class Outcome:
    values: Mapping[str, Value] = field(default_factory=dict)  # tensors are `Stored`
    failure: Failure | None = None
    message: str = ""
    files: list[Path] = field(default_factory=list)
    places: Places = field(default_factory=dict)
    # What the adapter's `Watched` told.
    placement: Mapping[str, Sequence[str]] | None = None
    arithmetic: Arithmetic | None = None
    idle: str | None = None

    @property
    def kernels(self) -> frozenset[str]:
        """The operators of the optimised graph, if that was asked for."""
        return frozenset(op for each in self.places.values() for op in (each.op, *each.inside))

    def check_placement(self) -> None:
        """For a run of the whole model."""
        if self.idle:
            others = ", ".join(self.placement or ()) or "constant folding"
            raise UnavailableError(
                f"{self.idle} took none of the model's nodes, so it can't be judged. "
                f"All the work went to {others}."
            )

    def discard(self) -> None:
        for path in self.files:
            path.unlink(missing_ok=True)


class FailedRunError(Error):
    """A runtime gave no outputs. The message says why, and calls the runtime "it"."""


class Runtime:
    """Holds the results of one comparison's runs. A `peer` that it is lent is left running."""

    def __init__(self, settings: Settings, seconds: float | None, peer: Peer | None = None) -> None:
        self.settings, self.adapter = settings, settings.adapter
        self.version = ""  # known once it has answered
        self.seconds = seconds  # for one run
        self.progress: Progress = no_progress
        self.stage = f"Running {settings.label}"
        self.scratch = Scratch()
        self._peer, self._is_lent = peer or Peer(settings.runtime), peer is not None
        self.child = self._peer.child
        self._runs = 0

    def cut(self, model: Model, region: Region, fetch: Fetch) -> Piece:
        piece = cut(model, region, fetch)
        return with_sizes_fixed(piece, model) if self.adapter.needs_fixed_shapes else piece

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

        One with an optimiser can say what graph it made of the piece, or log how it did so.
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
                "builds": settings.builds,
                "inputs": inputs,
                "input_file": str(input_file),
                "output_file": str(output_file),
                "keep": key and {"key": key, "size": written.size, "room": peer.room},
                "options": {
                    **settings.options,
                    "optimised_file": str(graph_file) if needs_graph else None,
                    "verbose": verbose,
                    "profiling": profiling and vars(profiling),
                },
            }
            answer = self.child.ask(job, self.seconds or DEFAULT_SECONDS, tick)
            self.version = answer.get("version", self.version)
            if needs_graph and "outputs" in answer:
                places = _places(graph_file)
                if key:
                    peer.remember(key, places)
        finally:
            Outcome(files=[input_file, graph_file, Path(f"{graph_file}.data")]).discard()
        return replace(self._outcome(answer, piece, output_file), places=places or {})

    def outputs(self, model: Model, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Run a whole model as deployed, in a session that a lent peer keeps for the next time."""
        outcome = self.run(Piece(model, dict(inputs)), self.settings, recurs=True)
        if outcome.failure:
            raise FailedRunError(f"it {outcome.failure}: {outcome.message}.")
        try:
            outcome.check_placement()
            return {name: loaded(value) for name, value in outcome.values.items()}
        finally:
            outcome.discard()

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
                text = self.adapter.tidy(" ".join(answer[failure].split()))
                text = text.replace(str(self._peer.model_file), "the model").rstrip(". ")
                ending = "…" * (len(text) > MESSAGE_LENGTH)
                return Outcome({}, failure, text[:MESSAGE_LENGTH] + ending)
        values = wire.decode(answer["outputs"], partial(Stored, file))
        return Outcome(
            dict(zip(piece.model.graph.outputs, values, strict=False)),
            files=[file],
            placement=answer["placement"],
            arithmetic=answer["arithmetic"] and Arithmetic(*answer["arithmetic"]),
            idle=answer["idle"],
        )


def _places(path: Path) -> Places:
    try:
        graph = load(path).graph
    except ModelError:
        return {}
    return {
        name: Place(
            node.op,
            node.domain,
            sorted(each.op for each in graph.consumers.get(name, ())),
            frozenset(
                x.op for g in node.subgraphs.values() for inner in g.walk() for x in inner.nodes
            ),
        )
        for name, node in graph.producers.items()
    }
