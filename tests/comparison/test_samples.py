"""`onnxstep compare --samples`, in one process and in several."""

import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest

from tests.builders import i64, normal, parse
from tests.cli.running import COMMAND, call
from tests.comparison.peers import trouble_tract
from tests.comparison.sweeping import (
    SWEEP,
    save_models,
    save_pair,
    save_plugin,
    save_sample,
    verdicts,
)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_samples_are_ranked_and_each_has_the_verdict_that_it_gets_alone(capsys):
    save_pair()
    result = call(capsys, *SWEEP, "--json")
    data = result.json
    assert result.status == 1
    assert [each["name"] for each in data["samples"][:3]] == [
        "gross.npz",
        "slight.npz",
        "unseen.npz",
    ]
    assert list(verdicts(data).values()) == ["mismatch"] * 3 + ["match"] * 8
    counts = [(each["node"], each["samples"], each["worst"]) for each in data["culprit_counts"]]
    assert counts == [("top", 2, 2), ("unused", 2, 1)]
    for sample in data["samples"]:
        alone = call(capsys, *SWEEP[:4], "-i", f"in/{sample['name']}", "--json").json
        assert (sample["verdict"], sample["output_db"]) == (alone["verdict"], alone["output_db"])
        if sample["name"] == data["sample"] == "gross.npz":
            assert alone.items() <= data.items()


def test_the_text_the_report_and_the_reproducer_are_about_the_worst(capsys):
    save_pair()
    save_sample("<i>odd", 22)
    out = call(capsys, *SWEEP, "--html", "report.html", "--reproducer", "case").out
    assert out.startswith("Mismatch in 4 of 12 samples.")
    assert "gross.npz, in full\n\nMismatch with 'b.onnx': node 'top'" in out
    report = Path("report.html").read_text(encoding="utf-8")
    assert ("plain8.npz" in report, "&lt;i&gt;odd" in report, "<i>" in report) == (1, 1, 0)
    saved = onnx.load_tensor("case/test_data_set_0/input_0.pb")
    assert onnx.numpy_helper.to_array(saved).flat[0] == 90


def test_bad_samples_are_listed_last_and_never_pass(capsys):
    save_pair()
    Path("in/cut.npz").write_bytes(Path("in/gross.npz").read_bytes()[:99])
    np.savez("in/narrow.npz", x=normal(2, 5))
    Path("in/README.md").write_text("No sample.")
    Path("in/__pycache__").mkdir()
    result = call(capsys, *SWEEP, "--json")
    cut, narrow = result.json["samples"][11:]
    assert (result.status, cut["verdict"], narrow["verdict"]) == (1, "error", "error")
    assert ("cut.npz" in cut["error"], "must be 32" in narrow["error"]) == (True, True)
    lenient = call(capsys, *SWEEP, "--atol", 1000)
    assert lenient.status == 2
    assert lenient.out.startswith("No mismatch in 11 samples; 2 more could not be compared.")


def test_shared_inputs_a_mask_and_a_precision_apply_to_every_sample(capsys):
    text = "g (float[1,2] x, int64[1,2] mask, float[1] k) => (y) { [scale] y = Mul(x, k) }"
    onnx.save(parse(text), "m.onnx")
    Path("in").mkdir()
    for name, mask in {"padded": [1, 0], "full": [1, 1], "blank": [0, 0]}.items():
        np.savez(f"in/{name}", x=np.float32([[1, 60000]]), mask=i64([mask]))
    words = ("compare", "m.onnx", "--against", "fp16", "--samples", "in", "-i", "k=2")
    data = call(capsys, *words, "--mask", "mask", "--json").json
    assert verdicts(data) == {"full.npz": "mismatch", "padded.npz": "match", "blank.npz": "error"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--samples", "empty"), "holds no samples"),
        (("--samples", "a.onnx"), "not a folder"),
        (("--samples", "junk"), "No sample in 'junk' could be compared (1 tried). The first is"),
        (("--samples", "in", "--against", "in/gross.npz"), "belong to one set of inputs"),
        (("--samples", "in", "--against", "onnxrutime"), "Did you mean 'onnxruntime'"),
        (("--samples", "in", "--mask", "y"), "error: The mask 'y' is not an input"),
        (("--samples", "in", "--html", "b.onnx"), "is not an HTML file"),
        (("--samples", "in", "--jobs", "2", "--scheduler", "x"), "not allowed with"),
        (("--jobs", "2"), "Give a folder with --samples"),
    ],
)
def test_what_is_wrong_for_every_sample_is_one_error(words, message, capsys):
    save_pair()
    Path("empty").mkdir()
    Path("junk").mkdir()
    Path("junk/one.npz").write_text("no archive")
    result = call(capsys, *SWEEP[:4], *words)
    assert (result.status, result.out, message in result.err) == (2, "", True)


