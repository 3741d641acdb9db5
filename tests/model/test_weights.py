"""Weights are read late, from wherever they are kept, and never from a file that has changed."""

import gc
import hashlib
import os
import tracemalloc
import weakref

import numpy as np
import onnx
import psutil
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxstep
from onnxstep.errors import ModelChangedError
from onnxstep.model import storage
from onnxstep.model.digest import digest
from onnxstep.tensors import memory
from onnxstep.tensors.memory import owner
from tests.builders import i64, normal, parse
from tests.model.samples import (
    B,
    W,
    assert_dense_runs,
    dense,
    external_dense,
    only_finding,
    write,
)


def external_model(folder, location="weights.bin"):
    model, data = external_dense(location)
    write(folder / location.replace("\\", "/"), data)
    return write(folder / "model.onnx", model)


def holds_open(folder):
    process = psutil.Process()
    paths = [each.path for each in (*process.open_files(), *process.memory_maps())]
    return any(path.startswith(str(folder)) for path in paths)


@pytest.mark.parametrize("place", ["initializer", "float_data", "constant", "subgraph", "function"])
def test_opening_does_not_read_a_weight(tmp_path, place):
    big = normal(1 << 20)
    model = parse("""
        g (bool go) => (float[N] y) {
            c = Constant<value = float {0}>()
            y = If(go) <then_branch = t () => (c) {}, else_branch = e () => (c) {}>
        }
        <domain: "local", opset_import: ["": 18]> F () => (c) { c = Constant<value = float {0}>() }
    """)
    tensor = {
        "constant": lambda: model.graph.node[0].attribute[0].t,
        "function": lambda: model.functions[0].node[0].attribute[0].t,
        "subgraph": model.graph.node[1].attribute[0].g.initializer.add,
    }.get(place, model.graph.initializer.add)()
    tensor.CopyFrom(numpy_helper.from_array(big, "big"))
    if place == "float_data":
        tensor.CopyFrom(helper.make_tensor("big", TensorProto.FLOAT, big.shape, big))
    path = write(tmp_path / "m.onnx", model)

    tracemalloc.start()
    opened = onnxstep.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < big.nbytes / 4
    graphs = [*opened.graph.walk(), *(each.body for each in opened.functions.values())]
    [weight] = [w for graph in graphs for w in graph.weights.values() if w.size > 1]
    np.testing.assert_array_equal(weight.load(), big)
    assert weight.load() is weight.load()
    assert not weight.load().flags.writeable


def model_with_a_large_weight(tmp_path):
    model = parse("g (float[1, 256] x) => (y, turned) { y = MatMul(x, w) turned = Transpose(w) }")
    model.graph.initializer.append(numpy_helper.from_array(normal(256, 256), "w"))
    return onnxstep.load(write(tmp_path / "m.onnx", model))


def test_a_large_weight_is_kept_only_from_its_second_use(tmp_path):
    weight = model_with_a_large_weight(tmp_path).graph.weights["w"]
    first, second = (weakref.ref(weight.load()) for _ in range(2))
    assert first() is None
    assert second() is weight.load()


def test_a_view_of_a_weight_keeps_its_values_and_is_not_read_again(tmp_path):
    model = model_with_a_large_weight(tmp_path)
    turned = model.graph.weights["w"].load().T
    before = turned.copy()
    memory.full(turned.shape, 7, turned.dtype)  # would take the weight's block, were it free
    assert np.shares_memory(model.graph.weights["w"].load(), turned)
    np.testing.assert_array_equal(onnxstep.run(model)["turned"], before)


@pytest.mark.parametrize("change", ["overwrite", "truncate", "replace", "delete"])
@pytest.mark.parametrize("changed", ["model.onnx", "weights.bin"])
def test_a_re_export_neither_changes_a_tensor_nor_mixes_versions(tmp_path, changed, change):
    path = external_model(tmp_path)
    if changed == "model.onnx":
        write(path, dense())
    used, unused = onnxstep.load(path), onnxstep.load(path)
    held = used.graph.weights["w"].load()

    target, before = tmp_path / changed, (tmp_path / changed).stat()
    if change == "overwrite":
        target.write_bytes(bytes(before.st_size))
        os.utime(target, ns=(0, before.st_mtime_ns + 10**10))
    elif change == "replace":
        write(tmp_path / "new", bytes(before.st_size)).replace(target)
        os.utime(target, ns=(0, before.st_mtime_ns))
    elif change == "truncate":
        target.write_bytes(b"")
    else:
        target.unlink()

    np.testing.assert_array_equal(held, W)
    for action in used.check_unchanged, unused.graph.weights["w"].load, lambda: digest(unused):
        with pytest.raises(ModelChangedError, match=changed):
            action()


