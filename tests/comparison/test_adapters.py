"""A runtime is one file."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import onnxstep
import onnxstep_app
from onnxstep.runtimes.adapters import RUNTIMES
from tests.comparison.peers import X, chain, edited

ENGINE = Path(onnxstep.__file__).parent
ABACUS = '''
from onnxstep.runtimes.adapter import Adapter

def load_abacus(path, options):
    """It takes every Tanh for a Softsign."""
    import onnx.reference

    model = onnx.load(path)
    for node in model.graph.node:
        node.op_type = node.op_type.replace("Tanh", "Softsign")
    return lambda inputs: onnx.reference.ReferenceEvaluator(model).run(None, inputs)

ADAPTER = Adapter(
    "abacus", "onnx", load_abacus, version=lambda: "7.1",
    hints=lambda ops, types: ["Its Tanh is a rough one."] * ("Tanh" in ops),
)
'''


def python(folder, *words):
    paths = [folder / "engine", Path(onnxstep_app.__file__).parents[1]]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths))}
    command = [sys.executable, *words]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_one_new_file_gives_a_runtime_the_commands_the_page_and_reproducers(tmp_path):
    engine = shutil.copytree(ENGINE, tmp_path / "engine/onnxstep")
    (engine / "runtimes/adapters/abacus.py").write_text(ABACUS)
    onnx.save(chain(), tmp_path / "m.onnx")
    compare = ("-m", "onnxstep_app", "compare")
    assert "abacus" in python(tmp_path, *compare, "--help").stdout
    done = python(tmp_path, *compare, "m.onnx", "--against=abacus", "--json", "--reproducer=case")
    found = json.loads(done.stdout)
    assert [each["nodes"] for each in found["culprits"]] == [["squash"]]
    assert "Its Tanh is a rough one." in found["notes"]
    assert "shows the fault: abacus: 'b': off by" in done.stderr
    assert "(version 7.1)" in (tmp_path / "case/case.json").read_text()
    menu = "from onnxstep_app.web.compare.choosing import choices; print(choices()['abacus'])"
    assert python(tmp_path, "-c", menu).stdout == "abacus\n"


def test_no_other_file_tests_a_runtimes_name():
    name = f"""["']({"|".join(RUNTIMES)})["':]"""
    test = re.compile(rf"(==|!=|\bin [\[({{]|startswith\()\s*{name}|{name}\s*(==|!=|in\b|not in)")
    files = [*ENGINE.rglob("*.py"), *Path(onnxstep_app.__file__).parent.rglob("*.py")]
    files.remove(ENGINE / "installing.py")  # it is about the packages of that name
    assert [each.name for each in files if test.search(each.read_text("utf-8"))] == []


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_reproducer_runs_on_its_own_runtime_without_onnxstep(runtime, tmp_path):
    found = onnxstep.compare(edited(chain(), X, v="x * 1.01"), runtime)
    found.save_reproducer(tmp_path)
    code = "import runpy, sys; sys.modules['onnxstep'] = None; "
    done = python(tmp_path, "-c", code + "runpy.run_path('reproduce.py', run_name='__main__')")
    assert (done.stdout, done.returncode) == (f"{runtime}: 'c': as expected\n", 0)
    assert RUNTIMES[runtime].version() in (tmp_path / "case.json").read_text()


def test_a_reproducer_does_not_fall_back_on_another_provider(tmp_path):
    onnxstep.compare(edited(chain(), X, v="x * 1.01"), "onnxruntime").save_reproducer(tmp_path)
    case = tmp_path / "case.json"
    case.write_text(json.dumps(json.loads(case.read_text()) | {"provider": "Abacus"}))
    done = python(tmp_path, "reproduce.py")
    assert (done.returncode, "no provider 'Abacus'" in done.stdout) == (2, True)
