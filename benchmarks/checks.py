"""The whole command `onnxstep check`, against its bound of 3 s more than 40 forward runs.

The command is a new process, so imports, loading and onnxruntime's own process count. A forward
run is ours, warm, on the same inputs. Each figure is a median, on one thread.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

import onnxstep
from benchmarks import zoo
from benchmarks.measuring import usage_of
from benchmarks.reporting import at_most, print_table
from onnxstep.wording import seconds_text

ROUNDS = 3
SECONDS, FORWARD_RUNS = 3, 40


def _with_open_sizes(source: Path, target: Path) -> Path:
    """The zoo's ResNet-50 has fixed sizes, which would spare it two of the checks."""
    model = onnx.load(source)
    del model.graph.value_info[:]
    for port, names in (
        (model.graph.input[0], {0: "batch", 2: "height", 3: "width"}),
        (model.graph.output[0], {0: "batch"}),
    ):
        for axis, name in names.items():
            port.type.tensor_type.shape.dim[axis].dim_param = name
    onnx.save(model, target)
    return target


def _forward_seconds(path: Path, inputs: Path | None) -> float:
    model, times = onnxstep.load(path), []
    feed = onnxstep.read_inputs(model, inputs)
    for _ in range(7):
        start = time.process_time()
        onnxstep.run(model, feed)
        times.append(time.process_time() - start)
    return statistics.median(times[2:])


def _row(title: str, path: Path, inputs: Path | None) -> list[str]:
    given = ["-i", inputs] if inputs else []
    command = [sys.executable, "-m", "onnxstep_app", "check", path, *given]
    rounds = [usage_of(command) for _ in range(ROUNDS)]
    wall, cpu = (statistics.median(each[place] for each in rounds) for place in (0, 1))
    bound = SECONDS + FORWARD_RUNS * (forward := _forward_seconds(path, inputs))
    return [title, seconds_text(forward), seconds_text(wall), at_most(cpu, round(bound, 1))]


def main() -> None:
    minilm, resnet = zoo.path("minilm"), zoo.path("resnet50")
    with tempfile.TemporaryDirectory() as name:
        np.savez(sentences := Path(name, "inputs.npz"), **zoo.inputs("minilm"))
        rows = [
            _row("MiniLM, generated inputs", minilm, None),
            _row("MiniLM, four sentences", minilm, sentences),
            _row("ResNet-50", resnet, None),
            _row("ResNet-50, sizes open", _with_open_sizes(resnet, Path(name, "open.onnx")), None),
        ]
    print_table("Checking a model", ["Model", "Forward run", "Command", "Its CPU seconds"], rows)


if __name__ == "__main__":
    main()
