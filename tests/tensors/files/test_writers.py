"""What we save loads with plain NumPy, or in a spreadsheet."""

import csv

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, strategies as st

from onnxstep.tensors.files import read_tensors
from onnxstep.tensors.files.writers import save_csv, save_npy, writing_npz
from tests.builders import f32, normal
from tests.tensors.files.samples import save_npz


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12))
def test_any_name_is_kept_exactly(tmp_path, name):
    values = {each: f32(1) for each in (name, "file", "allow_pickle", "../../x", "a\\b:0")}
    save_npz(tmp_path / "a", values)
    assert dict(np.load(tmp_path / "a")) == values


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (f32([1.5, -448]).astype(ml_dtypes.float8_e4m3fn), "float32"),
        (f32([1.5, 1e30]).astype(ml_dtypes.bfloat16), "float32"),
        (np.array([-8, 7], ml_dtypes.int4), "int8"),
        (np.array([1.5], np.float16), "float16"),
        (np.array([["é", "=1+1"]], object), "<U4"),
        (np.array(True), "bool"),
        (np.zeros((0, 3), np.int64), "int64"),
        (normal(3, 4).T, "float32"),
        (np.broadcast_to(f32([1, 2]), (3, 2)), "float32"),
    ],
)
def test_every_type_loads_without_pickle(tmp_path, value, dtype):
    save_npz(tmp_path / "a.npz", {"x": value})
    save_npy(tmp_path / "a.npy", value)
    for loaded in (np.load(tmp_path / "a.npz")["x"], np.load(tmp_path / "a.npy")):
        np.testing.assert_array_equal(loaded, value.astype(dtype), strict=True)


def test_containers_are_saved_as_entries(tmp_path):
    values = {"s": [f32(1), f32(2)], "s/1": f32(3), "m": [{"cat": f32(4)}], "none": None}
    save_npz(tmp_path / "a.npz", values)
    assert dict(np.load(tmp_path / "a.npz")) == {"s/0": 1, "s/1#2": 2, "s/1": 3, "m/0/cat": 4}


def test_an_interrupted_save_keeps_the_old_file(tmp_path):
    save_npz(tmp_path / "a.npz", {"old": f32(1)})
    with pytest.raises(KeyboardInterrupt), writing_npz(tmp_path / "a.npz") as writer:
        writer.add("new", f32(2))
        raise KeyboardInterrupt
    assert list(np.load(tmp_path / "a.npz")) == ["old"]
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]


def test_csv_keeps_every_digit(tmp_path):
    x = normal(2, 3, 4)
    save_csv(tmp_path / "a.csv", x)
    loaded = read_tensors(tmp_path / "a.csv")["a"].astype(np.float32)
    np.testing.assert_array_equal(loaded, x.reshape(6, 4))


def test_csv_keeps_formulas_as_text(tmp_path):
    save_csv(tmp_path / "a.csv", np.array([["=1+1", " @x", 'a,"b"\n']], object))
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [["'=1+1", "' @x", 'a,"b"\n']]
