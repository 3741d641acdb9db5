"""Names, options and JSON keys must work for ever, so each needs a line in the manual."""

import re
import shutil
from pathlib import Path

import pytest

import onnxstep
import onnxstep_app
from onnxstep_app.cli.parser import COMMANDS
from tests.cli.running import call

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "assets" / "examples"
NAMED_BY_THE_MODEL = ("opsets", "metadata")


def manual(name="*"):
    return "\n".join(page.read_text(encoding="utf-8") for page in ROOT.glob(f"docs/{name}.md"))


def quoted_words(text):
    spans = re.findall(r"`([^`\n]+)`", text)
    return set(re.findall(r"[\w-]+", " ".join(spans)))


def keys_in(data):
    if isinstance(data, list):
        return {key for item in data for key in keys_in(item)}
    if not isinstance(data, dict) or any(key[:1].isupper() for key in data):  # counts by operator
        return set()
    return set(data) | keys_in([data[key] for key in data if key not in NAMED_BY_THE_MODEL])


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_every_option_is_in_the_manual(command, capsys):
    options = set(re.findall(r"--[a-z-]+", call(capsys, *command.split(), "--help").out))
    assert "--plugin" in options
    assert options - quoted_words(manual()) == set()


@pytest.mark.parametrize(
    ("example", "words"),
    [
        ("digits", "info"),
        ("draining", "check"),
        ("digits", "run --all"),
        ("digits", "extract --node conv1 -o case"),
        ("draining", "profile --runs 1 --runtime onnxruntime"),
        ("overflow", "precision -o mixed.onnx"),
        ("transformer", "compare --against converted.onnx"),
        ("transformer", "repair --against converted.onnx"),
        ("transformer", "compare --against converted.onnx --samples inputs"),
        ("decoder/decoder", "compare --against fp16 --generate 2"),
    ],
)
def test_every_json_key_is_under_its_command(example, words, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "converted.onnx", tmp_path)
    command, *options = words.split()
    model = EXAMPLES / f"{example}.onnx"
    Path("inputs").mkdir()
    sample = shutil.copy(model.with_suffix(".npz"), "inputs")
    inputs = [] if command == "info" or "--samples" in options else ["-i", sample]
    keys = keys_in(call(capsys, command, model, *options, *inputs, "--json").json)
    assert keys
    section = manual("json").partition(f"## {command}\n")[2].partition("\n## ")[0]
    assert keys - quoted_words(section) == set()


def test_every_name_of_the_python_api_is_in_the_manual():
    session = onnxstep.Session(EXAMPLES / "digits.onnx")
    with onnxstep.compare(session, "fp16") as report:
        holders = [onnxstep, onnxstep_app, session, session.step(), report, report.tensors[0]]
        names = {name for holder in holders for name in dir(holder) if not name.startswith("_")}
    assert names - quoted_words(manual()) == set()
