"""`onnxstep compare` and `onnxstep extract`, and the cases that they save."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxstep
from tests.builders import f32, i64, normal, parse, run_onnxruntime
from tests.cli.running import call
from tests.comparison.peers import X, chain, edited

HOSTILE = "'''\"\"\"\nimport os; os.mkdir('oops') #\x1b[2J/../x"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(chain(), "m.onnx")
    np.savez("x.npz", **X)
    other = edited(chain(), X, b="x * 1.01")
    np.savez("dump.npz", **{name: other.tensor(name) for name in "abcy"})


def saved(folder, name):
    return numpy_helper.to_array(onnx.load_tensor(f"{folder}/test_data_set_0/{name}.pb"))


def run_script(folder):
    """Run it where importing onnxstep fails."""
    code = "import runpy, sys; sys.modules['onnxstep'] = None; "
    code += "runpy.run_path(sys.argv[1], run_name='__main__')"
    command = [sys.executable, "-c", code, f"{folder}/reproduce.py"]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_match_and_a_mismatch_have_their_statuses(capsys):
    assert call(capsys, "compare", "m.onnx", "--against", "fp64").status == 0
    result = call(capsys, "compare", "m.onnx", "--against", "dump.npz", "-i", "x.npz")
    assert result.status == 1
    assert "node 'squash' (Tanh) is to blame" in result.out.splitlines()[0]
    loose = call(capsys, "compare", "m.onnx", "--against", "dump.npz", "-i", "x.npz", "--rtol", 0.1)
    assert loose.status == 0
    assert call(capsys, "compare", "m.onnx", "--against", "absent.onnx").status == 2


def test_json_has_the_documented_keys(capsys):
    data = call(capsys, "compare", "m.onnx", "--against", "dump.npz", "-i", "x.npz", "--json").json
    [culprit] = data["culprits"]
    assert (data["verdict"], culprit["nodes"], culprit["tensors"]) == (
        "mismatch",
        ["squash"],
        ["b"],
    )
    assert [round(culprit["local_db"]), round(culprit["total_db"])] == [40, 40]
    assert (culprit["optimizers"], culprit["impact_db"] > 40) == ([], True)
    statuses = [each["status"] for each in data["tensors"]]
    assert statuses == ["match", "created", "inherited", "inherited"]


def test_the_reproducer_of_a_dump_holds_both_outputs(capsys):
    words = ("compare", "m.onnx", "--against", "dump.npz", "-i", "x.npz", "--reproducer", "case")
    assert "reproduce.py shows the fault" in call(capsys, *words).err
    model = onnx.load("case/model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert [node.op_type for node in model.graph.node] == ["Tanh"]
    np.testing.assert_allclose(saved("case", "output_0"), np.tanh(saved("case", "input_0")), 1e-5)
    np.testing.assert_array_equal(saved("case", "their_output_0"), np.load("dump.npz")["b"])


def test_the_reproducer_of_a_second_model_holds_their_nodes_and_can_be_mended(capsys):
    other = chain()
    other.graph.node[1].op_type = "Softsign"
    onnx.save(other, "other.onnx")
    words = ("compare", "m.onnx", "--against", "other.onnx", "-i", "x.npz", "--reproducer", "case")
    assert "their_model.onnx: 'b': off by" in call(capsys, *words).err
    theirs = onnx.load("case/their_model.onnx")
    onnx.checker.check_model(theirs, full_check=True)
    assert [node.op_type for node in theirs.graph.node] == ["Softsign"]
    np.testing.assert_array_equal(saved("case", "their_input_0"), saved("case", "input_0"))
    theirs.graph.node[0].op_type = "Tanh"
    onnx.save(theirs, "case/their_model.onnx")
    mended = run_script("case")
    assert (mended.returncode, "their_model.onnx was edited" in mended.stdout) == (0, True)


def test_the_reproducer_says_where_onnxruntime_saturates():
    head = "g (uint8[2,64] x) => (float[2,16] y)"
    exact = parse(f"{head} {{ f = Cast<to=1>(x)  y = MatMul(f, w) }}", w=f32([[126] * 16] * 64))
    text = f"{head} {{ p = MatMulInteger(x, w)  y = Cast<to=1>(p) }}"
    quantised, x = parse(text, w=np.full((64, 16), 127, np.int8)), np.full((2, 64), 255, np.uint8)
    saturates = run_onnxruntime(quantised, {"x": x})[0].max() < 64 * 255 * 127  # by the processor
    said = onnxstep.compare(exact, quantised, x).save_reproducer("case")
    assert "'y': off by up to 1.63e+04" in said
    assert ("in the comparison: " in said, "products saturate" in said) == (saturates, saturates)


def test_the_reproducer_of_a_fusion_fails_by_itself_and_names_stay_text(capsys, tmp_path):
    text = """g (float[8,8] x) => (float[8] y) {
        a = Sin(x)  t = Transpose<perm=[1,0]>(a)  v = MatMul(t, w)  y = Cos(v) }"""
    model = parse(text, w=normal(8))
    nodes = model.graph.node
    nodes[1].name = nodes[2].output[0] = nodes[3].input[0] = HOSTILE
    onnx.save(model, "fused.onnx")
    words = ("compare", "fused.onnx", "--against", "onnxruntime", "--reproducer", "case")
    result = call(capsys, *words)
    assert (result.status, "MatmulTransposeFusion" in result.out) == (1, True)
    done = run_script("case")
    assert (done.returncode, "off by up to" in done.stdout) == (1, True)
    assert "\x1b" not in result.out + result.err + done.stdout
    assert not (tmp_path / "oops").exists()
    assert len(onnx.load("case/model.onnx").graph.node) == 2
    # The script must be able to pass too.
    case = tmp_path / "case/case.json"
    case.write_text(json.dumps(json.loads(case.read_text()) | {"level": "ORT_DISABLE_ALL"}))
    assert run_script("case").returncode == 0


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--reproducer", "x.npz/case"], "not a folder that you may write to"),
        (["--reproducer", "case", "--html", "./case"], "the same path"),
        (["--reproducer", "case", "--precision", "fp16"], "own types"),
    ],
)
def test_a_reproducer_that_cannot_be_saved_is_refused_before_the_work(capsys, options, reason):
    result = call(capsys, "compare", "m.onnx", "--against", "dump.npz", "-i", "x.npz", *options)
    assert (result.status, result.out, reason in result.err) == (2, "", True)


def test_the_report_can_go_into_the_reproducers_folder(capsys, tmp_path):
    words = ("compare", "m.onnx", "--against", "dump.npz", "-i", "x.npz", "--reproducer", "case")
    assert call(capsys, *words, "--html", "case/report.html").status == 1
    assert {"report.html", "model.onnx"} <= {each.name for each in (tmp_path / "case").iterdir()}


def test_onnxruntime_is_started_without_telemetry(tmp_path, monkeypatch):
    note = "import os; print(os.getenv('ORT_DISABLE_TELEMETRY'), file=open('seen', 'a'))"
    (tmp_path / "sitecustomize.py").write_text(note)
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    onnxstep.compare(chain(), "onnxruntime", X)
    assert (tmp_path / "seen").read_text().split() == ["1"]


def test_a_match_has_no_reproducer():
    with pytest.raises(onnxstep.Error, match="nothing to reproduce"):
        onnxstep.compare(chain(), "fp64", X).save_reproducer("case")


def test_extract_saves_the_values_of_the_run_and_replaces_its_own_files(capsys, tmp_path):
    ours = edited(chain(), X)
    words = ("extract", "m.onnx", "-i", "x.npz", "-o", "case", "--json", "--node")
    data = call(capsys, *words, "skip", "second").json
    assert (data["inputs"], "'y': as expected" in data["summary"]) == (["b", "x"], True)
    onnx.checker.check_model("case/model.onnx", full_check=True)
    np.testing.assert_array_equal(saved("case", "output_0"), ours.tensor("y"))
    (tmp_path / "case/notes.txt").write_text("mine")
    assert call(capsys, *words, "squash").status == 0
    left = sorted(each.name for each in (tmp_path / "case/test_data_set_0").iterdir())
    assert left == ["input_0.pb", "output_0.pb"]
    assert (tmp_path / "case/notes.txt").read_text() == "mine"


def test_extract_takes_one_iteration_of_a_loop(capsys):
    text = """g (float[16,32] x) => (y) {
        [loop] y = Loop(n, "", x) <body = b (int64 i, bool c, float[16,32] s) => (c, t) {
            [add] t = Add(s, x) }> }"""
    onnx.save(parse(text, n=i64(5)), "loop.onnx")
    words = ("extract", "loop.onnx", "-i", "x.npz", "-o", "case", "--node")
    assert call(capsys, *words, "loop[2]/body/add").status == 0
    np.testing.assert_allclose(saved("case", "output_0"), 4 * X["x"], 1e-6)
    assert "doesn't run" in call(capsys, *words, "loop[9]/body/add").err
    assert "different graphs" in call(capsys, *words, "loop", "add").err


def test_extract_takes_a_node_that_fails(capsys):
    text = "g (float[16,32] x) => (y) { a = Neg(x)  [bad] b = Add(a, w)  [later] y = Abs(b) }"
    onnx.save(parse(text, w=f32([1, 2, 3])), "bad.onnx")
    words = ("extract", "bad.onnx", "-i", "x.npz", "-o", "case", "--node")
    assert "No outputs are saved" in call(capsys, *words, "bad").out
    np.testing.assert_array_equal(saved("case", "input_0"), -X["x"])
    assert "Node 'bad' (Add) failed" in call(capsys, *words, "later").err


@pytest.mark.parametrize(
    ("node", "folder", "words"),
    [
        ("sqash", "case", "Did you mean 'squash'"),
        ("squash", ".", "already holds other files"),
        ("squash", "m.onnx", "as a folder"),
    ],
)
def test_extract_refuses_and_writes_nothing(node, folder, words, capsys, tmp_path):
    before = sorted(tmp_path.iterdir())
    result = call(capsys, "extract", "m.onnx", "--node", node, "-o", folder)
    assert (result.status, words in result.err) == (2, True)
    assert sorted(tmp_path.iterdir()) == before
