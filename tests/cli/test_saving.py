"""No save replaces or deletes a file that was read, and none leaves anything behind."""

import json
import os
import shutil
import stat
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest
from tokenizers import Tokenizer, models

import onnxstep
from onnxstep.model import saving
from tests.builders import parse
from tests.cli.running import call, spawn
from tests.model.samples import X, Y, assert_dense_runs, dense

posix_only = pytest.mark.skipif(psutil.WINDOWS, reason="needs links, modes and signals")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(dense(), "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    onnx.save(dense(), "other.onnx")
    np.savez("in.npz", x=X)
    return partial(call, capsys)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(cli, command):
    before = contents()
    result = cli(*command.split())
    assert (result.status, contents()) == (2, before)
    assert "would overwrite" in result.err


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("needed", ["m.onnx", "weights", "in.npz"])
@pytest.mark.parametrize("save", ["run -o", "precision -o", "profile --csv", "profile --trace"])
def test_a_command_saves_over_nothing_that_it_reads(cli, save, needed, link):
    if link:
        link(needed, "link")
    command, option = save.split()
    assert_refused(cli, f"{command} m.onnx -i in.npz {option} {'link' if link else needed}")


@pytest.mark.parametrize(
    "other", ["second.html", "dump.html", "dumps", "other.onnx --mapping mapping.html"]
)
def test_a_report_replaces_nothing_of_the_other_side(cli, other):
    onnx.save(dense(), "second.html")
    Path("dumps").mkdir()
    for name in ("dump.html", "dumps/y.html"):
        Path(name).write_text(json.dumps({"y": Y.tolist()}))
    Path("mapping.html").write_text('{"y": "y"}')
    target = "dumps/y.html" if other == "dumps" else other.split()[-1]
    assert_refused(cli, f"compare m.onnx -i in.npz --against {other} --html {target}")


def test_a_tokenizer_that_was_found_and_not_named_is_kept(cli):
    onnx.save(parse("g (int64[B, T] input_ids) => (y) { y = Neg(input_ids) }"), "text.onnx")
    Path("tokenizer.json").write_text(Tokenizer(models.WordLevel({"?": 0}, "?")).to_str())
    assert_refused(cli, "profile text.onnx --text a --trace tokenizer.json")


@pytest.mark.parametrize("target", ["plugin.py", "its_helper.py"])
def test_a_plugin_and_what_it_imports_are_kept(cli, target):
    Path("its_helper.py").write_text("def same(x, /): return x")
    Path("plugin.py").write_text(
        "import onnxstep, its_helper\nonnxstep.op('Same', domain='local')(its_helper.same)"
    )
    before = Path(target).read_text()
    assert "would overwrite" in spawn("run", "m.onnx", "--plugin", "plugin.py", "-o", target).err
    assert Path(target).read_text() == before


def test_a_result_may_lie_among_the_inputs_and_be_replaced(cli):
    Path("in").mkdir()
    np.save("in/x.npy", X)
    assert [cli("run", "m.onnx", "-i", "in", "-o", "in/out.npz").status for _ in "12"] == [0, 0]


@pytest.mark.parametrize(
    "command",
    [
        "extract case/model.onnx --node product -o case",
        "extract m.onnx -i case --node relu -o case",
        "compare case/model.onnx --against fp16 --reproducer case",
        "compare m.onnx --against case/model.onnx --reproducer case",
        "compare m.onnx -i in.npz --against case/test_data_set_0 --reproducer case",
    ],
)
def test_a_case_is_not_replaced_by_one_that_is_made_from_it(cli, command):
    whole = ("extract", "m.onnx", "--node", "product", "bias", "relu", "-o", "case")
    assert [cli(*whole).status for _ in "12"] == [0, 0]
    assert_refused(cli, command)


@pytest.mark.parametrize(
    ("model", "against", "inputs"),
    [
        ("case/model.onnx", "fp16", None),
        ("m.onnx", "fp16", "case"),
        ("changed.onnx", "case/model.onnx", None),
        ("changed.onnx", "case/test_data_set_0", None),
    ],
)
def test_a_reproducer_from_python_replaces_nothing_that_was_compared(cli, model, against, inputs):
    cli("extract", "m.onnx", "--node", "product", "bias", "relu", "-o", "case")
    changed = dense()
    changed.graph.node[2].op_type = "Abs"
    onnx.save(changed, "changed.onnx")
    before = contents()
    comparison = onnxstep.compare(model, against, inputs, rtol=0, atol=0)
    with comparison, pytest.raises(onnxstep.Error, match="would overwrite"):
        comparison.save_reproducer("case")
    assert contents() == before


@posix_only
def test_a_link_in_a_case_is_replaced_and_not_followed(cli):
    words = ("extract", "m.onnx", "--node", "relu", "-o", "case")
    cli(*words)
    Path("case/model.onnx").unlink()
    Path("case/model.onnx").symlink_to("../other.onnx")
    assert cli(*words).status == 0
    assert_dense_runs("other.onnx")


@pytest.mark.parametrize(
    ("source", "set_aside"),
    [("fp32.onnx", shutil.move), ("fp32.onnx", shutil.copy), ("other.onnx", shutil.move)],
)
def test_a_large_result_leaves_the_weights_of_another_model(cli, monkeypatch, source, set_aside):
    monkeypatch.setattr(saving, "MAX_INLINE_BYTES", 100)
    onnx.save(dense(), "model.onnx", save_as_external_data=True, location="model.onnx.data")
    set_aside("model.onnx", "fp32.onnx")
    for _ in range(3):
        assert cli("precision", source, "-i", "in.npz", "-o", "model.onnx").status == 0
        assert_dense_runs("fp32.onnx")
        np.testing.assert_allclose(onnxstep.run("model.onnx", {"x": X})["y"], Y, atol=0.05)
        assert len(list(Path().glob("model.onnx.data*"))) == 2


@pytest.mark.parametrize("needed", ["m.onnx", "weights", "in.npz", "edit.npy"])
def test_a_session_is_saved_over_itself_but_over_nothing_else_that_it_read(cli, needed):
    np.save("edit.npy", X)
    session = onnxstep.Session("m.onnx", "in.npz")
    session.edit("x", Path("edit.npy"))
    before = contents()
    with pytest.raises(onnxstep.Error, match="would overwrite"):
        session.save(needed)
    assert contents() == before
    session.save("work.onnxstep")
    reopened = onnxstep.Session.open("work.onnxstep")
    reopened.step()
    reopened.save("work.onnxstep")
    assert onnxstep.Session.open("work.onnxstep").stop.node.name == "product"


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
@pytest.mark.parametrize(
    ("command", "target"),
    [
        ("run m.onnx -o out.npz", "out.npz"),
        ("precision m.onnx -o out.onnx", "out.onnx*"),
        ("extract m.onnx --node bias -o case", "case/model.onnx"),
    ],
)
def test_a_replaced_file_keeps_its_permissions(cli, monkeypatch, command, target, mode):
    monkeypatch.setattr(saving, "MAX_INLINE_BYTES", 100)
    cli(*command.split())
    for path in Path().glob(target):
        path.chmod(mode)
        os.utime(path, (0, 0))
    assert cli(*command.split()).status == 0
    found = [path.stat() for path in Path().glob(target)]
    assert {(stat.S_IMODE(each.st_mode), each.st_mtime > 0) for each in found} == {(mode, True)}


KILLED = """
import sys
from pathlib import Path
from onnxstep.atomic import replacing
from onnxstep.temporary import draft_in, temporary_folder

with replacing("out.npz"), draft_in(Path("case")) as draft:
    (draft / "test_data_set_0").mkdir(parents=True)
    (temporary_folder("tmp") / "tensors").touch()
    print(flush=True)
    sys.stdin.read()
"""


def test_what_a_process_leaves_is_cleared_once_it_has_been_killed(cli, monkeypatch):
    def leftovers_after_more_work():
        assert cli("run", "m.onnx", "-o", "another.npz").status == 0
        assert cli("extract", "m.onnx", "--node", "relu", "-o", "case").status == 0
        assert cli("compare", "m.onnx", "--against", "reference").status == 0
        return sorted(str(path.parent) for path in Path().rglob("*onnxstep-*"))

    Path("tmp/onnxstep-notes").mkdir(parents=True)  # not ours
    monkeypatch.setattr("tempfile.tempdir", os.path.realpath("tmp"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", KILLED], **pipes) as process:
        process.stdout.readline()
        assert leftovers_after_more_work() == [".", "case", "tmp", "tmp"]
        process.kill()
    assert leftovers_after_more_work() == ["tmp"]
