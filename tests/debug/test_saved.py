import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxstep
from onnxstep import Session
from tests.builders import f32, normal, parse
from tests.debug.models import counting_loop, everything

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def work(tmp_path):
    """A session stopped inside a loop, saved as work.onnxstep."""
    onnx.save(counting_loop(), tmp_path / "model.onnx")
    session = Session(tmp_path / "model.onnx", {"x": f32([1, 2])}, seed=7)
    session.add_breakpoint(when="has_nan").enabled = False
    session.add_breakpoint(node="negate")
    session.add_watch("abs(x).max()")
    session.edit("loop[0]/body/sum", 10, "[0]")
    session.resume()
    session.save(tmp_path / "work.onnxstep")
    return tmp_path / "work.onnxstep"


def check_reopened(session):
    stop = session.stop
    assert (stop.reason, stop.address) == ("breakpoint", "loop[1]/body/choose/then_branch/negate")
    assert stop.breakpoint is session.breakpoints[1]
    listed = [(str(each), each.enabled, each.hits) for each in session.breakpoints]
    assert listed == [("has_nan", False, 0), ("negate", True, 1)]
    assert session.watches == ["abs(x).max()"]
    assert session.tensor("sum").tolist() == [11, 4]
    assert session.resume().address == "loop[3]/body/choose/then_branch/negate"
    assert session.undo().address == "loop[0]/body/add"
    assert session.tensor("sum").tolist() == [1, 2]


def test_a_session_reopens_at_the_same_stop(work):
    check_reopened(Session.open(work))


def test_format_version_1_opens():
    check_reopened(Session.open(SAMPLES / "version_1.onnxstep"))


def test_version_1_keeps_the_values_that_its_expressions_had():
    """There, `zero` became x + 2 and then x * 10, and the first edit was undone."""
    session = Session.open(SAMPLES / "version_1_expressions.onnxstep")
    assert session.tensor("zero").tolist() == [20, 20]
    assert list(map(str, session.edits)) == ["zero = x * 10, as saved"]


def test_format_version_2_opens_with_its_expressions_live():
    session = Session.open(SAMPLES / "version_2.onnxstep")
    assert list(map(str, session.edits)) == ["zero = x + 2", 'zero = x * t["x"]', "y[0] = 5"]
    assert (session.stop.reason, session.outputs["y"].tolist()) == ("end", [5, 6])
    session.undo(session.edits[0])
    assert session.tensor("zero").tolist() == [0, 0]


def test_a_new_export_keeps_what_applies_and_says_what_does_not(work):
    text = """g (float[2] x, float[2] more) => (float[2] y) { [start] zero = Sub(x, x)
        [finish] y = Add(zero, x) }"""
    session = Session.open(work)
    session.edit("zero", "x + 3")
    session.save(work)
    again = Session.open(work, parse(text), keep_edits=True)
    assert "loop[0]/body/sum[0] = 10' no longer applies" in again.stop.message
    assert "'negate' no longer applies" in again.stop.message
    again.resume()
    assert again.outputs["y"].tolist() == [4, 5]


def test_the_model_is_found_beside_a_session_that_was_saved_elsewhere(work, tmp_path):
    session = Session.open(work)
    (tmp_path / "saved").mkdir()
    (tmp_path / "a" / "b").mkdir(parents=True)
    session.save(tmp_path / "saved" / work.name)
    moved = shutil.move(tmp_path / "saved" / work.name, tmp_path / "a" / "b")
    shutil.move(tmp_path / "model.onnx", tmp_path / "a" / "b")
    check_reopened(Session.open(moved))


def test_a_session_moves_with_its_model(work, tmp_path_factory):
    moved = shutil.move(work.parent, tmp_path_factory.mktemp("elsewhere"))
    check_reopened(Session.open(Path(moved) / work.name))


def test_a_side_view_and_random_draws_come_back(tmp_path):
    session = Session(everything(), {"x": normal(4, 64)}, seed=3)
    session.run_to("norm")
    session.step_into()
    session.save(tmp_path / "s")
    with pytest.raises(onnxstep.Error, match="without a file"):
        Session.open(tmp_path / "s")
    again = Session.open(tmp_path / "s", everything())
    assert again.stop.address == session.stop.address
    np.testing.assert_array_equal(again.tensor("total"), session.tensor("total"))


def test_a_changed_or_missing_model_is_reported_and_the_file_left_whole(work):
    saved, model = work.read_bytes(), work.with_name("model.onnx")
    onnx.save(counting_loop(6), model)
    with pytest.raises(onnxstep.Error, match="has changed"):
        Session.open(work)
    session = Session.open(work, model)
    assert (session.stop.reason, session.edits, len(session.breakpoints)) == ("start", (), 2)
    model.unlink()
    with pytest.raises(onnxstep.Error, match="is missing"):
        Session.open(work)
    assert work.read_bytes() == saved


def test_damaged_and_newer_files_are_explained(work):
    work.write_bytes(work.read_bytes()[:200])
    with pytest.raises(onnxstep.Error, match="damaged"):
        Session.open(work)
    with zipfile.ZipFile(work, "w") as archive:
        archive.writestr("session.json", json.dumps({"format": "onnxstep-session", "version": 99}))
    with pytest.raises(onnxstep.Error, match="Upgrade onnxstep"):
        Session.open(work)


def test_a_failed_save_keeps_the_old_file(work, monkeypatch):
    saved, session = work.read_bytes(), Session.open(work)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "writestr", full_disk)
    with pytest.raises(onnxstep.Error, match="No space left"):
        session.save(work)
    assert work.read_bytes() == saved
    assert len(list(work.parent.iterdir())) == 2


def test_saving_over_the_model_is_refused(work):
    with pytest.raises(onnxstep.Error, match="would overwrite"):
        Session.open(work).save(work.with_name("model.onnx"))
