"""Opening large models for browsing, and running one that is larger than the memory allowed.

Each figure comes from a new process, with the file in the system's cache.

- Browsing is `onnxstep.load`, then the model's card and its tree of scopes. It takes turns with
  `onnx.load`, and each figure is the median. Both clocks start after the imports. Memory is what
  the peak resident size gains over what the imports left.
- The 5 GB model is a stack of MatMuls whose weights are in an external file. It is opened by
  `onnxstep info`, and run by `onnxstep run --memory 1GB` and by a `Session` under that budget. Its
  output is checked. Memory is sampled every few milliseconds. The private part leaves out the
  pages of libraries, which other processes share.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import psutil
from onnx import helper

from benchmarks import zoo
from benchmarks.measuring import one_thread, usage_of
from benchmarks.reporting import at_most, print_table

MB = 1e6
ROUNDS = 5
SHARE = 0.25
WIDTH, LAYERS = 8192, 19  # 5.1 GB
OPENING_BYTES, BUDGET_BYTES = 300 * MB, 1000 * MB

_TIMED = """
import json, sys, time, psutil
{imports}
before, start = psutil.Process().memory_info().rss, time.perf_counter()
{work}
print(json.dumps([time.perf_counter() - start, before]))
"""
_BROWSE = _TIMED.format(
    imports="from onnxstep import load; from onnxstep.model import card, scopes",
    work="model = load(sys.argv[1]); card.model_card(model); scopes.scope_tree(model.graph)",
)
_ONNX_LOAD = _TIMED.format(imports="import onnx", work="model = onnx.load(sys.argv[1])")
_SESSION = """
import sys, numpy, onnxstep
session = onnxstep.Session(sys.argv[1], sys.argv[2], memory="1GB")
session.resume()
numpy.savez(sys.argv[3], **session.outputs)
"""


def _opening(script: str, path: Path) -> tuple[float, float]:
    usage = usage_of([sys.executable, "-c", script, path])
    seconds, before = json.loads(usage.output)
    return seconds, usage.peak_bytes - before


def _browse_kokoro() -> None:
    path = zoo.path("kokoro")
    rounds = [(*_opening(_BROWSE, path), *_opening(_ONNX_LOAD, path)) for _ in range(ROUNDS)]
    seconds, held, their_seconds, their_held = map(statistics.median, zip(*rounds, strict=True))
    size = path.stat().st_size
    times = [f"{each * 1e3:.0f} ms" for each in (seconds, their_seconds)]
    sizes = [f"{each / MB:.0f} MB" for each in (held, their_held)]
    rows = [
        ["Time, over onnx.load's", *times, at_most(seconds / their_seconds, SHARE)],
        [f"Memory, over the file's {size / MB:.0f} MB", *sizes, at_most(held / size, SHARE)],
    ]
    print_table("Opening Kokoro", ["", "onnxstep", "onnx.load", "Ratio"], rows)


def _write_stack(folder: Path) -> Path:
    """Each layer rolls its input by one place, so the right output is known."""
    matrix = np.roll(np.eye(WIDTH, dtype=np.float32), 1, axis=1)
    weights = []
    with (folder / "weights").open("wb") as file:
        for layer in range(LAYERS):
            weight = onnx.TensorProto(name=f"w{layer}", dims=matrix.shape)
            weight.data_type, weight.data_location = weight.FLOAT, weight.EXTERNAL
            place = {"location": "weights", "offset": file.tell(), "length": matrix.nbytes}
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            weights.append(weight)
            file.write(matrix.data)
    nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(LAYERS)]
    x, y = (helper.make_tensor_value_info(f"x{i}", 1, [4, WIDTH]) for i in (0, LAYERS))
    model = helper.make_model(helper.make_graph(nodes, "stack", [x], [y], weights))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def _sampled(command: list[str | Path]) -> tuple[float, int, int]:
    """Return a command's seconds, and the peaks of its private and of its resident memory."""
    start, private, resident = time.perf_counter(), 0, 0
    quiet = subprocess.DEVNULL
    with psutil.Popen(command, env=one_thread(), stdout=quiet, stderr=quiet) as child:
        while child.poll() is None:
            with contextlib.suppress(psutil.Error):
                now = child.memory_info()
                private = max(private, now.rss - getattr(now, "shared", 0))
                resident = max(resident, now.rss)
            time.sleep(0.005)
    return time.perf_counter() - start, private, resident


def _run_stack(folder: Path) -> None:
    model, inputs, outputs = _write_stack(folder), folder / "inputs.npz", folder / "outputs.npz"
    np.savez(inputs, x0=(x := np.random.default_rng(0).standard_normal((4, WIDTH), np.float32)))
    onnxstep = [sys.executable, "-m", "onnxstep_app"]
    info = usage_of([*onnxstep, "info", model])
    opened = at_most(info.peak_bytes / OPENING_BYTES, 1)
    rows = [["info", f"{info.seconds:.1f} s", "", f"{info.peak_bytes / MB:.0f} MB", opened]]
    for title, command in {
        "run --memory 1GB": [*onnxstep, "run", model, "-i", inputs, "--memory=1GB", "-o", outputs],
        'Session(memory="1GB")': [sys.executable, "-c", _SESSION, model, inputs, outputs],
    }.items():
        seconds, private, resident = _sampled(command)
        np.testing.assert_array_equal(np.load(outputs)[f"x{LAYERS}"], np.roll(x, LAYERS, axis=1))
        outputs.unlink()
        sizes = [f"{each / MB:,.0f} MB" for each in (private, resident)]
        rows.append([title, f"{seconds:.1f} s", *sizes, at_most(private / BUDGET_BYTES, 1)])
    header = ["", "Time", "Private", "Resident", "Over 300 MB to open, or 1 GB private to run"]
    print_table("A model with 5.1 GB of external weights", header, rows)


def main() -> None:
    _browse_kokoro()
    # The system's temporary folder may be in memory.
    zoo.CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=zoo.CACHE) as folder:
        _run_stack(Path(folder))