@pytest.mark.skipif(psutil.WINDOWS, reason="Windows keeps only one time of change")
def test_a_rewrite_that_puts_the_time_back_is_seen(tmp_path):
    model = onnxstep.load(external_model(tmp_path))
    data, before = tmp_path / "weights.bin", (tmp_path / "weights.bin").stat()
    while data.stat().st_ctime_ns == before.st_ctime_ns:  # the clock moves in steps
        data.write_bytes(bytes(before.st_size))
        os.utime(data, ns=(0, before.st_mtime_ns))
    with pytest.raises(ModelChangedError):
        onnxstep.run(model)


@pytest.fixture
def large_model(tmp_path, monkeypatch):
    """One that counts as too large to keep whole: 40 layers of 256 KB, each in its own file."""
    monkeypatch.setattr(storage, "ALWAYS_KEPT_BYTES", 0)
    layers = " ".join(f"t{i} = Transpose(w{i}) x{i + 1} = MatMul(x{i}, t{i})" for i in range(40))
    weights = {f"w{i}": -np.eye(256, dtype=np.float32) for i in range(40)}
    proto = parse(f"g (float[1, 256] x0) => (float[1, 256] x40) {{ {layers} }}", **weights)
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    return onnxstep.load(tmp_path / "m.onnx")


def count_held(buffers):
    gc.collect()
    return sum(each() is not None for each in buffers)


@pytest.fixture
def buffers_read(monkeypatch):
    """Weak references to all that is read from here on."""
    buffers, copy = [], storage.Blob.copy

    def noting(*arguments):
        buffers.append(weakref.ref(owner(data := copy(*arguments))))
        return data

    monkeypatch.setattr(storage.Blob, "copy", noting)
    return buffers


@pytest.mark.skipif(not psutil.LINUX, reason="lists mappings")
def test_no_file_stays_open_or_mapped(large_model, tmp_path):
    session = onnxstep.Session(large_model)
    session.resume()
    np.testing.assert_array_equal(session.outputs["x40"], session.inputs["x0"])
    assert not holds_open(tmp_path)


def test_a_large_model_keeps_weights_only_while_half_the_memory_stays_free(
    large_model, buffers_read, monkeypatch
):
    monkeypatch.setattr(memory, "free_memory", lambda: (20 - count_held(buffers_read)) << 18)
    monkeypatch.setattr(gc, "collect", lambda: None)
    x = normal(1, 256)
    for _ in range(3):
        np.testing.assert_array_equal(onnxstep.run(large_model, {"x0": x})["x40"], x)
    assert 5 <= count_held(buffers_read) <= 10


def test_views_of_a_large_models_weights_count_against_the_budget(large_model, buffers_read):
    session = onnxstep.Session(large_model, memory="1MB")
    session.resume()
    assert count_held(buffers_read) <= 4
    np.testing.assert_array_equal(session.tensor("t3"), -np.eye(256))


@pytest.mark.parametrize("content", [b"", bytes(1 << 18)], ids=["shortened", "rewritten"])
def test_a_file_that_changes_during_a_run_ends_it_and_alters_no_tensor(
    large_model, tmp_path, content
):
    def change_the_files(made):
        for index in range(40):
            (tmp_path / f"w{index}").write_bytes(content)
        seen.append(made.copy())  # which, if mapped, would be zeros or end the process
        return False

    session, seen = onnxstep.Session(large_model), []
    session.add_breakpoint(session.model.graph.producers["t5"].name, when=change_the_files)
    with pytest.raises(ModelChangedError, match="w6 has changed"):
        session.resume()
    np.testing.assert_array_equal(seen, [-np.eye(256)])


@pytest.mark.parametrize("location", ["poids é.bin", "./w", "sub/all.bin", "sub\\all.bin"])
def test_external_data_by_location(tmp_path, location):
    assert_dense_runs(external_model(tmp_path, location))


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_as_onnx_saves_it(tmp_path, monkeypatch, one_file):
    options = {"all_tensors_to_one_file": one_file, "size_threshold": 0}
    onnx.save(dense(), tmp_path / "m.onnx", save_as_external_data=True, **options)
    monkeypatch.chdir(tmp_path)
    model = onnxstep.load("m.onnx")
    monkeypatch.chdir(tmp_path.parent)
    assert_dense_runs(model)


def test_the_hugging_face_cache(tmp_path):
    model, data = external_dense("model.onnx_data")
    snapshot = tmp_path / "snapshots" / "abc" / "onnx"
    snapshot.mkdir(parents=True)
    for name, blob, content in [("model.onnx", "1", model), ("model.onnx_data", "2", data)]:
        write(tmp_path / "blobs" / blob, content)
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    assert_dense_runs(snapshot / "model.onnx")


