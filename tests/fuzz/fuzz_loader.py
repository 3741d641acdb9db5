"""Fuzzes the model loader: every input must give a model or an onnxstep.Error.

Install atheris, then run: python -m tests.fuzz.fuzz_loader -max_total_time=120
"""

import contextlib
import dataclasses
import json
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

import onnxstep
from onnxstep.model.bodies import bodies_of
from onnxstep.model.card import model_card
from onnxstep.model.export import external, model_to_proto
from onnxstep.model.outline import Outline
from tests.builders import parse

TEXT = """
g (float[N, 2] x, bool go, seq(int8[?]) s, map(int64, float) m) => (float[N, 2] y) {
    c = Constant<value_floats = [1.0, 2.0]>()
    [call] a = local.F<scale = 2.0>(x)
    y = If(go) <
        then_branch = t () => (float[N, 2] u) <int64[1] k = {1}> { u = Add(a, c) },
        else_branch = e () => (float[N, 2] v) { v = Pad<mode = "edge">(w, pads) }
    >
}
<domain: "local", opset_import: ["": 18]>
F <scale: float = 1.0> (a) => (b) { k = Constant<value_float: float = @scale>()  b = Mul(a, k) }
"""


def seeds():
    small = parse(TEXT, w=np.float16([[1, 2]]), pads=np.zeros(4, np.int64), words=["a", "b"])
    stored = parse(TEXT, w=np.ones(600, np.float32))
    stored.graph.initializer.append(helper.make_tensor("pads", onnx.TensorProto.INT4, [3], [1] * 3))
    outside = stored.graph.initializer.add(name="far", data_type=1, data_location="EXTERNAL")
    for key, value in {"location": "data", "offset": "4", "length": "4"}.items():
        outside.external_data.add(key=key, value=value)
    values, indices = numpy_helper.from_array(np.ones(2), "few"), np.int64([[0, 1], [1, 1]])
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 2])
    stored.graph.sparse_initializer.append(sparse)
    forms = map(onnx.serialization.registry.get, ["protobuf", "onnxtxt", "textproto", "json"])
    return [stored.SerializeToString(), *(form.serialize_proto(small) for form in forms)]


SEEDS = seeds()


def exercise(source):
    """Open a model and use all of it. Returns whether it opened."""
    try:
        model = onnxstep.load(source)
    except onnxstep.Error as error:
        str(error).encode()
        return False
    graphs = [model.graph]
    for graph in graphs:
        graphs += [inner for node in graph.nodes for inner in bodies_of(model, node).values()]
        assert len(graph.by_name) == len(graph.nodes)
        for weight in graph.weights.values():
            with contextlib.suppress(onnxstep.Error):
                assert weight.size > 1 << 20 or weight.load().shape == weight.shape
    json.dumps(dataclasses.asdict(model_card(model)))
    Outline(model, trust_shapes=True)
    with contextlib.suppress(onnxstep.Error):
        model_to_proto(model, external)
    return True


def edited(data, rng):
    """Change one field of a binary model. Changing bytes rarely gets past protobuf's parser."""
    model = onnx.ModelProto.FromString(data)
    messages, words = [model], ["", "Constant", "ai.onnx", "value", "sparse_value", "..", "-1"]
    for message in messages:
        for field, value in message.ListFields():
            items = value if field.is_repeated else [value]
            messages += items if field.message_type else []
            words += [item for item in items if isinstance(item, str)]
    message = rng.choice(messages)
    field = rng.choice(message.DESCRIPTOR.fields)
    if rng.random() < 0.2:
        message.ClearField(field.name)
    elif field.message_type:
        target = getattr(message, field.name)
        alike = [each for each in messages if each.DESCRIPTOR is field.message_type]
        copied = rng.choice(alike).SerializeToString() if alike else b""
        (target.add() if field.is_repeated else target).ParseFromString(copied)
    else:
        choices = {field.TYPE_STRING: words, field.TYPE_BYTES: [b"", b"\xff", bytes(4096)]}
        value = rng.choice(choices.get(field.type, [*range(-1, 30), 2**31 - 1, 2**63 - 1]))
        with contextlib.suppress(ValueError):  # out of the field's range
            message.MergeFrom(
                type(message)(**{field.name: [value] if field.is_repeated else value})
            )
    return model.SerializeToString()


def main():
    import atheris

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "data").write_bytes(bytes(64))
        (corpus := folder / "corpus").mkdir()
        for index, seed in enumerate(SEEDS):
            (corpus / str(index)).write_bytes(seed)

        def one_input(data):
            (folder / "model.onnx").write_bytes(data)
            exercise(folder / "model.onnx")

        def mutate(data, max_size, seed):
            if seed % 4:
                with contextlib.suppress(DecodeError):
                    return edited(data, random.Random(seed))[:max_size]
            return atheris.Mutate(data, max_size)

        for module in [m for key, m in sys.modules.items() if key.startswith("onnxstep.")]:
            _instrument(module, module.__name__, atheris)
        atheris.Setup([*sys.argv, "-max_len=16384", str(corpus)], one_input, custom_mutator=mutate)
        atheris.Fuzz()


def _instrument(owner, module, atheris):
    """Guide the search by coverage of our own code alone."""
    for member in vars(owner).values():
        if getattr(member, "__module__", None) == module:
            if isinstance(member, type):
                _instrument(member, module, atheris)
            elif hasattr(member, "__code__"):
                atheris.instrument_func(member)


if __name__ == "__main__":
    main()
