"""Convolutions, against a plain definition and onnxruntime."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onnxstep
from onnxstep.ops import conv
from tests.builders import f32, i64, normal, one_node, run_onnxruntime, run_op


def random_geometry(rng):
    rank = rng.integers(1, 4)
    kernel, dilations = rng.integers(1, 4, rank), rng.integers(1, 3, rank)
    sizes = (kernel - 1) * dilations + rng.integers(1, 5, rank)
    attributes = {
        "group": int(rng.integers(1, 4)),
        "strides": rng.integers(1, 4, rank).tolist(),
        "dilations": dilations.tolist(),
        "pads": rng.integers(0, 3, 2 * rank).tolist(),
    }
    return sizes, kernel, attributes


def plain_conv(x, w, b, group, strides, dilations, pads):
    rank, kernel = x.ndim - 2, np.array(w.shape[2:])
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    spans = (kernel - 1) * dilations + 1
    y = np.zeros((len(x), len(w), *((x.shape[2:] - spans) // strides + 1)))
    for n, m, *place in np.ndindex(y.shape):
        first = m // (len(w) // group) * w.shape[1]
        starts = np.multiply(place, strides)
        window = map(slice, starts, starts + spans, dilations)
        y[n, m, *place] = (x[n, first : first + w.shape[1], *window] * w[m]).sum() + b[m]
    return y


@pytest.mark.parametrize("seed", range(60))
def test_conv_matches_its_definition_in_float64(seed):
    rng = np.random.default_rng(seed)
    sizes, kernel, attributes = random_geometry(rng)
    batch, channels, filters = rng.integers(1, 3, 3)
    x = rng.normal(size=(batch, channels * attributes["group"], *sizes))
    w = rng.normal(size=(filters * attributes["group"], channels, *kernel))
    b = rng.normal(size=len(w))
    expected = plain_conv(x, w, b, **attributes)
    assert_allclose(run_op("Conv", x, w, b, **attributes), expected, atol=1e-12, strict=True)


@pytest.mark.parametrize("seed", range(40))
def test_chunks_that_lie_partly_or_wholly_in_the_padding(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(conv, "CHUNK_BYTES", 0)
    monkeypatch.setattr(conv, "LEAST_COLUMNS", int(rng.integers(1, 9)))
    sizes, kernel, attributes = random_geometry(rng)
    attributes["pads"] = rng.integers(3, 9, 2 * len(sizes)).tolist() if len(sizes) < 3 else [2] * 6
    x = rng.normal(size=(2, 2 * attributes["group"], *sizes))
    w, b = rng.normal(size=(attributes["group"], 2, *kernel)), rng.normal(size=attributes["group"])
    expected = plain_conv(x, w, b, **attributes)
    assert_allclose(run_op("Conv", x, w, b, **attributes), expected, atol=1e-12, strict=True)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(("channels", "most_stride"), [(3, 1), (3, 2), (33, 3)])
def test_depthwise_conv_of_images_matches_its_definition(seed, channels, most_stride):
    rng = np.random.default_rng(seed)
    kernel, dilations = rng.integers(1, 6, 2), rng.integers(1, 3, 2)
    x = rng.normal(size=(2, channels, *(kernel * dilations + rng.integers(0, 12, 2))))
    x[0, 1, 0, -1] = np.nan  # which must reach only its own windows
    w, b = rng.normal(size=(channels, 1, *kernel)), rng.normal(size=channels)
    attributes = {
        "group": channels,
        "strides": rng.integers(1, most_stride + 1, 2).tolist(),
        "dilations": dilations.tolist(),
        "pads": rng.integers(0, 4, 4).tolist(),
    }
    expected = plain_conv(x, w, b, **attributes)
    assert_allclose(run_op("Conv", x, w, b, **attributes), expected, atol=1e-12, strict=True)


@pytest.mark.parametrize(
    ("op", "image", "weights", "attributes"),
    [
        ("Conv", (1, 16, 67, 70), (8, 16, 3, 3), {"pads": [1, 1, 1, 1]}),
        ("Conv", (2, 16, 9001), (24, 16, 7), {"pads": [9, 9], "dilations": [3]}),
        ("Conv", (2, 97, 40, 41), (97, 1, 5, 5), {"group": 97, "pads": [2, 1, 2, 0]}),
        ("Conv", (1, 79, 61, 60), (158, 1, 3, 3), {"group": 79, "strides": [2, 2]}),
        ("Conv", (1, 70, 3000), (70, 1, 31), {"group": 70, "pads": [15, 15]}),
        ("Conv", (41, 8, 20, 21), (4, 4, 3, 3), {"group": 2, "auto_pad": "SAME_LOWER"}),
        ("Conv", (2, 3, 64, 64), (5, 3, 16, 16), {"strides": [16, 16]}),
        ("Conv", (1, 160, 7, 7), (32, 160, 3, 3), {"pads": [1, 1, 1, 1]}),
        ("ConvTranspose", (2, 8, 5000), (8, 50, 16), {"strides": [8], "pads": [4, 4]}),
    ],
)
def test_inputs_that_take_several_chunks_match_onnxruntime(op, image, weights, attributes):
    model, feed = one_node(op, normal(*image), normal(*weights, seed=1), opset=22, **attributes)
    assert_allclose(onnxstep.run(model, feed)["y0"], run_onnxruntime(model, feed)[0], atol=2e-4)


def test_same_padding_counts_the_dilated_window():
    x, w = f32([[[1, 2, 3, 4]]]), f32([[[1, 10]]])  # the window spans 4, so 3 zeros are added
    upper = run_op("Conv", x, w, dilations=[3], auto_pad="SAME_UPPER")  # 0 1 2 3 4 0 0
    lower = run_op("Conv", x, w, dilations=[3], auto_pad="SAME_LOWER")  # 0 0 1 2 3 4 0
    assert_array_equal(upper, [[[30, 41, 2, 3]]])
    assert_array_equal(lower, [[[20, 30, 41, 2]]])


@pytest.mark.parametrize("shape", [(1, 2, 9, 9), (1, 2, 40, 40)])
@pytest.mark.parametrize("group", [1, 2])
def test_a_nan_spoils_only_the_windows_that_hold_it(shape, group):
    x = normal(*shape)
    x[0, :, 4, 0] = np.nan
    y = run_op("Conv", x, normal(2, 2 // group, 3, 3), pads=[1, 1, 1, 1], group=group)
    expected = np.zeros(shape, bool)
    expected[0, :, 3:6, :2] = True
    assert_array_equal(np.isnan(y), expected)


def test_float16_sums_are_kept_in_float32():
    ones = np.ones((1, 1, 4098), np.float16)  # a running float16 sum would stop at 2048
    assert_array_equal(run_op("Conv", ones, ones[..., :4096]), np.full((1, 1, 3), 4096, "f2"))


def test_empty_tensors():
    assert run_op("Conv", normal(0, 2, 5), normal(3, 2, 2)).shape == (0, 3, 4)
    assert run_op("ConvTranspose", normal(0, 2, 5), normal(2, 3, 2)).shape == (0, 3, 6)
    assert_array_equal(run_op("Conv", normal(1, 0, 3), normal(1, 0, 2), f32([7])), [[[7, 7]]])


@pytest.mark.parametrize(
    ("weights", "attributes", "message"),
    [
        ((4, 2, 3, 3), {}, "its input has 3 channels, but its weights expect 2"),
        ((4, 3, 3, 7), {}, "its window spans 7 on axis 3, which is more than the 5"),
        ((4, 1, 3, 3), {"group": 3}, "4 filters can't be split into 3 groups"),
        ((4, 3, 3), {}, "its input has 4 axes, but its weights have 3"),
        ((4, 3, 3, 3), {"kernel_shape": [2, 2]}, "kernel_shape is 2×2"),
        ((4, 3, 3, 3), {"strides": [1, 0]}, "no value may be below 1"),
        ((4, 3, 3, 3), {"pads": [1, 1]}, "pads has 2 values, but this input needs 4"),
        ((4, 3, 3, 3), {"auto_pad": "SAME"}, "auto_pad='SAME' is not supported"),
    ],
)
def test_conv_says_what_does_not_fit(weights, attributes, message):
    with pytest.raises(onnxstep.Error, match=message):
        run_op("Conv", normal(1, 3, 5, 5), normal(*weights), **attributes)


@pytest.mark.parametrize("seed", range(60))
def test_conv_transpose_matches_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    sizes, kernel, attributes = random_geometry(rng)
    attributes["output_padding"] = rng.integers(0, attributes["strides"]).tolist()
    batch, channels, filters = rng.integers(1, 4, 3)
    x = normal(batch, channels * attributes["group"], *(sizes + 4), seed=seed)
    w, b = normal(x.shape[1], filters, *kernel), normal(filters * attributes["group"])
    model, feed = one_node("ConvTranspose", x, w, b, opset=22, **attributes)
    expected = run_onnxruntime(model, feed)[0]
    assert_allclose(onnxstep.run(model, feed)["y0"], expected, atol=2e-5, strict=True)


@pytest.mark.parametrize(
    ("opset", "attributes", "expected"),
    [
        (11, {}, [1, 10, 102, 20, 200]),
        (11, {"output_shape": [4]}, [10, 102, 20, 200]),
        (11, {"output_shape": [4], "auto_pad": "SAME_UPPER"}, [1, 10, 102, 20]),
        (11, {"output_shape": [6]}, [1, 10, 102, 20, 200, 0]),
        (11, {"auto_pad": "SAME_UPPER"}, [1, 10, 102, 20]),
        (11, {"auto_pad": "SAME_LOWER"}, [10, 102, 20, 200]),
        (1, {"output_shape": [4]}, [1, 10, 102, 20]),  # this version's equations crop the end
    ],
)
def test_which_end_conv_transpose_crops(opset, attributes, expected):
    x, w = f32([[[1, 2]]]), f32([[[1, 10, 100]]])
    y = run_op("ConvTranspose", x, w, strides=[2], opset=opset, **attributes)
    assert_array_equal(y, [[expected]])


def test_col2im_adds_where_blocks_overlap():
    blocks = f32([[[1, 2, 3], [10, 20, 30]]])  # three blocks of two
    assert_array_equal(run_op("Col2Im", blocks, i64([4]), i64([2])), [[[1, 12, 23, 30]]])


@pytest.mark.parametrize("seed", range(15))
def test_deform_conv_by_whole_steps_is_a_shifted_conv(seed):
    sizes, kernel, attributes = random_geometry(np.random.default_rng(seed))
    rank, group = len(sizes), attributes["group"]
    x, w, b = normal(2, 2 * group, *sizes), normal(group, 2, *kernel), normal(group)
    pads = attributes.pop("pads")
    shifted_pads = [pads[0] + 1, *pads[1:]]
    pads[rank] += 1
    expected = run_op("Conv", x, w, b, pads=shifted_pads, **attributes)
    offset = np.zeros((2, 2 * kernel.prod(), rank, *expected.shape[2:]), np.float32)
    offset[:, :, 0] = -1
    offset = offset.reshape(2, -1, *expected.shape[2:])
    y = run_op("DeformConv", x, w, offset, b, pads=pads, offset_group=2, **attributes)
    assert_allclose(y, expected, atol=1e-5)


def test_deform_conv_interpolates_and_masks():
    x, offset, mask = f32([[[10, 20]]]), f32([[[0.25, 0.5]]]), f32([[[1, 3]]])
    y = run_op("DeformConv", x, f32([[[1]]]), offset, None, mask)
    assert_array_equal(y, [[[0.75 * 10 + 0.25 * 20, 3 * (0.5 * 20 + 0.5 * 0)]]])