def test_a_link_to_a_model_finds_the_data_beside_the_real_file(tmp_path):
    (tmp_path / "link.onnx").symlink_to(external_model(tmp_path / "real"))
    assert_dense_runs(tmp_path / "link.onnx")


@pytest.mark.parametrize(
    "location", ["../secret", "{outside}", "link", "..\\secret", "../inner2/s"]
)
def test_a_model_cannot_read_outside_its_folder(tmp_path, location):
    model, data = external_dense(location.format(outside=tmp_path / "secret"))
    path = write(tmp_path / "inner" / "m.onnx", model)
    write(tmp_path / "inner2" / "s", data)
    (path.parent / "link").symlink_to(write(tmp_path / "secret", data))
    assert "outside the model's folder" in only_finding(path).message
    with pytest.raises(onnxstep.Error, match="outside the model's folder"):
        onnxstep.load(path).graph.weights["w"].load()


@pytest.mark.parametrize(
    ("data", "tensor", "words"),
    [
        (None, "w", "'weights.bin', is missing"),
        (b"version https://git-lfs.github.com/spec/v1\n", "w", "Git LFS pointer"),
        (W.tobytes() + B.tobytes()[:-1], "b", "too short"),
    ],
    ids=["missing", "pointer", "short"],
)
def test_a_bad_data_file_is_one_finding(tmp_path, data, tensor, words):
    path = write(tmp_path / "m.onnx", external_dense("weights.bin")[0])
    if data:
        write(tmp_path / "weights.bin", data)
    finding = only_finding(path)
    assert (finding.severity, finding.tensor) == ("error", tensor)
    assert words in finding.message


def test_a_missing_data_file_that_arrives_counts_as_a_change(tmp_path):
    proto, data = external_dense("weights.bin")
    model = onnxstep.load(write(tmp_path / "m.onnx", proto))
    write(tmp_path / "weights.bin", data)
    with pytest.raises(ModelChangedError):
        model.check_unchanged()


def test_external_data_needs_a_path():
    assert "Open the model by its path" in only_finding(external_dense("w.bin")[0]).message


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"raw_data": bytes(7996)}, "holds 7,996 bytes, but float32 40×50 takes 8,000"),
        ({"raw_data": bytes(12)}, "holds 12 bytes"),
        ({"float_data": [1, 2]}, "holds 2 values"),
        ({"double_data": [0] * 1000}, "values are in double_data"),
        ({"data_type": 99}, "number 99, is unknown"),
        ({"dims": [-1, 4]}, "impossible"),
        ({"dims": [1 << 40] * 3 + [0]}, "impossible"),
        ({"data_location": "EXTERNAL"}, "names no file"),
    ],
)
def test_a_bad_weight_is_a_finding_and_raises_when_used(fields, words):
    proto = dense()
    fields = {"name": "w", "dims": W.shape, "data_type": 1} | fields
    proto.graph.initializer[0].CopyFrom(TensorProto(**fields))
    assert words in only_finding(proto).message
    weights = onnxstep.load(proto).graph.weights
    np.testing.assert_array_equal(weights["b"].load(), B)
    with pytest.raises(onnxstep.Error, match=f"'w'.*{words}"):
        weights["w"].load()


def sparse_model(indices, dims=(2, 3)):
    model = parse("g () => (float[2, 3] w) {}")
    values = numpy_helper.from_array(np.float32([5, 6]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(i64(indices)), dims)
    model.graph.sparse_initializer.append(sparse)
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_weights_become_dense(indices):
    assert onnxstep.run(sparse_model(indices), {})["w"].tolist() == [[0, 5, 0], [0, 0, 6]]


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 0]], [1]])
def test_bad_sparse_indices_are_a_finding(indices):
    assert "sparse" in only_finding(sparse_model(indices)).message


def test_a_sparse_weight_too_large_for_memory_is_refused():
    weight = onnxstep.load(sparse_model([1, 5], (1 << 24, 1 << 24))).graph.weights["w"]
    with pytest.raises(onnxstep.Error, match="of memory"):
        weight.load()


def test_the_digest_covers_the_model_and_its_data(tmp_path):
    path = external_model(tmp_path)
    expected = hashlib.sha256(path.read_bytes() + W.tobytes() + B.tobytes())
    assert digest(onnxstep.load(path)) == expected.hexdigest()
    assert digest(onnxstep.load(dense())) == digest(onnxstep.load(write(path, dense())))
