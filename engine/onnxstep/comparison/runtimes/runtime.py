"""Runs models, or pieces of them, in another runtime."""

import importlib.util
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from onnx import AttributeProto, GraphProto, TensorProto, helper

from onnxstep.comparison.cutting import Piece, type_of_value, with_outputs
from onnxstep.comparison.runtimes import wire
from onnxstep.comparison.runtimes.child import Child
from onnxstep.comparison.runtimes.worker import LEVELS
from onnxstep.comparison.spill import Scratch, Stored
from onnxstep.errors import Error, suggestion
from onnxstep.model.export import external, inline, model_to_proto
from onnxstep.model.graph import Weight
from onnxstep.model.parsing import encode
from onnxstep.model.saving import SMALLEST_EXTERNAL
from onnxstep.progress import Progress, no_progress
from onnxstep.tensors.proto import stored_size, to_bytes
from onnxstep.tensors.values import Value

RUNTIMES = ("onnxruntime", "tract", "reference")
DEFAULT_SECONDS = 60.0
MESSAGE_LENGTH = 400
Failure = Literal["refused", "crashed", "hung"]

_FAILURES: tuple[Failure, ...] = ("refused", "crashed", "hung")
_ALIGNMENT = 4096
_SEEDED = re.compile("Random(Normal|Uniform)(Like)?|Multinomial|Bernoulli")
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
    """Large weights are written once, to a file that every piece of the model refers to."""

    def __init__(self, settings: Settings, seconds: float | None) -> None:
        self.settings = settings
        self.seconds = seconds  # for one run
        self.progress: Progress = no_progress
        self.stage = f"Running {settings.label}"
        self.scratch = Scratch()
        self.child = Child(settings.runtime, self.scratch.path(".log"))
        self._weights = self.scratch.path(".data")
        self._offsets: dict[Weight, int] = {}
        self._runs = 0

    def run(
        self,
        piece: Piece,
        settings: Settings,
        *,
        optimised: Path | None = None,
        verbose: bool = False,
        profiling: Profiling | None = None,
    ) -> Outcome:
        """Run a piece. onnxruntime can save the graph that it made of it, or log how it did so."""
        model_file, input_file, output_file = (self.scratch.path(x) for x in (".onnx", "", ""))
        tick = partial(self.progress, self.stage, self._runs, None)
        self._runs += 1
        try:
            tick()
            job = {
                "model": str(model_file),
                "inputs": self._write(piece, model_file, input_file, profiling is not None),
                "input_file": str(input_file),
                "output_file": str(output_file),
                "optimised_file": optimised and str(optimised),
                "verbose": verbose,
                "profiling": profiling and vars(profiling),
                **vars(settings),
            }
            answer = self.child.ask(job, self.seconds or DEFAULT_SECONDS, tick)
        finally:
            Outcome(files=[model_file, input_file]).discard()
        return _outcome(answer, piece, output_file)

    def close(self) -> None:
        self.child.stop()
        self.scratch.close()

    def _write(
        self, piece: Piece, model_file: Path, input_file: Path, by_address: bool
    ) -> dict[str, Any]:
        model = piece.model
        if self.settings.runtime == "tract":  # it wants every size, and trusts no name for one
            types = {name: type_of_value(value) for name, value in piece.inputs.items()}
            model = with_outputs(model, model.graph.outputs, types)
        try:
            proto = model_to_proto(model, self._write_weight)
            _seed(proto.graph)
            if by_address:
                _name_by_address(proto.graph)
            if self.settings.runtime == "tract":
                _forget_shapes(proto.graph)
            model_file.write_bytes(encode(proto))
            with input_file.open("wb") as stream:
                return {name: wire.encode(value, stream) for name, value in piece.inputs.items()}
        except OSError as error:
            raise Error(
                f"Can't write to {model_file.parent}: {error.strerror}. "
                "Free some space, or set TMPDIR to a larger disk."
            ) from error

    def _write_weight(self, weight: Weight, proto: TensorProto) -> None:
        size = 0 if weight.dtype.hasobject else stored_size(weight.dtype, weight.shape)
        if size < SMALLEST_EXTERNAL:
            inline(weight, proto)
            return
        if weight not in self._offsets:
            with self._weights.open("ab") as stream:
                stream.write(bytes(-stream.tell() % _ALIGNMENT))
                self._offsets[weight] = stream.tell()
                stream.write(to_bytes(weight.load()).data)
        place = {"location": self._weights.name, "offset": self._offsets[weight], "length": size}
        external(weight, proto, **place)


def _outcome(answer: dict[str, Any], piece: Piece, file: Path) -> Outcome:
    for failure in _FAILURES:
        if failure in answer:
            text = _SOURCE_PLACE.sub("", " ".join(answer[failure].split()))
            text = text.replace(f"{file.parent}/", "").rstrip(". ")
            return Outcome({}, failure, text[:MESSAGE_LENGTH] + "…" * (len(text) > MESSAGE_LENGTH))
    values = wire.decode(answer["outputs"], partial(Stored, file))
    return Outcome(dict(zip(piece.model.graph.outputs, values, strict=False)), files=[file])


def _seed(graph: GraphProto) -> None:
    """Make random operators draw the same in every run, so that runs can be told apart."""
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                _seed(attribute.g)
        is_random = _SEEDED.fullmatch(node.op_type) and not node.domain
        is_dropout = node.op_type == "Dropout" and len(node.input) > 2
        if (is_random or is_dropout) and all(each.name != "seed" for each in node.attribute):
            seed = zlib.crc32("".join(node.output).encode(errors="replace")) % 2**20
            node.attribute.append(helper.make_attribute("seed", seed if is_dropout else seed * 1.0))


def _name_by_address(graph: GraphProto, prefix: str = "") -> None:
    """A profile doesn't say which graph a node is in, and names repeat between graphs."""
    for node in graph.node:
        node.name = prefix + node.name
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                _name_by_address(attribute.g, f"{node.name}/{attribute.name}/")


def _forget_shapes(graph: GraphProto) -> None:
    del graph.value_info[:]
    for output in graph.output:
        output.ClearField("type")