def test_a_kept_session_gives_what_a_new_one_does(capsys):
    # onnxruntime takes an integer power through float64, and 3**39 needs 62 bits.
    text = """g (int64[N] x, int64[200] e) => (y) {
        m = ReduceMax(e)  [power] b = Pow(x, m)  y = Neg(b) }"""
    onnx.save(parse(text, e=i64([39] * 200)), "m.onnx")
    Path("in").mkdir()
    np.savez("in/1", x=i64([1, 2]))
    np.savez("in/2", x=i64([2, 1, 3]))
    np.savez("in/3", x=i64([2, 1, 3]), e=i64([5] * 200))  # in place of the weight
    np.savez("in/4", x=i64([3]))
    words = ("compare", "m.onnx", "--against", "onnxruntime", "--samples", "in", "--json")
    data = call(capsys, *words).json
    assert [verdict for _, verdict in sorted(verdicts(data).items())] == ["match", "mismatch"] * 2


def test_a_runtime_starts_once_and_its_crash_is_a_mismatch(capsys, tmp_path, monkeypatch):
    log_file = trouble_tract("tensors[0].flat[0] == 13 and os._exit(9)", tmp_path, monkeypatch)
    onnx.save(parse("g (float[1] x) => (y) { [squash] y = Tanh(x) }"), "m.onnx")
    Path("in").mkdir()
    for number in range(20):
        np.save(f"in/{number}", np.float32([0]))
    words = ("compare", "m.onnx", "--against", "tract", "--samples", "in", "--json")
    assert call(capsys, *words).status == 0
    log = log_file.read_text().split()
    assert (log.count("start"), log.count("load") <= 4) == (2, True)  # one is for the worst
    np.save("in/5", np.float32([13]))
    first, *rest = call(capsys, *words).json["samples"]
    assert (first["name"], first["failure"], first["nodes"]) == ("5.npy", "crashed", ["squash"])
    assert {each["verdict"] for each in rest} == {"match"}


def test_samples_are_read_only_a_few_ahead(capsys):
    onnx.save(parse("g (float[N,32] x) => (y) { a = Neg(x)  y = Abs(a) }"), "m.onnx")
    Path("in").mkdir()
    save_sample("0", rows=400)  # small enough for NumPy's own allocator, which is traced

    words = ("compare", "m.onnx", "--against", "fp64", "--samples", "in")

    def peak(count):
        for number in range(1, count):
            shutil.copy("in/0.npz", f"in/{number}.npz")
        gc.collect()
        tracemalloc.start()
        assert call(capsys, *words).status == 0
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    call(capsys, *words[:4])  # for the imports
    assert peak(5) + 10 * 400 * 32 * 4 > peak(100)


def start_until_waiting(waiting, *words):
    command = [*COMMAND, *SWEEP, "--plugin", "gate.py", "--json", *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    Path("tmp").mkdir()
    environment = {**os.environ, "TMPDIR": str(Path("tmp").absolute())}
    process = subprocess.Popen(command, env=environment, **pipes)
    while not waiting.exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    return process


def test_processes_give_the_same_result_even_if_one_is_killed(capsys, tmp_path):
    save_pair()
    save_sample("slow", 7)
    serial = call(capsys, *SWEEP, "--json").json
    save_models("local.Gate")
    save_sample("fatal", 13)
    waiting = save_plugin(tmp_path)
    process = start_until_waiting(waiting, "--jobs", "2")
    psutil.Process(int(waiting.read_text())).kill()
    data = json.loads(process.communicate()[0])
    fatal = data["samples"].pop()
    assert (fatal["name"], "exited with status 3" in fatal["error"]) == ("fatal.npz", True)
    assert (process.returncode, data) == (1, serial)


@pytest.mark.skipif(sys.platform == "win32", reason="it can't send a process SIGINT")
def test_an_interruption_leaves_no_process_and_no_file(tmp_path):
    save_pair()
    save_models("local.Gate")
    save_sample("slow", 7)
    process = start_until_waiting(save_plugin(tmp_path), "--jobs", "2")
    workers = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGTERM)  # handled as Ctrl-C is, which a background job ignores
    assert (*process.communicate(), process.returncode) == ("", "error: Interrupted.\n", 2)
    assert [each.is_running() for each in workers] == [False, False]
    assert not list(Path("tmp").iterdir())
