"""The manual's examples run and print what it shows, and its links lead somewhere.

A page's Python blocks run in order in one process, in a folder with the files of `workbench`.
From the first block that needs a download or PyTorch, they run only under the `real` mark.
A command after `$` is run there too. Other commands name the reader's own files, and only parse.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest

from onnxstep_app.cli.parser import parse
from tests.cli.running import call

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
NEEDS_REAL = re.compile(r"hf://|\btorch\b|openvino")  # whose faults go with its version
COMMAND = re.compile(
    r"^(?:\$ )?(?:onnxstep|python3? start\.py(?! (?:test|benchmark|install)))( .*)?$"
)
SYNOPSIS = re.compile(r"\bMODEL\b")
FIGURE = re.compile(r"−?\d+(\.\d+(e−?\d+)?|e−?\d+)")  # which another processor may move
PRELUDE = "import numpy as np, onnxstep\ninputs = dict(np.load('inputs.npz'))"


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, *languages):
    found = FENCE.findall(text_of(page))
    return [textwrap.dedent(code) for language, code in found if language in languages]


def python_cases():
    for page in PAGES:
        code = blocks(page, "python")
        plain = next((i for i, each in enumerate(code) if NEEDS_REAL.search(each)), len(code))
        if plain:
            yield pytest.param(code[:plain], [], id=page.name)
        if plain < len(code):
            shown = "".join(blocks(page, "output")).splitlines()
            yield pytest.param(code, shown, id=f"{page.name}, real", marks=pytest.mark.real)


def command_cases():
    for page in PAGES:
        shell = "\n".join(blocks(page, "", "console", "sh", "bash")).replace("\\\n", " ")
        for line in shell.splitlines():
            if (match := COMMAND.match(line)) and not SYNOPSIS.search(line):
                words = re.split(r" [|>] ", match[1] or "")[0]
                yield pytest.param(shlex.split(words, comments=True), id=f"{page.name}: {line}")


def transcript_cases():
    for page in PAGES:
        for block in (each for each in blocks(page, "console") if each.startswith("$ ")):
            command, *shown = block.splitlines()
            marks = [pytest.mark.real] if NEEDS_REAL.search(command) else []
            words = shlex.split(command)[2:]
            yield pytest.param(words, shown, id=f"{page.name}: {words[0]}", marks=marks)


def outline(lines):
    """Return the lines' words, without their figures and the spaces that align them."""
    return [" ".join(FIGURE.sub("#", line).split()) for line in lines if line.strip(" …")]


def assert_shows(shown, printed):
    remaining = iter(outline(printed.splitlines()))
    assert [line for line in outline(shown) if line not in remaining] == [], printed


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text_of(page)), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.fixture
def workbench(tmp_path):
    """The built-in examples, and the names by which the manual means the reader's own files."""
    examples = shutil.copytree(ROOT / "assets/examples", tmp_path / "assets/examples")
    for folder in (examples, examples / "decoder"):
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "pictures").mkdir()
    names = {
        "model.onnx": "transformer.onnx",
        "inputs.npz": "transformer.npz",
        "pictures": "detector.npz",
    }
    for name, source in names.items():
        shutil.copy(examples / source, tmp_path / name)
    return tmp_path


@pytest.mark.parametrize(("code", "shown"), list(python_cases()))
def test_python_examples_run(code, shown, workbench):
    (workbench / "example.py").write_text("\n".join([PRELUDE, *code]), encoding="utf-8")
    # A browser that does nothing, so that no tab opens on the desktop.
    quiet = {**os.environ, "BROWSER": f'"{sys.executable}" -c pass %s', "PYTHONUTF8": "1"}
    command = [sys.executable, "example.py"]
    done = subprocess.run(command, cwd=workbench, env=quiet, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode()
    assert_shows(shown, done.stdout.decode())


@pytest.mark.parametrize(("words", "shown"), list(transcript_cases()))
def test_commands_print_what_is_shown(words, shown, workbench, monkeypatch, capsys):
    monkeypatch.chdir(workbench)
    assert_shows(shown, call(capsys, *words).out)


@pytest.mark.parametrize("words", list(command_cases()))
def test_command_lines_parse(words, capsys):
    try:
        parse(words)
    except SystemExit as stop:
        assert not stop.code, capsys.readouterr().err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", text_of(page)))
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_extras_that_are_named_exist():
    extras = tomllib.loads(text_of(ROOT / "pyproject.toml"))["project"]["optional-dependencies"]
    sources = [*PAGES, *ROOT.glob("engine/**/*.py"), *ROOT.glob("app/**/*.py")]
    ways = r"""(?:"\.\[|onnxstep\[|start\.py install |install_hint\(')([\w,]+)"""
    named = re.findall(ways, "".join(map(text_of, sources)))
    assert named
    assert {name for names in named for name in names.split(",")} <= {*extras, "torch"}
