"""How figures are written, and what tables look like on a terminal and in a pipe."""

import re
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, strategies as st

from onnxstep import wording
from tests.builders import parse
from tests.cli.running import call

LONG = "/".join(f"layer.{index}" for index in range(20))
MARKUP = "[bold red]x[/] [link=file:y]:smile:\\["


@pytest.mark.parametrize(
    ("write", "cases"),
    [
        (
            wording.decibels,
            {39.97: "39.9 dB", 40: "40.0 dB", 5.58: "5.6 dB", -9.66: "−9.7 dB", 0.01: "0.0 dB"},
        ),
        (wording.decibels, {300: "exact", -300: "ruined", None: "–"}),
        (wording.percent, {0: "0%", 1e-9: "<0.01%", 0.09: "9.0%", 0.504: "50%", 0.996: "99.6%"}),
        (wording.percent, {0.99999: ">99.9%", 1: "100%", 2.5: "250%"}),
        (wording.size_text, {0: "0 B", 999: "999 B", 999.6: "1.0 KB", 26_125_040: "26 MB"}),
        (wording.seconds_text, {1.94e-3: "1.9 ms", 0.9996: "1.0 s", 42e-6: "42 µs"}),
        (wording.magnitude, {65504.0: "65,504", -1.2e-7: "−1.2e−7", np.inf: "Inf"}),
    ],
)
def test_figures(write, cases):
    assert {value: write(value) for value in cases} == cases


@given(st.floats(-299, 299), st.integers(-299, 299))
def test_decibels_meet_a_whole_target_only_if_the_figure_does(db, target):
    shown = float(wording.decibels(db, "").replace("−", "-"))
    assert (shown >= target, abs(shown - db) < 0.1001) == (db >= target, True)


@pytest.fixture
def profiled(capsys, tmp_path, monkeypatch):
    def profile(name, columns=None):
        model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
        model.graph.node[0].name = name
        onnx.save(model, tmp_path / "m.onnx")
        monkeypatch.setattr(sys.stdout, "isatty", lambda: bool(columns))
        monkeypatch.setenv("COLUMNS", str(columns or 40))
        monkeypatch.setenv("TERM", "xterm")
        out = call(capsys, "profile", tmp_path / "m.onnx", "--runs", 1).out
        return out[out.index("Slowest nodes") :].split("\n\n")[0]

    return profile


def test_a_pipe_gets_whole_names_and_no_colour(profiled, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    table = profiled(LONG)
    assert f"  {LONG}  Neg" in table
    assert "\x1b" not in table


@pytest.mark.parametrize("columns", [120, 20])
def test_a_terminal_folds_names_and_cuts_nothing(profiled, monkeypatch, columns):
    monkeypatch.setenv("NO_COLOR", "1")
    _, head, *rows = profiled(LONG, columns).splitlines()
    assert "".join(row.split()[0] for row in rows) == LONG
    assert head.split()[-1] == "Live"
    assert max(map(len, rows)) <= 120


def test_names_are_neither_markup_nor_control_codes(profiled, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    table = profiled(f"{MARKUP}\x1b[2J\n", columns=200)
    assert f"{MARKUP}\\x1b[2J\\n" in table
    assert set(re.findall(r"\x1b.{3}", table)) <= {"\x1b[0m", "\x1b[1m", "\x1b[2m"}
    assert "\x1b[2m" in table
