"""The cost of a step on a chain of tiny nodes, beside onnx.reference's.

The chain is Add, Mul, Relu and Neg in turn, on four floats, so nearly all the time is overhead. We
run it as one `resume()`, and as one `step()` a node, with a new `Session` each time on a model that
has run before. The three take turns in processes of their own, and each figure is the median.
"""

import itertools
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.contenders import Contender
from benchmarks.measuring import interleaved
from benchmarks.reporting import at_most, print_table

LENGTHS = (5_000, 50_000)
WAYS = {"onnxstep": "resume()", "onnxstep-by-step": "step()"}
ROUNDS = 9
TARGET = 2
FLAT = 1.2  # the most that a step may grow from the short chain to the long one


def chain(length: int) -> onnx.ModelProto:
    kinds = itertools.cycle([("Add", ["one"]), ("Mul", ["one"]), ("Relu", []), ("Neg", [])])
    nodes = [
        helper.make_node(op, [f"x{index}", *more], [f"x{index + 1}"], f"node{index}")
        for index, (op, more) in enumerate(itertools.islice(kinds, length))
    ]
    x, y = (
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, [4]) for i in (0, length)
    )
    one = numpy_helper.from_array(np.ones(4, np.float32), "one")
    graph = helper.make_graph(nodes, "chain", [x], [y], [one])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def _microseconds(folder: Path) -> dict[tuple[str, int], float]:
    np.savez(inputs := folder / "inputs.npz", x0=np.arange(4, dtype=np.float32))
    with ExitStack() as children:
        runs = {}
        for length in LENGTHS:
            onnx.save(chain(length), model := folder / f"{length}.onnx")
            for runtime in (*WAYS, "reference"):
                runs[runtime, length] = children.enter_context(
                    Contender(runtime, model, inputs)
                ).run
                runs[runtime, length]()
        return {key: 1e6 * each / key[1] for key, each in interleaved(runs, ROUNDS).items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        times = _microseconds(Path(folder))
    rows = []
    for (way, title), length in itertools.product(WAYS.items(), LENGTHS):
        ours, theirs = times[way, length], times["reference", length]
        growth = at_most(ours / times[way, LENGTHS[0]], FLAT) if length != LENGTHS[0] else ""
        figures = [f"{ours:.1f} µs", f"{theirs:.1f} µs", at_most(ours / theirs, TARGET), growth]
        rows.append([f"{title}, {length:,} nodes", *figures])
    print_table("Time a step", ["Chain", "onnxstep", "onnx.reference", "Ratio", "Growth"], rows)
