"""Inputs in files: every format gives the same values, and each goes to the right input."""

import json
import re

import numpy as np
import pytest
from onnx import numpy_helper

import onnxstep
from onnxstep.inputs.resolve import resolve_inputs
from tests.builders import f32, i64
from tests.inputs.models import passing
from tests.tensors.files.samples import npy, npz, pb, polygraphy, safetensors, save_npz

X = f32([[0.5, -1.25, 2, 3.75], [-2.5, 1.5, 0.25, -0.75]])
IDS, MASK = i64([[1, 9, 4], [7, 2, 2]]), i64([[1, 1, 0], [1, 0, 0]])
TOKENS = "int64[N, 3] input_ids, int64[N, 3] attention_mask"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def feed(tmp_path):
    """Write files, and resolve a model's inputs from them, or from `given`."""

    def resolve(inputs, files, given=None, **options):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return resolve_inputs(passing(inputs), given or list(files), **options)

    return resolve


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.npy", npy(np.asfortranarray(X))),
        ("a.npy", npy(X.astype(">f8"))),
        ("really_npy.csv", npy(X)),
        ("a.npz", npz(arr_0=X)),
        ("a.npz", npz(other_name=X)),
        ("a.npz", npz(x=X, labels=i64([1, 2]))),
        ("a.pb", pb(X)),
        ("tensor.bin", pb(X, "x")),
        ("a.safetensors", safetensors(x=X)),
        ("a.raw", X.tobytes()),
        ("no_extension", X.tobytes()),
        ("a.json", json.dumps(X.tolist())),
        ("a.json", json.dumps(X.ravel().tolist())),
        ("a.json", json.dumps({"data": X.ravel().tolist(), "dims": [2, 4]})),
        ("a.json", polygraphy(x=X)),
        ("a.txt", str(X)),
        ("a.txt", "\n".join(map(str, X.flat))),
        ("a.csv", "x;y;z;w\n0,5;-1,25;2;3,75\n-2,5;1,5;0,25;-0,75"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 16 else "",
)
def test_one_input(feed, name, content):
    np.testing.assert_array_equal(
        feed("float[N, 4] x", {name: content}).values["x"], X, strict=True
    )


@pytest.mark.parametrize(
    ("files", "given"),
    [
        ({"a.npz": npz(attention_mask=MASK, input_ids=IDS)}, None),
        ({"a.npz": npz(arr_1=MASK, arr_0=IDS)}, None),
        ({"a.json": f'{{"attention_mask": {MASK.tolist()}, "input_ids": {IDS.tolist()}}}'}, None),
        ({"b.npy": npy(IDS), "a.npy": npy(MASK)}, None),
        ({"attention_mask.npy": npy(MASK), "other.npy": npy(IDS)}, None),
        ({"m=1.npy": npy(MASK), "i.npy": npy(IDS)}, ["attention_mask=m=1.npy", "i.npy"]),
        ({"m.npy": npy(MASK)}, {"attention_mask": "m.npy", "input_ids": IDS}),
        ({"a": npz(input_ids=IDS, attention_mask=IDS), "m": npy(MASK)}, ["a", "attention_mask=m"]),
        ({"d/Attention-Mask.bin": MASK.tobytes(), "d/input_ids": npy(IDS), "d/a.md": "hi"}, "d"),
        ({"d/input_0.pb": pb(IDS, "old"), "d/input_1.pb": pb(MASK), "d/output_0.pb": pb(X)}, "d"),
        ({"d/input_0.pb": pb(MASK, "attention_mask"), "d/input_1.pb": pb(IDS, "input_ids")}, "d"),
        ({"d/test_data_set_0/input_0.pb": pb(IDS), "d/test_data_set_0/input_1.pb": pb(MASK)}, "d"),
    ],
)  # fmt: skip
def test_two_inputs(feed, files, given):
    values = feed(TOKENS, files, given).values
    np.testing.assert_array_equal(values["input_ids"], IDS, strict=True)
    np.testing.assert_array_equal(values["attention_mask"], MASK, strict=True)


def test_a_test_folder_is_matched_by_number(feed):
    inputs = ", ".join(f"int64[1] input_{number + 1}" for number in range(12))
    files = {f"d/input_{number}.pb": pb(i64([number])) for number in range(12)}
    assert [int(x[0]) for x in feed(inputs, files, "d").values.values()] == list(range(12))


