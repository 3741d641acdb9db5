"""Users' own kernels, from a file."""

import sys
from textwrap import dedent

import pytest

import onnxstep
from onnxstep.ops import registry
from onnxstep.ops.plugins import load_plugin
from tests.builders import f32, run_op


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load source text as a plugin, which lasts only for the test."""
    list(registry.all_kernels())  # ours register once, so they must be in before the copy
    copy = {key: list(kernels) for key, kernels in registry._kernels.items()}
    monkeypatch.setattr(registry, "_kernels", copy)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load_source(source, name="plugin.py"):
        (tmp_path / name).write_text(dedent(source).lstrip())
        load_plugin(tmp_path / name)

    return load_source


@pytest.mark.parametrize("header", ["", "from __future__ import annotations"])
def test_a_kernel_runs_and_its_choices_are_enforced(load, header):
    load(f"""
        {header}
        import typing
        import onnxstep

        @onnxstep.op("Shift", domain="acme")
        def shift(x: "NotImported", *, by: float = 1, way: typing.Literal["up", "down"] = "up"):
            return x + by if way == "up" else x - by
    """)
    assert run_op("Shift", f32([5]), domain="acme", by=2.0, way="down").tolist() == [3]
    with pytest.raises(onnxstep.Error, match="way='left' is not supported"):
        run_op("Shift", f32([5]), domain="acme", way="left")


def test_a_class_is_made_from_the_attributes(load):
    load("""
        from __future__ import annotations
        from dataclasses import dataclass
        import onnxstep

        @onnxstep.op("Times", domain="acme")
        @dataclass
        class Times:
            factor: float

            def __call__(self, x):
                return x * self.factor
    """)
    assert run_op("Times", f32([5]), domain="acme", factor=2.0).tolist() == [10]


def test_a_plugin_replaces_our_kernel_and_imports_its_neighbours(load, tmp_path):
    (tmp_path / "acme_constants.py").write_text("FLOOR = 3")
    source = """
        import onnxstep
        from acme_constants import FLOOR

        onnxstep.op("Relu")(lambda x: x.clip(FLOOR))
    """
    load(source, "random.py")
    assert run_op("Relu", f32([1, 5])).tolist() == [3, 5]
    assert hasattr(sys.modules["random"], "randint")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\ndef broken(:\n", r"plugin.py' failed at line 2: SyntaxError"),
        ("def f():\n    return missing\nf()\n", "at line 2: NameError: name 'missing'"),
        ("import json\njson.loads('')\n", "at line 2: JSONDecodeError"),
        ("raise SystemExit(3)", "at line 1: SystemExit: 3"),
        ("import onnxstep\n@onnxstep.op\ndef f(x): ...", "registers no kernel"),
    ],
)
def test_a_broken_plugin_is_reported(load, source, message):
    with pytest.raises(onnxstep.Error, match=message):
        load(source)


def test_a_kernel_that_fails_is_reported_with_its_line(load):
    load("""
        import onnxstep

        @onnxstep.op("Broken", domain="acme")
        def broken(x):
            return x[9]
    """)
    with pytest.raises(onnxstep.Error, match=r"raised IndexError in plugin\.py, line 5: index 9"):
        run_op("Broken", f32([5]), domain="acme")


def test_a_missing_file_is_reported(tmp_path):
    with pytest.raises(onnxstep.Error, match=r"absent\.py' can't be read: No such file"):
        load_plugin(tmp_path / "absent.py")
