"""What `repair` reports, holds out and refuses."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

import onnxstep
from onnxstep.model import saving
from onnxstep_app.examples import find_example
from tests.builders import f32, normal, parse
from tests.cli.running import call
from tests.comparison.alignment.networks import with_weight
from tests.comparison.alignment.quantising import converted
from tests.repair.repairing import sqnr
from tests.repair.test_cures import X, layers

REPAIR = ("repair", "model.onnx", "--against", "copy.onnx")


@pytest.fixture
def pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model := layers(), "model.onnx")
    Path("in").mkdir()
    for seed in range(6):
        np.savez(f"in/{seed}.npz", x=normal(32, 128, seed=seed))
    return model, converted(model, X, "4bit", tmp_path)


def test_the_report_is_of_the_written_file(pair, capsys):
    result = call(capsys, *REPAIR, "--samples", "in", "--target", 19, "-o", "out.onnx", "--json")
    data, metric = result.json, result.json["metric"]
    assert (result.status, data["reached"], data["saved"]) == (0, True, "out.onnx")
    assert data["file_bytes"] == Path("out.onnx").stat().st_size
    dbs = {
        x.name: sqnr(pair[0], onnx.load("out.onnx"), dict(np.load(x))) for x in Path("in").iterdir()
    }
    assert metric["before"] < 19 <= metric["value"] == pytest.approx(min(dbs.values()), abs=0.01)
    assert metric["onnxruntime"] == pytest.approx(metric["value"], abs=0.01)
    assert data["held_out_samples"] == ["2.npz", "5.npz"]
    assert metric["held_out"] == pytest.approx(min(dbs["2.npz"], dbs["5.npz"]), abs=0.01)
    assert data["curve"][0] == {
        "file_bytes": Path("copy.onnx").stat().st_size,
        "value": metric["before"],
    }
    assert data["curve"][-1] == {"file_bytes": data["file_bytes"], "value": metric["value"]}
    gate = ("compare", "model.onnx", "--against", "out.onnx", "--samples", "in", "--target", 19)
    assert call(capsys, *gate).status == 0


def test_a_size_that_is_too_small_says_how_near_it_came(pair, capsys):
    most = Path("copy.onnx").stat().st_size + 8000
    result = call(capsys, *REPAIR, "-i", "in/0.npz", "--max-size", most, "-o", "out.onnx")
    assert result.status == 1 and "can't be reached within" in result.out
    assert "With 1 region restored" in result.out and "The target takes about" in result.out
    assert most - 8000 < Path("out.onnx").stat().st_size <= most
    result = call(capsys, *REPAIR, "-i", "in/0.npz", "--max-size", "1KB", "--target", 1)
    assert result.status == 1 and "No repair fits in 1.0 KB" in result.out


def test_a_copy_that_is_good_enough_is_left_alone(pair):
    found = onnxstep.repair("model.onnx", "copy.onnx", X, metric="cosine", target=0.9)
    assert found.reached and found.restored == [] and found.saved is None
    assert found["metric"]["held_out"] is None and "needs no repair" in str(found)


def test_damage_that_only_a_held_out_sample_shows_is_repaired_and_said():
    text = "g (float[4] x) => (float[4] y) { [top] a = Min(x, high)  [bottom] y = Max(a, low) }"
    model = parse(text, high=f32(99), low=f32(-99))
    copy = with_weight(with_weight(model, "high", lambda _: f32(5)), "low", lambda _: f32(-5))
    samples = [{"x": f32([1, 2, 3, last])} for last in (50, 4, -50)]
    found = onnxstep.repair(model, copy, samples=samples)
    assert found.reached and sorted(found.restored) == [["bottom"], ["top"]]
    assert any("joined the search" in note for note in found.notes)


def test_large_weights_go_to_a_file_of_their_own(pair, monkeypatch):
    monkeypatch.setattr(saving, "MAX_INLINE_BYTES", 1000)
    found = onnxstep.repair("model.onnx", "copy.onnx", X, target=30, output="out.onnx")
    assert found.file_bytes == sum(Path(x).stat().st_size for x in ("out.onnx", "out.onnx.data"))
    assert found.metric.onnxruntime >= 30


def test_it_can_be_cancelled_at_every_stage_and_leaves_no_file(pair):
    stages = {}
    onnxstep.repair(
        "model.onnx", "copy.onnx", X, progress=lambda text, *_: stages.setdefault(text[:9])
    )
    before_writing = list(stages)[: list(stages).index("Writing t") + 1]
    assert len(before_writing) > 5
    for stage in before_writing:

        def cancel(text, *_, stage=stage):
            if text.startswith(stage):
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            onnxstep.repair("model.onnx", "copy.onnx", X, output="out.onnx", progress=cancel)
        assert not Path("out.onnx").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "copy.onnx"], "would overwrite"),
        (["-o", "model.onnx"], "would overwrite"),
        (["--metric", "top1"], "needs a target"),
        (["--max-size", "lots"], "not a size"),
        (["--against", "onnxruntime"], "needs a second model"),
        (["--against", "in/0.npz"], "needs a second model"),
        (["--against", "fp16"], "use 'precision'"),
    ],
)
def test_bad_arguments_lose_nothing(pair, capsys, words, message):
    files = {path: path.read_bytes() for path in Path().glob("*.onnx")}
    result = call(capsys, *REPAIR, "-i", "in/0.npz", *words)
    assert result.status == 2 and message in result.err
    assert files == {path: path.read_bytes() for path in Path().glob("*.onnx")}


def test_a_stream_is_repaired_across_its_calls(tmp_path):
    """The damage is in the state, so no single call's result shows it."""
    text = """g (float[1,8] x, float[1,8] state) => (float[1,8] y, float[1,8] next) {
        [mix] mixed = MatMul(state, w)  [result] y = Add(mixed, x)
        [squash] squashed = Tanh(y)  [keep] next = Mul(squashed, decay) }"""
    model = parse(text, w=normal(8, 8) / 3, decay=f32(0.9))
    copy, feed = with_weight(model, "decay", lambda _: f32(0.5)), {"x": normal(1, 40)}
    calls = {"stream": "x", "chunk": 8, "carry": "next=state"}
    found = onnxstep.repair(model, copy, feed, output=tmp_path / "out.onnx", **calls)
    assert found.restored == [["keep"]]
    assert found.metric.before < 20 < 100 < found.metric.onnxruntime
    assert np.array_equal(*(onnxstep.run(x, feed, **calls)["y"] for x in (model, found.saved)))


def test_both_models_of_a_generation_are_repaired(tmp_path):
    example, folder = find_example("decoder"), tmp_path / "int8"
    shutil.copytree(example.model.parent, folder)
    for file in folder.glob("*.onnx"):  # with a bit to spare, onnxruntime's sums can't saturate
        quantize_dynamic(example.model.with_name(file.name), file, reduce_range=True)
    calls = {"generate": 4, "with_past": example.model.with_name("decoder_with_past.onnx")}
    found = onnxstep.repair(
        example.model,
        folder / "decoder.onnx",
        example.inputs,
        target=38,
        output=tmp_path / "out.onnx",
        **calls,
    )
    assert found.metric.before < 38 <= min(found.metric.value, found.metric.onnxruntime)
    assert {name.startswith("with_past/") for nodes in found.restored for name in nodes} == {
        False,
        True,
    }
    written = calls | {"with_past": tmp_path / "out.with_past.onnx"}
    ours = onnxstep.run(example.model, example.inputs, **calls)
    np.testing.assert_array_equal(
        onnxstep.run(found.saved, example.inputs, **written)["tokens"], ours["tokens"]
    )