@pytest.mark.parametrize(
    ("files", "given", "words"),
    [
        ({"a.npz": npz(mask=MASK, tokens=IDS)}, None, "Its inputs are 'input_ids' and 'attention"),
        ({"a.npz": npz(input_ids=IDS)}, None, "No value was given for 'attention_mask'"),
        ({"d/a.npy": npy(MASK), "d/b.npy": npy(IDS)}, "d", "no input named 'a' or 'b'"),
        ({"a.npz": npz(arr_0=IDS, arr_1=IDS, arr_2=IDS)}, None, "3 values to match by position"),
        ({"a.npz": npz(input_ids=IDS), "b.npz": npz(input_ids=IDS)}, None, "given twice"),
        ({"a.npy": npy(IDS)}, ["input_id=a.npy"], "Did you mean 'input_ids'"),
        ({"a.npz": npz(p=IDS, q=IDS)}, ["input_ids=a.npz"], "none is named 'input_ids'"),
        ({"feed.npz": npz(p=IDS)}, ["fed.npz"], "no such file. Did you mean 'feed.npz'"),
        ({"a.bin": IDS.tobytes()[:-8]}, ["input_ids=a.bin"], "40 bytes, which is 5 values"),
        ({"a.csv": "a,b,c,d,e,f\n1,2,3,4,5,6"}, ["input_ids=a.csv"], "must be 3, not 6"),
        ({"a.csv": "1,2\n3,4\n5,6"}, ["input_ids=a.csv"], "transposed"),
    ],
)
def test_refusals(feed, files, given, words):
    with pytest.raises(onnxstep.Error, match=words):
        feed(TOKENS, files, given)


def test_raw_values_need_their_sizes_settled(feed):
    inputs, files = "int64[N, S] ids", {"a.bin": IDS.tobytes()}
    with pytest.raises(onnxstep.Error, match=r"as 1×6 or as 6×1.*--dim"):
        feed(inputs, files)
    np.testing.assert_array_equal(feed(inputs, files, dims={"N": 2}).values["ids"], IDS)
    values = feed(f"{inputs}, int64[N, S] mask", {**files, "mask.npy": npy(MASK)}).values
    np.testing.assert_array_equal(values["ids"], IDS)


def test_raw_values_that_begin_like_another_format(feed):
    for start in (b"\x80\x02c", b"\x08\x01\x10", b"\xff\xfe1", b"123", b"II*\0"):
        assert feed("uint8[N] x", {"a.bin": start}).values["x"].tobytes() == start


@pytest.mark.parametrize(
    "table", ["0,5\n-2,25\n3,5", "Größe\n0,5\n-2,25\n3,50", "id,x\n1,.5\n2,-2.25\n3,3.5"]
)
def test_one_column(feed, table):
    assert feed("float[N, 1] x", {"a.csv": table}).values["x"].tolist() == [[0.5], [-2.25], [3.5]]


def test_rows_of_a_table_become_pictures(feed):
    values = feed("float[N, 1, 2, 2] x", {"a.csv": "1,2,3,4\n5,6,7,8"}).values
    np.testing.assert_array_equal(values["x"], np.arange(1, 9).reshape(2, 1, 2, 2))


def test_columns_go_to_the_inputs_that_they_name(feed):
    table = 'id,City,age\n1,"Köln, Süd",\n2,007,31.5\n'.encode("cp1252")
    values = feed("float[N, 1] age, string[N, 1] city", {"a.csv": table}).values
    np.testing.assert_array_equal(values["age"], f32([[np.nan], [31.5]]), strict=True)
    assert values["city"].tolist() == [["Köln, Süd"], ["007"]]


def test_a_gap_in_the_first_row_does_not_make_it_the_header(feed):
    values = feed("float[N] age, string[N] city", {"a.csv": "age,city\nNA,Bonn\n3,Kiel"}).values
    assert values["city"].tolist() == ["Bonn", "Kiel"]


NAN = float("nan")


