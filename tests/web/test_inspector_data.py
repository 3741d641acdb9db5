"""What the inspector sends for tensors of every kind and size."""

import base64
import json

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays

from onnxstep import Error, Session, compare
from onnxstep.comparison import mask_of
from onnxstep.wording import rounded
from onnxstep_app.web.inspector.export import numpy_code
from onnxstep_app.web.inspector.hooks import Other
from onnxstep_app.web.inspector.options import Options, options_of
from onnxstep_app.web.inspector.quantised import real_values
from onnxstep_app.web.inspector.showing import facets_of, show
from onnxstep_app.web.inspector.text import element
from onnxstep_app.web.inspector.views import VIEWS
from onnxstep_app.web.sync import to_json
from tests.builders import f32, normal, parse

SHAPES = arrays.array_shapes(min_dims=0, max_dims=4, max_side=6)
NATIVE = [bool, np.uint8, np.int64, np.uint64, np.float16, np.float32, np.float64, np.complex64]
NARROW = [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4]


def tensors(shape=SHAPES):
    small = arrays.arrays(np.int8, shape, elements=st.integers(-8, 7))
    return (
        arrays.arrays(st.sampled_from(NATIVE), shape)
        | st.builds(np.ndarray.astype, small, st.sampled_from(NARROW))
        | arrays.arrays(object, shape, elements=st.text(max_size=3))
    )


def shown(x, other=None, **options):
    facets, _ = facets_of(x, None, None if other is None else Other("other", other), ())
    return show(facets, Options(shape=x.shape, **options), {}, ())


def unpack(packed):
    return np.frombuffer(base64.b64decode(packed["data"]), packed["type"])


@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(st.data(), tensors())
def test_every_view_takes_any_tensor_beside_any_other(data, x):
    other = data.draw(st.none() | tensors(x.shape) | tensors())
    parts = st.sampled_from([":", "0", "-1", "1:", "::-2", "9"])
    text = ", ".join(data.draw(st.lists(parts, max_size=x.ndim)))
    for view in VIEWS:
        showing = shown(x, other, view=view, slice=text)
        assert showing.view in showing.offered
        assert json.loads(to_json(showing.pictures))[0]["frame"]["shape"] == list(x.shape)


@given(st.permutations([0, 1, 2]), st.sampled_from(["", "3:, ::-1", "::2, :, 200:5:-3"]))
def test_each_cell_of_a_shrunk_heatmap_is_the_element_that_it_names(axes, text):
    x = normal(90, 80, 250)
    options = {"slice": text, "axes": tuple(axes[:2]), "at": (4, 5, 8), "width": 50, "height": 50}
    (picture,) = shown(x, view="heatmap", **options).pictures
    parts = picture["frame"]["parts"]
    index = [part.get("at") for part in parts]
    offsets = np.divmod(unpack(picture["offsets"]).astype(int), picture["block"][1])
    cells = np.indices(picture["size"][1:]).reshape(2, -1)
    for axis, cell, block, offset in zip(axes[:2], cells, picture["block"], offsets, strict=True):
        index[axis] = parts[axis]["start"] + (cell * block + offset) * parts[axis]["step"]
    np.testing.assert_array_equal(unpack(picture["values"]), x[tuple(index)])


@pytest.mark.parametrize(
    ("shape", "fill"),
    [
        ((3, 1100, 1100), lambda x: x.astype(np.float64)),
        ((5000, 20, 20), lambda x: x.astype(np.float64)),
        ((2, 2, 900_000), lambda x: x.astype(np.float64)),
        ((1,) * 28 + (300, 300), lambda x: x > 0),
        ((200, 200), lambda x: (x - 1j * x).astype(np.complex128) * 1e-100),
        ((200, 200), lambda x: np.full(x.shape, "\N{SMILING FACE WITH HALO}" * 300, object)),
    ],
)
@pytest.mark.parametrize("is_paired", [False, True])
def test_a_view_takes_under_half_of_the_2_mb_allowed(shape, fill, is_paired):
    """Half, since a view is sent again when its room changes."""
    x = fill(normal(*shape))
    other = x if is_paired else None
    for view in shown(x, other).offered:
        pictures = shown(x, other, view=view, width=4000, height=2000).pictures
        assert len(to_json(pictures)) < 0.95e6, view


@pytest.mark.parametrize(
    ("shape", "view", "part"),
    [
        ((2, 3), "values", "[:, :]"),
        ((1, 1, 5000), "line", "[0, 0, :]"),
        ((4, 32, 384), "heatmap", "[0, :, :]"),
        ((256, 64, 1, 1), "heatmap", "[:, :, 0, 0]"),
        ((1, 12, 32, 32), "channels", "[0, :, :, :]"),
        ((1, 32, 32, 3), "image", "[0, :, :, :]"),
    ],
)
def test_the_first_view_suits_the_shape(shape, view, part):
    showing = shown(normal(*shape))
    assert (showing.view, showing.frame.text()) == (view, part)


def test_choices_for_another_shape_and_nonsense_are_dropped():
    given = {"shape": [9], "slice": "5:", "focus": [8], "axes": "?", "between": [1], "at": [-1]}
    options = options_of({"inspect": given, "picture_room": [0, 10**9]})
    facets, _ = facets_of(normal(3), None, None, ())
    showing = show(facets, options, {}, ())
    assert (showing.frame.text(), showing.options.focus, showing.slice_error) == ("[:]", (), "")


