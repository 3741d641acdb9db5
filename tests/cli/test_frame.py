"""What all commands share: help, mistakes, exit statuses and safe printing."""

import errno
import io
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import onnx
import pytest
from onnx import helper

from onnxstep_app.cli import info, progress
from onnxstep_app.cli.parser import COMMANDS
from tests.cli.running import call, spawn

HOSTILE = "\x1b]0;title\x07出力\nerror: forged\u202e"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    port = helper.make_tensor_value_info(HOSTILE, 1, ["N", 2])
    onnx.save(helper.make_model(helper.make_graph([], "g", [port], [port])), "m.onnx")
    return partial(call, capsys)


def test_help_has_examples_and_needs_no_heavy_import():
    script = (
        "import sys; from onnxstep_app.cli import main\n"
        f"for name in {[[], *([name] for name in COMMANDS)]}: assert not main([*name, '--help'])\n"
        "assert not main(['--version'])\n"
        "assert not {'numpy', 'onnx', 'dash', 'rich'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("examples:\n  onnxstep") == len(COMMANDS) + 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("inof m.onnx", "Did you mean 'info'?"),
        ("--json info m.onnx", "Put the command first"),
        ("run m.onnx --fil", "Did you mean --fill?"),
        ("run m.onnx x.npy", "after -i"),
        ("run", "MODEL"),
        ("run m.onnx --dim 4", "NAME=N"),
        ("run m.onnx --seed -1", "whole number"),
        ("run m.onnx --memory lots", "not a size"),
        ("run m.onnx -o .", "not a file's name"),
        ("precision m.onnx -o m.onnx/mixed.onnx", "not a folder that you may write to"),
        ("m.onnx --with-model m.onnx", "for a saved session"),
        ("run m.onnx --all -o y.npy", "only one tensor"),
        ("info missing.onnx", "missing.onnx"),
    ],
)
def test_mistakes_are_explained(cli, words, message):
    status, out, err = cli(*words.split())
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (KeyboardInterrupt(), "Interrupted"),
        (MemoryError(), "not enough memory"),
        (OSError(errno.ENOSPC, "No space left on device"), "Free some space"),
        (ZeroDivisionError("oops"), "ONNXSTEP_TRACEBACK"),
    ],
)
def test_nothing_ends_in_a_traceback(cli, monkeypatch, failure, message):
    def fail(_):
        raise failure

    monkeypatch.setattr(info, "execute", fail)
    status, _, err = cli("info", "m.onnx")
    assert (status, len(err.splitlines())) == (2, 1)
    assert message in err


@pytest.mark.parametrize("command", ["info", "run"])
def test_names_cannot_command_the_terminal(cli, command):
    _, out, err = cli(command, "m.onnx")
    assert r"\x1b]0;title\x07出力\nerror: forged\u202e" in out
    assert not {"\x1b", "\x07", "\u202e"} & set(out + err)
    assert "\nerror" not in out + err
    assert cli(command, "m.onnx", "--json").json["outputs"][0]["name"] == HOSTILE


def test_an_output_that_only_takes_ascii(cli):
    status, out, _ = spawn("info", "m.onnx", environment={"PYTHONIOENCODING": "ascii"})
    assert status == 0
    assert r"\u51fa\u529b" in out
    assert "float32 Nx2" in out


def test_a_reader_that_has_gone_is_no_failure():
    reading, writing = os.pipe()
    os.close(reading)
    result = spawn("--help", stdout=writing)
    os.close(writing)
    assert (result.status, result.err) == (0, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk(cli):
    with Path("/dev/full").open("w") as full:
        result = spawn("--help", stdout=full)
    assert (result.status, len(result.err.splitlines())) == (2, 1)
    status, _, err = cli("run", "m.onnx", "-o", "/dev/full")
    assert status == 2
    assert "No space left" in err


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.Progress("Running") as bar:
        bar("conv", 1, 4)
    assert ("1/4 conv" in stream.getvalue()) == is_terminal == bool(stream.getvalue())
