"""The reader and the exporter agree with onnx on generated models."""

import random

import numpy as np
import onnx
import pytest
from hypothesis import given, settings, strategies as st
from onnx import AttributeProto, TensorProto, helper, numpy_helper

import onnxstep
from onnxstep.model.export import model_to_proto
from onnxstep.tensors.proto import from_array, to_array
from tests.fuzz.fuzz_loader import SEEDS, edited, exercise

CODES = [code for code in TensorProto.DataType.values() if code]
WORDS = st.text(max_size=5)
FLOATS = st.floats(width=32, allow_nan=False)
INTS = st.integers(-(2**63), 2**63 - 1)
TYPES = st.recursive(
    st.builds(
        helper.make_tensor_type_proto,
        st.sampled_from(CODES),
        st.none() | st.lists(st.none() | st.integers(0, 9) | st.just("N"), max_size=3),
    ),
    lambda inner: (
        st.builds(helper.make_sequence_type_proto, inner)
        | st.builds(helper.make_optional_type_proto, inner)
        | st.builds(helper.make_map_type_proto, st.just(TensorProto.INT64), inner)
    ),
    max_leaves=2,
)


def sample(code, shape, seed=0):
    numbers = np.random.default_rng(seed).integers(-100, 100, shape)
    if code == TensorProto.STRING:
        return numbers.astype(str).astype(object)
    with np.errstate(all="ignore"):
        return np.asarray(numbers).astype(helper.tensor_dtype_to_np_dtype(code))


def stored(array, code, raw):
    if raw:
        return numpy_helper.from_array(array)
    return helper.make_tensor("", code, array.shape, array.reshape(-1))


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype == object:
        assert actual.tolist() == expected.tolist()
    else:
        assert actual.tobytes() == expected.tobytes()


@st.composite
def tensors(draw):
    code = draw(st.sampled_from(CODES))
    shape = draw(st.sampled_from([(), (0, 3), (7,), (3, 171), (8195,)]))
    return stored(sample(code, shape, draw(st.integers(0, 9))), code, draw(st.booleans()))


@st.composite
def attributes(draw, name, depth):
    singles = {"INT": INTS, "FLOAT": FLOATS, "STRING": st.binary(max_size=4), "TENSOR": tensors()}
    singles |= {"TYPE_PROTO": TYPES} | ({"GRAPH": graphs(depth - 1)} if depth else {})
    kind = draw(st.sampled_from(sorted(singles)))
    if draw(st.booleans()):
        return helper.make_attribute(name, draw(singles[kind]))
    items = draw(st.lists(singles[kind], max_size=2))
    return helper.make_attribute(name, items, attr_type=getattr(AttributeProto, f"{kind}S"))


@st.composite
def graphs(draw, depth=2):
    graph = onnx.GraphProto(name="g")
    graph.input.append(helper.make_value_info("t0", draw(TYPES)))
    for index, tensor in enumerate(draw(st.lists(tensors(), max_size=2))):
        tensor.name = f"w{index}"
        graph.initializer.append(tensor)
    for index in range(draw(st.integers(0, 3))):
        node = graph.node.add(op_type="Op", name=f"n{index}{'_' + draw(WORDS)}", domain="test")
        node.input.extend([f"t{index}", ""])
        node.output.append(f"t{index + 1}")
        node.doc_string = draw(st.sampled_from(["short", "long" * 600]))
        node.metadata_props.add(key=draw(WORDS), value=draw(WORDS))
        node.attribute.extend(draw(attributes(name, depth)) for name in "ab")
    graph.output.append(helper.make_value_info("t0", graph.input[0].type))
    return graph


def with_plain_tensors(message):
    """Store every tensor as onnx would, raw, so that messages can be compared."""
    for field, value in message.ListFields():
        items = value if field.is_repeated else [value]
        for item in items if field.message_type else ():
            if isinstance(item, TensorProto):
                item.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(item), item.name))
            else:
                with_plain_tensors(item)
    return message


@given(graphs())
def test_a_model_survives_loading_and_exporting(graph):
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("test", 1)])
    data = proto.SerializeToString()
    model, expected = onnxstep.load(data), onnx.load_from_string(data)
    assert model.findings == ()
    for tensor in expected.graph.initializer:
        assert_same(model.graph.weights[tensor.name].load(), numpy_helper.to_array(tensor))
    assert model_to_proto(model) == with_plain_tensors(expected)


@pytest.mark.parametrize("code", CODES, ids=TensorProto.DataType.Name)
def test_every_element_type_in_both_encodings(code):
    array = sample(code, (3, 3))
    for raw in True, False:
        proto = stored(array, code, raw)
        assert_same(to_array(proto), numpy_helper.to_array(proto))
    assert from_array(array.T, "x") == numpy_helper.from_array(array.T, "x")


@settings(max_examples=150)
@given(
    st.sampled_from(SEEDS), st.lists(st.tuples(st.integers(0), st.binary(max_size=2)), max_size=3)
)
def test_a_damaged_model_opens_or_is_explained(seed, edits):
    data = bytearray(seed)
    for place, replacement in edits:
        data[place % len(data) : place % len(data) + 1] = replacement
    assert exercise(bytes(data)) or edits


def test_a_model_with_nonsense_in_its_fields_still_opens():
    rng, opened = random.Random(0), 0
    for _ in range(60):
        data = rng.choice(SEEDS[:2])
        for _ in range(8):
            data = edited(data, rng)
        opened += exercise(data)
    assert opened > 50
