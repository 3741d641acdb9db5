"""A runtime's process, and the model files that it reads."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, helper

from onnxstep.experiments.cutting import Piece, type_of_value, with_outputs
from onnxstep.experiments.spill import Scratch
from onnxstep.model.export import external, inline, model_to_proto
from onnxstep.model.graph import Model, Weight
from onnxstep.model.parsing import encode
from onnxstep.model.saving import SMALLEST_EXTERNAL
from onnxstep.runtimes import worker
from onnxstep.runtimes.adapters import RUNTIMES
from onnxstep.runtimes.child import Child
from onnxstep.runtimes.own import packed
from onnxstep.tensors.proto import stored_size, to_bytes

_ALIGNMENT = 4096
_SEEDED = re.compile("Random(Normal|Uniform)(Like)?|Multinomial|Bernoulli")


class Place(NamedTuple):
    """A tensor of an optimised graph, described by the operators around it."""

    op: str
    domain: str
    readers: list[str]
    inside: frozenset[str]  # the operators in its graphs


Places = dict[str, Place]


class Written(NamedTuple):
    digest: str | None  # the same for the same model; None if its session can't serve again
    size: int  # in bytes, with its weights


class Peer:
    """Large weights are written once, to a file that every piece of the model refers to.

    One that is given a model outlasts a comparison of it, and keeps `room` bytes of sessions.
    """

    def __init__(self, runtime: str, model: Model | None = None, room: int = 0) -> None:
        self._adapter, self.room = RUNTIMES[runtime], room
        self._scratch = Scratch()
        log, words = self._scratch.path(".log"), [worker.__name__, runtime]
        if self._adapter.function:
            (file := self._scratch.path(".json")).write_text(json.dumps(packed(self._adapter)))
            words.append(str(file))
        self.child = Child(runtime, words, log, self._adapter.environment)
        self.model_file = self._scratch.path(".onnx")
        self._weights_file = self._scratch.path(".data")
        self._offsets: dict[Weight, int] = {}
        self._lasting = set(_weights_of(model)) if model else None
        self.places: dict[str, Places] = {}  # of the sessions that were kept, by their keys

    def write(self, piece: Piece, by_address: bool) -> Written:
        """Write a piece as `model_file`. Raises OSError."""
        model = piece.model
        if self._adapter.needs_fixed_shapes:
            types = {name: type_of_value(value) for name, value in piece.inputs.items()}
            model = with_outputs(model, model.graph.outputs, types)
        proto = model_to_proto(model, self._write_weight)
        is_random = _seed(proto)
        if by_address:
            _name_by_address(proto.graph)
        if self._adapter.needs_fixed_shapes:
            _forget_shapes(proto.graph)
        data = encode(proto)
        self.model_file.unlink(missing_ok=True)
        self.model_file = self._scratch.path(".onnx")  # a runtime may cache engines by path
        self.model_file.write_bytes(data)
        if is_random or not self.room:  # a session's second run draws other numbers
            return Written(None, 0)
        size = len(data) + sum(_stored_size(weight) for weight in _weights_of(model))
        return Written(hashlib.sha256(data).hexdigest(), size)

    def remember(self, key: str, places: Places) -> None:
        self.places[key] = places
        for oldest in list(self.places)[: -worker.SESSIONS_KEPT]:
            del self.places[oldest]

    def close(self) -> None:
        self.child.stop()
        self._scratch.close()

    def _write_weight(self, weight: Weight, proto: TensorProto) -> None:
        size = _stored_size(weight)
        # An input that overrides a weight would make the file grow with every comparison.
        is_passing = self._lasting is not None and weight not in self._lasting
        if size < SMALLEST_EXTERNAL or is_passing:
            inline(weight, proto)
            return
        if weight not in self._offsets:
            with self._weights_file.open("ab") as stream:
                stream.write(bytes(-stream.tell() % _ALIGNMENT))
                offset = stream.tell()
                stream.write(to_bytes(weight.load()).data)
            self._offsets[weight] = offset
        name = self._weights_file.name
        external(weight, proto, location=name, offset=self._offsets[weight], length=size)


def _weights_of(model: Model) -> Iterator[Weight]:
    for top in (model.graph, *(each.body for each in model.functions.values())):
        for graph in top.walk():
            yield from graph.weights.values()


def _stored_size(weight: Weight) -> int:
    return 0 if weight.dtype.hasobject else stored_size(weight.dtype, weight.shape)


def _seed(model: ModelProto) -> bool:
    """Make random operators draw the same in every run, and say whether there are any."""
    drawing = [node for node in _all_nodes(model.graph.node) if _draws(node)]
    for node in drawing:
        if all(each.name != "seed" for each in node.attribute):
            seed = zlib.crc32("".join(node.output).encode(errors="replace")) % 2**20
            value = seed if node.op_type == "Dropout" else float(seed)
            node.attribute.append(helper.make_attribute("seed", value))
    # Those in a function stay as they are, since one seed would serve all of its calls.
    inner = (node for function in model.functions for node in _all_nodes(function.node))
    return bool(drawing) or any(map(_draws, inner))


def _draws(node: NodeProto) -> bool:
    if node.op_type == "Dropout":
        return len(node.input) > 2
    return bool(_SEEDED.fullmatch(node.op_type)) and not node.domain


def _all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from _all_nodes(attribute.g.node)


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
