"""Changing some inputs keeps the rest, and keeping them for a model that has changed."""

import os
import time

import numpy as np
import pytest
from PIL import Image

from onnxstep import load
from onnxstep.errors import InputError
from onnxstep.inputs import (
    Generated,
    Media,
    Revision,
    Typed,
    carried_feed,
    resolve_inputs,
    revised,
)
from tests.builders import f32, parse

PAIR = "g (float[N, 2] a, float[N, 2] b, float gain) => (y) { s = Add(a, b) y = Mul(s, gain) }"


@pytest.fixture
def model():
    return load(parse(PAIR, gain=f32(1)))


def lists(feed):
    return {name: value.tolist() for name, value in feed.values.items()}


def test_typed_values_overrides_and_generators_outlast_a_new_size(model):
    feed = resolve_inputs(model, {"a": Typed("7"), "b": Generated("ones"), "gain": f32(3)})
    feed = revised(model, feed, Revision(dims={"N": 2}), 0)
    feed = revised(model, feed, Revision(), 0)
    assert lists(feed) == {"a": [[7, 7]] * 2, "b": [[1, 1]] * 2, "gain": 3}
    assert "gain" not in revised(model, feed, Revision(restored=["gain"]), 0).values


def test_a_value_beside_a_file_comes_first_and_the_file_settles_the_size(model, tmp_path):
    np.savez(tmp_path / "in.npz", a=np.zeros((3, 2), "f"), b=np.ones((3, 2), "f"))
    feed = resolve_inputs(model, dims={"N": 5})
    feed = revised(model, feed, Revision({"a": Typed("2")}, [tmp_path / "in.npz"]), 0)
    assert lists(feed) == {"a": [[2, 2]] * 3, "b": [[1, 1]] * 3}


@pytest.mark.parametrize("change", [{"dims": {"N": 3}}, {"named": {"a": np.ones((3, 2))}}])
def test_a_size_that_a_kept_value_contradicts_is_refused(model, change):
    feed = resolve_inputs(model, {"a": f32([[1, 2]]), "b": f32([[3, 4]])})
    with pytest.raises(InputError, match="'N' can't be 3"):
        revised(model, feed, Revision(**change), 0)


def test_a_file_that_has_been_written_again_is_read_again(model, tmp_path):
    np.savez(path := tmp_path / "in.npz", a=f32([[1, 1]]), b=f32([[2, 2]]))
    feed = resolve_inputs(model, path)
    np.savez(path, a=f32([[3, 3]]), b=f32([[4, 4]]))
    os.utime(path, (time.time() + 9,) * 2)
    assert lists(revised(model, feed, Revision(), 0)) == {"a": [[3, 3]], "b": [[4, 4]]}


def test_a_picture_is_read_again_with_new_options_and_sizes(tmp_path):
    model = load(parse("g (float[1, 3, H, W] x) => (y) { y = Relu(x) }"))
    Image.new("RGB", (8, 8), (255, 0, 0)).save(tmp_path / "red.png")
    feed = resolve_inputs(model, tmp_path / "red.png")
    feed = revised(model, feed, Revision(media=Media(bgr=True, normalise="none")), 0)
    feed = revised(model, feed, Revision(dims={"H": 2, "W": 1}), 0)
    assert lists(feed) == {"x": [[[[0]] * 2, [[0]] * 2, [[255]] * 2]]}


def test_a_changed_model_keeps_the_inputs_that_fit_and_lists_the_rest(model):
    feed = resolve_inputs(model, {"a": f32([[1, 2]] * 4), "b": f32([[3, 4]] * 4), "gain": f32(3)})
    text = "g (float[N, 2] a, float[N, 5] b, float[N] more) => (y) { y = Relu(a) }"
    kept, lost = carried_feed(feed, load(parse(text)), 0)
    assert [note.split("'")[1] for note in lost] == ["b", "gain"]
    assert (lists(kept)["a"], kept.generated) == ([[1, 2]] * 4, {"b", "more"})
    assert kept.values["more"].shape == (4,)
