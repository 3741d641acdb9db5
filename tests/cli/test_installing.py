"""Install hints work as printed, and nothing puts one build of onnxruntime over another."""

import re
import shlex
import subprocess
import sys
import tomllib
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

import start
from onnxstep import installing
from onnxstep.installing import install_hint

PROJECT = tomllib.loads((start.CHECKOUT / "pyproject.toml").read_text())["project"]
EXTRAS = {
    name: [Requirement(each) for each in requirements]
    for name, requirements in PROJECT["optional-dependencies"].items()
}


def add_build(site_packages, name):
    about = site_packages / f"{name.replace('-', '_')}-1.32.0.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text(f"Name: {name}\nVersion: 1.32.0\n")
    (about / "RECORD").write_text("bin/onnxruntime_test,,\nonnxruntime/__init__.py,,\n")
    (about / "top_level.txt").write_text("onnxruntime\n")


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"test", "lint", "real"}))
def test_a_hint_names_this_python_and_the_packages_of_its_extra(extra):
    python, *words = shlex.split(install_hint(extra))
    assert [python, *words[:3]] == [sys.executable, "-m", "pip", "install"]
    named = {Requirement(word).name for word in words[3:] if not word.startswith("--")}
    assert named == {each.name for each in EXTRAS[extra]}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a link and a POSIX shell")
def test_a_hint_survives_the_shell(tmp_path, monkeypatch):
    (python := tmp_path / "Zoë's (new) python").symlink_to("/bin/echo")
    monkeypatch.setattr(sys, "executable", str(python))
    said = subprocess.check_output(install_hint("text"), shell=True, text=True)
    assert said == "-m pip install tokenizers<1\n"


@pytest.mark.parametrize(
    ("python", "spelt"),
    [(r"C:\a\python.exe", r"C:\a\python.exe"), (r"C:\a b\python.exe", r'"C:\a b\python.exe"')],
)
def test_a_hint_for_cmd_has_only_double_quotes(monkeypatch, python, spelt):
    monkeypatch.setattr(installing, "os", SimpleNamespace(name="nt"))
    monkeypatch.setattr(sys, "executable", python)
    assert install_hint("text") == f'{spelt} -m pip install "tokenizers<1"'


def test_an_environment_without_pip_gets_uv(monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    assert install_hint("images").startswith("uv pip install --python ")


def test_a_hint_keeps_the_build_of_onnxruntime_that_is_there(tmp_path, monkeypatch):
    add_build(tmp_path, "onnxruntime-gpu")
    monkeypatch.syspath_prepend(tmp_path)
    assert install_hint("onnxruntime").endswith(" --upgrade onnxruntime-gpu")


@pytest.mark.parametrize(
    ("build", "asked", "installed"),
    [
        (None, "test", "[onnxruntime,test]"),
        ("onnxruntime", "onnxruntime,text", "[onnxruntime,text]"),
        ("onnxruntime-gpu", "onnxruntime,text", "[text]"),
        ("onnxruntime-directml", "test", "[test]"),
        ("onnxruntime-gpu", "real", None),  # one of its packages depends on the plain build
    ],
)
def test_start_py_never_adds_a_second_build(tmp_path, monkeypatch, build, asked, installed):
    commands = []
    monkeypatch.setattr(start, "VENV", tmp_path)
    monkeypatch.setattr(subprocess, "call", lambda command, **_: commands.append(command))
    monkeypatch.setattr(sys, "argv", ["start.py", "install", asked])
    if build:
        add_build(tmp_path / "lib/python3.11/site-packages", build)
    if installed:
        start.main()
        assert commands[-1][-1] == f"{start.CHECKOUT}{installed}"
    else:
        with pytest.raises(SystemExit, match="would replace onnxruntime-gpu"):
            start.main()


def test_no_other_extra_asks_for_onnxruntime():
    asking = {
        name
        for name, requirements in EXTRAS.items()
        if any("onnxruntime" in (each.name, *each.extras) for each in requirements)
    }
    assert asking == {"onnxruntime"}


def test_no_message_sends_pip_for_our_name():
    sources = [*start.CHECKOUT.glob("engine/**/*.py"), *start.CHECKOUT.glob("app/**/*.py")]
    asks = re.compile(r"""install\s+['"]?onnxstep""")
    assert sources
    assert [path for path in sources if asks.search(path.read_text("utf-8"))] == []