def test_numbers_are_written_in_full_or_rounded():
    assert element(f32([0.1]), (0,)) == "0.1"
    assert element(np.array([-(2**63)]), (0,)) == "−9223372036854775808"
    assert element(f32(-1e-10), ()) == "−1e−10"
    figures = [1e10, 65504.0, 0.000012345678, -np.inf, 1234567, None]
    assert list(map(rounded, figures)) == ["1e10", "65504", "1.235e−5", "−Inf", "1234567", "–"]


@given(tensors())
def test_numpy_code_rebuilds_the_tensor(x):
    rebuilt = eval(numpy_code(x), {"np": np, "ml_dtypes": ml_dtypes})
    np.testing.assert_array_equal(rebuilt, x, strict=True)


def test_too_much_for_code_is_refused():
    with pytest.raises(Error, match="Narrow the slice"):
        numpy_code(normal(200, 200))


@pytest.mark.parametrize(
    ("nodes", "name"),
    [
        ("q, s, z = DynamicQuantizeLinear(x)", "q"),
        ("q = QuantizeLinear(x, scale, zero)", "q"),
        ("q = QLinearMatMul(stored, scale, zero, stored, scale, zero, scale, zero)", "stored"),
        ("q = MatMulInteger(stored, w_quantized)", "w_quantized"),
    ],
)
def test_real_values_are_found_from_the_nodes_around(nodes, name):
    x, stored = f32([[-1, 0], [2, 126.5]]), np.uint8([[0, 2], [6, 255]])
    weights = {"scale": f32(0.5), "zero": np.uint8(2), "stored": stored, "w_quantized": stored}
    weights |= {"w_scale": f32([0.5, 0.5]), "w_zero_point": np.uint8([2, 2])}
    session = Session(parse(f"g (float[2, 2] x) => (q) {{ {nodes} }}", **weights), {"x": x})
    session.resume()
    real = real_values(session.model.graph, name, session.tensor(name), session.tensor)
    np.testing.assert_array_equal(real.values, x)


def test_packed_four_bit_weights_are_unpacked():
    node = "y = com.microsoft.MatMulNBits <K = 16, N = 1, block_size = 16> (x, b, scales)"
    packed = np.full((1, 1, 8), 0xA7, np.uint8)  # the codes 7 and 10, about a zero point of 8
    session = Session(parse(f"g (float[1, 16] x) => (y) {{ {node} }}", b=packed, scales=f32([0.5])))
    real = real_values(session.model.graph, "b", session.tensor("b"), session.tensor)
    assert real.values.tolist() == [[-0.5, 1] * 8]


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        ("", [0, 1, 2], range(32)),
        ("1:, 1", [1, 2], range(16, 32)),
        (":1, 0, 2:4", [0], range(4, 8)),
    ],
)
def test_unpacked_weights_follow_the_slice_of_their_bytes(text, rows, columns):
    node = "y = com.microsoft.MatMulNBits <K = 32, N = 3, block_size = 16> (x, b, scales)"
    packed = np.arange(48, dtype=np.uint8).reshape(3, 2, 8)
    session = Session(parse(f"g (float[1, 32] x) => (y) {{ {node} }}", b=packed, scales=normal(6)))
    real = real_values(session.model.graph, "b", packed, session.tensor)
    options = Options("values", packed.shape, text, width=4000)
    _, table = show(facets_of(packed, real, None, ())[0], options, {}, None).pictures
    assert (table["rows"], table["columns"]) == (rows, list(columns))


@pytest.mark.parametrize(
    ("x", "text", "shares"),
    [
        (f32([[0.5, 0.3, 0.2]]), "0, 1:", None),  # a part of a softmax
        (f32([[0.9, 0.8, 0.7]]), "", None),  # sigmoids
        (np.log(f32([[5, 3, 2]])), "0, 1:", [0.3, 0.2]),
    ],
)
def test_top_k_gives_a_softmax_only_of_logits_and_over_the_whole_axis(x, text, shares):
    (picture,) = shown(x, view="top", slice=text).pictures
    assert picture["softmax"] == (shares and pytest.approx(shares))


@pytest.mark.parametrize(
    ("low", "masked"), [(-1e4, 40), (-65504, 40), (-1e9, 40), (-3.4e38, 40), (-23456, 0)]
)
def test_a_masks_sentinels_are_told_from_large_activations(low, masked):
    x = normal(20, 20)
    x[:, 18:] += np.float32(low)
    (picture,) = shown(x, view="histogram").pictures
    assert (picture["masked"], picture["edges"][0] > -9) == (masked, bool(masked))
    (picture,) = shown(x, view="by_channel", axes=(0,)).pictures
    assert (min(picture["min"]) > -9, sum(picture["nans"])) == (bool(masked), 0)


def test_the_difference_leaves_out_what_the_comparison_left_out():
    text = "g (float[1, 4, 8] x, int64[1, 4] attention_mask) => (y) { y = Relu(x) }"
    inputs = {"x": np.abs(normal(1, 4, 8)), "attention_mask": np.int64([[1, 1, 1, 0]])}
    theirs = inputs["x"].copy()
    theirs[0, 3] += 50
    theirs[0, 1, 2] += 1
    with compare(parse(text), {"y": theirs}, inputs, mask="attention_mask") as comparison:
        other = Other("dump", theirs, mask=mask_of(comparison, "y"))
    facets, _ = facets_of(inputs["x"], None, other, ())
    assert facets[2].statistics.largest_at == (0, 1, 2)
    picture = show(facets, Options("heatmap", theirs.shape), {}, None).pictures[2]
    assert unpack(picture["counted"]).tolist() == [1] * 24 + [0] * 8
