"""The whole command `run --all -o`, beside Polygraphy marking all outputs and saving them.

Both are new processes that read the same inputs from a file and write every tensor to a file, so
imports and loading count. They take turns, and each figure is the median. Memory is the peak
resident size. We have one thread; Polygraphy has no option for that, and its onnxruntime keeps
every core.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import zoo
from benchmarks.measuring import usage_of
from benchmarks.reporting import at_most, print_table
from onnxstep.wording import seconds_text, size_text

MODELS = ("minilm", "resnet50", "piper")
ROUNDS = 3
TARGET = 0.5


def _commands(name: str, folder: Path) -> list[list[str | Path]]:
    from polygraphy.json import save_json

    model, feed, scripts = zoo.path(name), zoo.inputs(name), Path(sys.executable).parent
    np.savez(folder / "inputs.npz", **feed)
    save_json([feed], str(folder / "inputs.json"))
    ours = [scripts / "onnxstep", "run", model, "-i", folder / "inputs.npz"]
    ours += ["--all", "-o", folder / "all.npz"]
    theirs = [sys.executable, scripts / "polygraphy", "run", model, "--onnxrt"]
    theirs += ["--onnx-outputs", "mark", "all", "--load-inputs", folder / "inputs.json"]
    return [ours, [*theirs, "--save-outputs", folder / "all.json"]]


def _row(name: str, folder: Path) -> list[str]:
    commands, rounds = _commands(name, folder), []
    for _ in range(ROUNDS):
        rounds.append([usage_of(command) for command in commands])
        for saved in folder.glob("all.*"):
            saved.unlink()
    cells = [name]
    for figure, text in [("seconds", seconds_text), ("peak_bytes", size_text)]:
        sides = zip(*rounds, strict=True)
        ours, theirs = (statistics.median(getattr(each, figure) for each in side) for side in sides)
        cells += [text(ours), text(theirs), at_most(ours / theirs, TARGET)]
    return cells


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [_row(name, Path(folder)) for name in MODELS]
    header = ["Model", "Time", "Polygraphy", "Ratio", "Memory", "Polygraphy", "Ratio"]
    print_table("Saving every tensor", header, rows)
