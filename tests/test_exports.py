"""An engine package exports what the app uses, and nothing that it has stopped using."""

import ast
import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = [f"onnxstep.{stub.parent.name}" for stub in ROOT.glob("engine/onnxstep/*/__init__.pyi")]


@pytest.fixture(scope="module")
def imported_by_the_app():
    trees = (ast.parse(path.read_bytes()) for path in ROOT.glob("app/**/*.py"))
    imports = [x for tree in trees for x in ast.walk(tree) if isinstance(x, ast.ImportFrom)]
    return {x.module for x in imports} | {f"{x.module}.{y.name}" for x in imports for y in x.names}


@pytest.mark.parametrize("name", sorted(PACKAGES))
def test_every_export_exists_and_is_used(name, imported_by_the_app):
    package = importlib.import_module(name)
    assert [each for each in package.__all__ if not hasattr(package, each)] == []
    assert {f"{name}.{each}" for each in package.__all__} - imported_by_the_app == set()
