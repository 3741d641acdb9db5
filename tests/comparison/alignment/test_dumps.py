"""Saved activations, in the forms that runtimes and devices write them."""

import json
import re
from urllib.parse import quote

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxstep
from tests.builders import f32, normal, parse
from tests.cli.running import call
from tests.comparison.alignment.networks import (
    IMAGE,
    TOKENS,
    activations,
    blamed,
    convolutional,
    named,
    renamed,
    transformer,
    with_node,
    with_weight,
)

SCOPED = {name: f"/net/{name.title()}/Out:0" for name in ("conv1", "relu1", "conv2", "relu2")}


def faulty_tensors():
    return activations(with_weight(convolutional(), "w2", lambda w: w[::-1]), IMAGE)


def channels_last(tensors):
    return {name: np.moveaxis(x, 1, -1) for name, x in tensors.items()}


def save_npz(folder, tensors):
    np.savez(folder / "dump.npz", **tensors)
    return folder / "dump.npz"


def save_safetensors(folder, tensors):
    header, data = {}, b""
    for name, x in tensors.items():
        ends = [len(data), len(data) + x.nbytes]
        header[name] = {"dtype": "F32", "shape": x.shape, "data_offsets": ends}
        data += x.tobytes()
    text = json.dumps(header).encode()
    (folder / "dump.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return folder / "dump.safetensors"


def save_npy(folder, tensors):
    for name, x in tensors.items():
        np.save(folder / f"{name}.npy", x)
    return folder


def save_pb(folder, tensors):
    for index, (name, x) in enumerate(tensors.items()):
        onnx.save_tensor(numpy_helper.from_array(x, name), folder / f"{index}.pb")
    return folder


def save_raw(folder, tensors):
    for name, x in tensors.items():
        (folder / f"{name}.raw").write_bytes(x.tobytes())
    return folder


def save_text(folder, tensors):
    for name, x in tensors.items():
        np.savetxt(folder / f"{name}.txt", x.reshape(-1))
    return folder


def save_polygraphy(folder, tensors):
    comparator = pytest.importorskip("polygraphy.comparator")
    results = comparator.RunResults()
    results.add([{name: np.array(x) for name, x in tensors.items()}], runner_name="device")
    results.save(str(folder / "results.json"))
    return folder / "results.json"


SAVERS = [save_npz, save_safetensors, save_npy, save_pb, save_raw, save_text, save_polygraphy]


@pytest.mark.parametrize("save", SAVERS)
@pytest.mark.parametrize("arrange", [dict, channels_last])
def test_every_form_and_layout_names_the_fault(save, arrange, tmp_path):
    report = onnxstep.compare(convolutional(), save(tmp_path, arrange(faulty_tensors())), IMAGE)
    assert [each.nodes for each in report.culprits] == [("CONV2",)]
    assert report.counts["unchecked"] == 0
    assert any("NHWC" in note for note in report.notes) == (arrange is channels_last)


@pytest.mark.parametrize(
    "mangle",
    [
        lambda n, name: re.sub("[/:]", "_", name),
        lambda n, name: f"{n:04}_" + re.sub("[/:]", "-", name).upper(),
        lambda n, name: "npu_" + re.sub("[/:]", ".", name) + "_1x8x8x8_float32_out0",
        lambda n, name: re.sub("[/:]", "", name),
        lambda n, name: quote(name, safe=""),
    ],
)
def test_mangled_names_are_read(mangle, tmp_path):
    """The values are noise, so only a name can have paired each."""
    model, tensors = renamed(convolutional(), SCOPED), activations(convolutional(), IMAGE)
    noise = {name: normal(*tensors[name].shape, seed=n) for n, name in enumerate(SCOPED)}
    save_npy(tmp_path, {mangle(n, SCOPED[name]): noise[name] for n, name in enumerate(noise)})
    report = onnxstep.compare(model, tmp_path, IMAGE)
    for name, value in noise.items():
        np.testing.assert_array_equal(report.theirs(SCOPED[name]), value)


@pytest.mark.parametrize("node, change", [("KT1", {"perm": [0, 2, 1, 3]}), ("H3", {"op": "Mul"})])
def test_values_alone_are_enough(node, change):
    tensors = activations(with_node(transformer(), node, **change), TOKENS)
    nameless = {f"blob{index}": x for index, x in enumerate(tensors.values())}
    assert blamed(transformer(), nameless, TOKENS) == [(node,)]


def test_order_finds_a_tensor_whose_shape_has_changed():
    text = """g (float[6,8] x) => (float[6,8] y) {
        s = Mul(x, x)  m = ReduceMean<axes=[1]>(s)  e = Add(m, eps)  r = Sqrt(e)  y = Div(x, r) }"""
    model, feed = named(parse(text, 13, eps=f32(1e-12))), {"x": normal(6, 8)}
    tensors = activations(with_node(model, "M", axes=[0]), feed)
    nameless = {f"blob{index}": x for index, x in enumerate(tensors.values())}
    assert blamed(model, nameless, feed) == [("M",)]


def test_the_command_takes_a_dumps_inputs_and_a_mapping(tmp_path, capsys):
    model, names = tmp_path / "model.onnx", tmp_path / "names.json"
    onnx.save(convolutional(), model)
    names.write_text('{"image": "photo"}')
    dump = save_npz(tmp_path, {"photo": IMAGE["image"], **faulty_tensors()})
    result = call(capsys, "compare", model, "--against", dump, "--mapping", names, "--json")
    assert (result.status, result.json["culprits"][0]["nodes"]) == (1, ["CONV2"])
    assert "Generated" not in result.err


def test_a_partial_dump_blames_a_region_and_counts_the_rest():
    tensors = faulty_tensors()
    report = onnxstep.compare(convolutional(), {n: tensors[n] for n in ("relu1", "pool")}, IMAGE)
    assert [each.nodes for each in report.culprits] == [("CONV2", "RELU2", "POOL")]
    assert report.counts["unchecked"] == 7


def test_a_fused_layer_saved_under_its_first_name_is_no_fault():
    tensors = activations(convolutional(), IMAGE)
    tensors |= {"conv1": tensors.pop("relu1"), "conv2": tensors.pop("relu2")}
    report = onnxstep.compare(convolutional(), tensors, IMAGE)
    assert (report.verdict, report.by_name["relu2"].status) == ("match", "match")


@pytest.mark.parametrize("save, stored", [(save_raw, np.float16), (save_npz, np.float32)])
def test_half_precision_is_recognised(save, stored, tmp_path):
    tensors = activations(convolutional(), IMAGE)
    rounded = {name: x.astype(np.float16).astype(stored) for name, x in tensors.items()}
    report = onnxstep.compare(convolutional(), save(tmp_path, rounded), IMAGE)
    assert (report.verdict, report.counts["unchecked"]) == ("match", 0)


def test_a_test_folder_brings_its_inputs(tmp_path):
    data = tmp_path / "test_data_set_0"
    data.mkdir()
    onnx.save(convolutional(), tmp_path / "model.onnx")
    logits = onnxstep.run(convolutional(), IMAGE)["logits"]
    onnx.save_tensor(numpy_helper.from_array(IMAGE["image"]), data / "input_0.pb")
    for scale, verdict in ((1, "match"), (-1, "mismatch")):
        onnx.save_tensor(numpy_helper.from_array(logits * scale), data / "output_0.pb")
        assert onnxstep.compare(tmp_path / "model.onnx", tmp_path).verdict == verdict


@pytest.mark.parametrize("save, arrange", [(save_npz, channels_last), (save_raw, dict)])
def test_saved_inputs_are_used_if_none_are_given(save, arrange, tmp_path):
    assert blamed(convolutional(), save(tmp_path, arrange(IMAGE | faulty_tensors()))) == [
        ("CONV2",)
    ]


def test_other_inputs_are_pointed_out_and_no_node_is_blamed():
    dump = IMAGE | activations(convolutional(), IMAGE)
    report = onnxstep.compare(convolutional(), dump, {"image": normal(1, 3, 8, 8)})
    assert [(each.nodes, each.tensors) for each in report.culprits] == [((), ("image",))]
    assert any("other values of 'image'" in note for note in report.notes)


def test_a_dump_without_its_inputs_asks_for_them():
    with pytest.raises(onnxstep.Error, match="Give the inputs that it was made with"):
        onnxstep.compare(convolutional(), activations(convolutional(), IMAGE))


@pytest.mark.parametrize(
    "dump", [{}, TOKENS, {"stray": normal(2, 4, 16, seed=5)}, {"sizes": np.array([2, 4, 16])}]
)
def test_nothing_aligned_is_an_error(dump):
    with pytest.raises(onnxstep.Error, match="No tensor in the given tensors corresponds"):
        onnxstep.compare(transformer(), dump, TOKENS)


def test_what_cannot_be_used_is_said(tmp_path):
    tensors = activations(convolutional(), IMAGE)
    save_npy(tmp_path, tensors | {"relu1": (tensors["relu1"] * 20).astype(np.uint8)})
    (tmp_path / "pool.npy").write_bytes((tmp_path / "pool.npy").read_bytes()[:200])
    report = onnxstep.compare(convolutional(), tmp_path, IMAGE)
    assert (report.verdict, report.counts["unchecked"]) == ("match", 2)
    notes = " ".join(report.notes)
    assert "pool.npy': it is truncated" in notes
    assert "with their scale applied" in notes


def test_a_mapping_names_a_dumps_entries():
    dump = {"layer seven": faulty_tensors()["conv2"]}
    found = blamed(convolutional(), dump, IMAGE, mapping={"conv2": "layer seven"})
    assert found == [("CONV1", "RELU1", "CONV2")]


@pytest.mark.parametrize("name", ["conv1", "relu1", "conv2"])
@pytest.mark.parametrize("spoil", [lambda x: x * np.nan, lambda x: x + 0.5, lambda x: x[..., 1:]])
def test_one_wrong_entry_among_right_ones_is_no_match(name, spoil):
    tensors = activations(convolutional(), IMAGE)
    report = onnxstep.compare(convolutional(), {**tensors, name: spoil(tensors[name])}, IMAGE)
    assert report.culprits[0].nodes == (name.upper(),)