@pytest.mark.parametrize(
    ("table", "tags", "sizes"),
    [
        ("tag,size\n#ff0000,1\nblue,2\n#1,3", ["#ff0000", "blue", "#1"], [1, 2, 3]),
        ("tag,size\n#a,1\n#b,2", ["#a", "#b"], [1, 2]),
        ("#a,1\nb,2", ["#a", "b"], [1, 2]),
        ("tag,size\n11,1\n#12,2\n13,3", ["11", "#12", "13"], [1, 2, 3]),
        ("tag,size\na,1\n# of parts,2\n#,\nb,3", ["a", "# of parts", "#", "b"], [1, 2, NAN, 3]),
        ("# by hand\ntag,size\n# as seen, in cm\na,1\n# more\n#b,2", ["a", "#b"], [1, 2]),
        ('tag,size\n"a\n# b",1\nc,2', ["a\n# b", "c"], [1, 2]),
        ("size,tag\ncm,-\n1,a\n2,b", ["a", "b"], [1, 2]),
        ("# size,tag\n1,a\n2,b", ["a", "b"], [1, 2]),
        ("tag,size\n,\na,1\n,\nb,2\n,\n\n", ["", "a", "", "b", ""], [NAN, 1, NAN, 2, NAN]),
        ("tag,size\na,\nb,2\nc,3", ["a", "b", "c"], [NAN, 2, 3]),
        ("NA,NA\nb,2\nc,3", ["NA", "b", "c"], [NAN, 2, 3]),
    ],
)
def test_rows_that_start_with_a_hash_or_are_missing_are_data(feed, table, tags, sizes):
    values = feed("string[N] tag, float[N] size", {"a.csv": table}).values
    assert values["tag"].tolist() == tags
    np.testing.assert_array_equal(values["size"], sizes)


def test_one_column_with_gaps_as_pandas_writes_it(feed):
    found = feed("float[N] size", {"a.csv": 'size\n""\n1.5\n""\n2.5\n""\n'})
    np.testing.assert_array_equal(found.values["size"], [NAN, 1.5, NAN, 2.5, NAN])
    assert "took the empty rows on lines 2, 4, 6 as missing values" in found.notes[0]


@pytest.mark.parametrize("word", ["°C", "½", "€", "Köln", "charset=cp1252 é"])
@pytest.mark.parametrize(
    ("name", "form"), [("a.csv", "x\n{}\n"), ("a.txt", "{}"), ("a.json", '["{}"]')]
)
@pytest.mark.parametrize("encoding", ["UTF-8", "utf-8-sig", "UTF-16", "Windows-1252"])
def test_the_note_names_an_encoding_other_than_utf8(feed, word, name, form, encoding):
    found = feed("string[N] x", {name: form.format(word).encode(encoding)})
    assert found.values["x"].tolist() == [word]
    named = re.findall(r"was read as ([\w-]+)", " ".join(found.notes))
    assert named == ([] if "8" in encoding else [encoding])


def test_lines_of_text_for_a_string_input(feed):
    values = feed("string[N] x", {"a.txt": "Hello, world\r\n3 cats\r\n"}).values
    assert values["x"].tolist() == ["Hello, world", "3 cats"]


def test_values_on_the_command_line(feed):
    values = feed("float[1] speed, int64[N] k", {}, ["speed=1.5", "k=[1,2]"]).values
    assert (values["speed"].tolist(), values["k"].tolist()) == ([1.5], [1, 2])


def test_containers_in_a_test_folder(feed):
    messages = [
        numpy_helper.from_list([X, X[:1]], "s"),
        numpy_helper.from_dict({5: f32([2])}, "m"),
        numpy_helper.from_optional(X, "o"),
        numpy_helper.from_optional(None, "none"),
        numpy_helper.from_list([], "empty"),
    ]
    files = {f"d/input_{i}.pb": each.SerializeToString() for i, each in enumerate(messages)}
    inputs = """seq(float[]) s, map(int64, float[1]) m, optional(float[]) o,
                optional(float[]) none, seq(float[]) empty"""
    values = feed(inputs, files, "d").values
    assert [item.shape for item in values["s"]] == [(2, 4), (1, 4)]
    assert (values["m"], values["none"], values["empty"]) == ({5: 2}, None, [])
    np.testing.assert_array_equal(values["o"], X)


def test_saved_containers_are_read_back(feed):
    save_npz("a.npz", {"s": [f32([n]) for n in range(12)], "m": {"a/b": f32(2)}})
    values = feed("seq(float[1]) s, map(string, float) m", {}, "a.npz").values
    assert (values["s"], values["m"]) == (list(range(12)), {"a/b": 2})


def test_a_json_object_for_a_map(feed):
    assert feed("map(string, float) x", {"a.json": '{"a": 1, "b": 2}'}).values["x"] == {
        "a": 1,
        "b": 2,
    }
