"""Peak memory and the cost of walking back, with a tenth of the activations kept.

python -m benchmarks.memory [--large] [--beside CHECKOUT]

Each figure comes from a process of its own. It runs the model to the end and then steps back to
the start, reading each node's output on the way. Peak memory is the whole process's, imports
included. The walk is timed against a forward run under the same budget, with the weights loaded.
onnxruntime, which can't step, runs the same model forward for scale. `--large` gives only the
searches of `memory_searches.py`, on models of 2.5 GB.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from onnx import parser

from benchmarks import zoo
from benchmarks.measuring import Usage, seconds_of, usage_of
from benchmarks.memory_searches import print_searches
from benchmarks.reporting import at_most, print_table

MB = 1e6
ALLOWANCE = 150 * MB
CASES = {
    "kokoro": "Kokoro",
    "10000": "Loop, 10,000 iterations",
    "100000": "Loop, 100,000 iterations",
}
KOKORO_TOKENS = 40  # for about 1.4 GB of activations

LOOP = """
<ir_version: 10, opset_import: ["": 18]>
loop (int64 trips, float[1024] x) => (float[1024] y) {
    y = Loop(trips, "", x) <body = g (int64 i, bool go, float[] a) => (bool go, float[] c) {
        b = Add(a, x)
        c = Tanh(b)
    }>
}"""


def _model_and_inputs(case: str) -> tuple[Any, zoo.Feed]:
    if case == "kokoro":
        ids = np.random.default_rng(0).integers(1, 150, (1, KOKORO_TOKENS))
        return str(zoo.path(case)), {**zoo.inputs(case), "input_ids": ids}
    feed = {"trips": np.array(int(case)), "x": np.linspace(-1, 1, 1024, dtype=np.float32)}
    return parser.parse_model(LOOP).SerializeToString(), feed


def survey(case: str) -> dict[str, float]:
    """Return the bytes of the weights, of all activations, and of the largest live set."""
    import onnxstep
    from onnxstep.execution.machine import Machine
    from onnxstep.execution.scenario import Scenario
    from onnxstep.tensors.constants import is_constant
    from onnxstep.tensors.memory import owner
    from onnxstep.tensors.values import tensors_in

    source, feed = _model_and_inputs(case)
    model = onnxstep.load(source)
    machine, total, most = Machine(model, Scenario(feed)), 0, 0

    def buffers(values: list[Any]) -> dict[int, int]:
        """A view of another tensor takes no memory of its own."""
        owners = map(owner, tensors_in(values))
        return {id(x): x.nbytes for x in owners if not is_constant(x)}

    while not machine.finished:
        live = machine.frame.live_values()
        machine.advance()
        both = sum(buffers([*live, *machine.made]).values())
        total, most = total + both - sum(buffers(live).values()), max(most, both)
    weights = sum(w.size * w.dtype.itemsize for w in model.graph.weights.values())
    return {"weights": weights, "activations": total, "live": most}


def walk(case: str, budget: str) -> dict[str, float]:
    import onnxstep

    source, feed = _model_and_inputs(case)
    model = onnxstep.load(source)
    onnxstep.run(model, feed)
    session = onnxstep.Session(model, feed, memory=budget)
    forward = seconds_of(session.resume)

    def walk_back() -> None:
        # A step back goes over a whole Loop, so start from the last node inside it.
        stop = session.seek(session.stop.step - 1)
        while stop.node is not None:
            session.tensor(stop.node.outputs[0])
            stop = session.step_back()

    return {"forward": forward, "back": seconds_of(walk_back)}


def peer(case: str) -> dict[str, float]:
    import onnxruntime

    source, feed = _model_and_inputs(case)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(source, options)
    return {"forward": seconds_of(lambda: session.run(None, feed))}


def _in_child(*arguments: str) -> tuple[dict[str, float], Usage]:
    usage = usage_of([sys.executable, "-m", "benchmarks.memory", *arguments])
    return json.loads(usage.output), usage


def _row(case: str) -> list[str]:
    sizes, _ = _in_child("survey", case)
    budget = int(sizes["activations"] / 10)
    times, usage = _in_child("walk", case, str(budget))
    their_times, their_usage = _in_child("peer", case)
    bound = sizes["weights"] + budget + sizes["live"] + ALLOWANCE
    return [
        CASES[case],
        *(f"{size / MB:,.0f} MB" for size in (sizes["activations"], usage.peak_bytes, bound)),
        f"{times['forward']:.2f} s",
        at_most(times["back"] / times["forward"], 10),
        f"{their_times['forward']:.2f} s, {their_usage.peak_bytes / MB:,.0f} MB",
    ]


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--large", action="store_true", help="search models of 2.5 GB")
    options.add_argument("--beside", type=Path, metavar="CHECKOUT", help="of another version")
    arguments = options.parse_args()
    if not arguments.large:
        columns = ["Model", "Activations", "Peak", "Bound", "Forward", "Walk back ÷ forward"]
        print_table("A tenth kept", [*columns, "onnxruntime, forward"], map(_row, CASES))
    print_searches(arguments.large, arguments.beside)


if __name__ == "__main__":
    children = {"survey": survey, "walk": walk, "peer": peer}
    if sys.argv[1:] and sys.argv[1] in children:
        print(json.dumps(children[sys.argv[1]](*sys.argv[2:])))
    else:
        main()
