"""The same inputs at other sizes."""

import numpy as np
import pytest

import onnxstep
from onnxstep.inputs.resizing import resized
from tests.builders import i64, normal, parse
from tests.inputs.models import passing


def shapes(model, inputs=None):
    found = resized(model, inputs or onnxstep.read_inputs(model))
    return {each.name: [x.shape for x in each.inputs.values()] for each in found}


@pytest.mark.parametrize("mask", ["batch, length", "rows, columns", "?, ?"])
def test_ids_and_their_mask_move_together_whatever_their_axes_are_called(mask):
    model = passing(f"int64[batch, length] input_ids, int64[{mask}] attention_mask")
    assert shapes(model) == {"batch": [(2, 16), (2, 16)], "length": [(1, 21), (1, 21)]}


def test_a_pictures_sides_move_by_32_and_its_channels_stay():
    assert shapes(passing("float[1, channels, height, width] x")) == {
        "height": [(1, 3, 192, 224)],
        "width": [(1, 3, 224, 192)],
    }


def test_the_size_that_a_layers_weights_demand_is_not_open():
    text = "g (float[rows, features] x) => (y) { y = MatMul(x, w) }"
    assert shapes(onnxstep.load(parse(text, w=normal(4, 2)))) == {"rows": [(2, 4)]}


def test_a_mask_that_covers_a_cache_grows_with_the_tokens():
    model = passing(
        "int64[1, new] input_ids, int64[1, total] attention_mask, float[1, 2, past, 4] past_key"
    )
    inputs = onnxstep.read_inputs(model, dims={"past": 3, "new": 2})
    assert shapes(model, inputs) == {"new": [(1, 7), (1, 10), (1, 2, 3, 4)]}


def test_positions_count_on_and_lengths_and_padding_stay_true():
    model = passing(
        "int64[1, n] input_ids, int64[1, n] position_ids, int64[1, n] mask, int64[1] lengths"
    )
    given = {"input_ids": [[7, 8]], "position_ids": [[0, 1]], "mask": [[1, 0]], "lengths": [2]}
    [found] = resized(model, {name: i64(x) for name, x in given.items()})
    assert (found.name, found.before, found.after) == ("n", 2, 7)
    assert {name: np.ravel(x).tolist() for name, x in found.inputs.items()} == {
        "input_ids": [7, 8, 7, 8, 7, 8, 7],
        "position_ids": [0, 1, 2, 3, 4, 5, 6],
        "mask": [1, 0, 0, 0, 0, 0, 0],
        "lengths": [7],
    }
