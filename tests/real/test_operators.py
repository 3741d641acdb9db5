"""Real models against onnxruntime: each node on onnxruntime's own inputs, then end to end.

Run with `pytest -m real tests/real/test_operators.py -rP` to see each model's worst figures.
"""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxstep
from benchmarks import zoo
from onnxstep.execution.machine import Machine
from onnxstep.execution.scenario import Scenario
from tests.builders import run_onnxruntime

pytestmark = pytest.mark.real

EXPORTED = ["minilm", "resnet50", "piper", "kokoro", "t5", "smollm2", "gpt2", *zoo.CLASSICS]
EXPORTED += ["vit", "mobilenet"]
REWRITTEN = [
    "minilm-int8",
    "minilm-int8-optimised",
    "minilm-optimised",
    "minilm-fused",
    "minilm-fused-dynamic",
    "minilm-qdq",
    "minilm-qoperator",
    "minilm-4bit",
    "kokoro-int8",
    "resnet50-optimised",
    "resnet50-qdq",
    "resnet50-qdq-optimised",
    "resnet50-qoperator",
    "gpt2-fused",
    "smollm2_builder",
]

# Where each integer product takes its weights and their zero point.
WEIGHT_INPUTS = {
    "MatMulInteger": (1, 3),
    "MatMulIntegerToFloat": (1, 5),
    "DynamicQuantizeMatMul": (1, 3),
    "DynamicQuantizeLSTM": (1, 2, 9, 11),
    "QAttention": (1, 7),
    "QGemm": (3, 5),
    "QLinearConv": (3, 5),
    "QLinearMatMul": (3, 5),
}

NODE_TOLERANCE = 1e-5  # relative L2
# These round real numbers to codes, and near a tie onnxruntime's answer depends on the CPU.
ROUNDING = {"QLinearAdd", "QLinearMul", "QLinearSoftmax", "QLinearGlobalAveragePool"}
MOST_CODES_OFF_BY_ONE = 1e-3


def relative_error(actual, expected):
    """Return the relative L2 error. Whatever is not finite must be the same on both sides."""
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return np.inf
    actual, expected = actual[finite].astype(np.float64), expected[finite].astype(np.float64)
    error = np.linalg.norm(actual - expected)
    return np.nan_to_num(error / (np.linalg.norm(expected) or 1e-300), nan=np.inf)


def avoid_saturation(graph):
    """Restate int8 weights as uint8. On AVX2, onnxruntime saturates their products with uint8.

    It has a setting that does the same, but not while its optimisations are off.
    """
    weights = {w.name: w for w in graph.initializer if w.data_type == onnx.TensorProto.INT8}
    for node in graph.node:
        positions = WEIGHT_INPUTS.get(node.op_type, ())
        if positions == (3, 5) and node.input[2] in weights:  # int8 × int8 is exact
            continue
        for i in positions:
            if node.input[i] in weights:
                shifted = numpy_helper.to_array(weights[node.input[i]]).view(np.uint8) ^ 128
                node.input[i] += f"/uint8/{len(graph.initializer)}"
                graph.initializer.append(numpy_helper.from_array(shifted, node.input[i]))


def every_tensor(name):
    """Return all that onnxruntime computes in a model's main graph, and the model's inputs."""
    proto, feed = onnx.load(zoo.path(name)), zoo.inputs(name)
    avoid_saturation(proto.graph)
    for node in proto.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":  # it would let MatMulNBits round its input
                attribute.i = 0
    declared = {output.name for output in proto.graph.output}
    produced = [name for node in proto.graph.node for name in node.output if name]
    proto.graph.output.extend(onnx.ValueInfoProto(name=n) for n in produced if n not in declared)
    names = [output.name for output in proto.graph.output]
    return {**feed, **dict(zip(names, run_onnxruntime(proto, feed), strict=True))}


def node_results(model, theirs):
    """Yield each node with one of its tensors from us, and the same from onnxruntime."""
    for node in model.graph.steps:
        if node.op.startswith("Random"):
            continue
        results = list(Machine(model, Scenario({})).run_node(node, theirs).items())
        # Before opset 12, Dropout's mask has no defined value outside training.
        for name, ours in results[:1] if node.op == "Dropout" and node.opset < 12 else results:
            if isinstance(ours, list):
                yield from ((node, *pair) for pair in zip(ours, theirs[name], strict=True))
            elif name:
                yield node, ours, theirs[name]


def measure(node, actual, expected):
    """Return what is measured, its value and its limit."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), node.name
    if expected.dtype.kind == "f":
        return "relative error", relative_error(actual, expected), NODE_TOLERANCE
    differing = np.count_nonzero(actual != expected) / max(expected.size, 1)
    if node.op in ROUNDING and np.abs(actual.astype(int) - expected).max(initial=0) <= 1:
        return "share off by one", differing, MOST_CODES_OFF_BY_ONE
    return "share that differs", differing, 0


@pytest.mark.parametrize("name", EXPORTED + REWRITTEN)
def test_every_node_agrees_with_onnxruntime_on_its_inputs(name):
    worst, faults = {}, []
    for node, *pair in node_results(onnxstep.load(zoo.path(name)), every_tensor(name)):
        what, value, limit = measure(node, *pair)
        worst[what] = max(worst.get(what, (0, "")), (value, node.op))
        if value > limit:
            faults.append(f"{node.op} {node.name}: {what} {value:.2g}")
    print(name, {what: f"{value:.1e} ({op})" for what, (value, op) in worst.items() if value})
    assert "relative error" in worst
    assert not faults, "\n".join(faults)


# Models that quantise their activations amplify rounding, and so does Kokoro.
@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        *[(name, 1e-4) for name in ["minilm", "minilm-fused", "minilm-4bit", "resnet50"]],
        *[(name, 1e-4) for name in ["t5", "smollm2", "gpt2", "gpt2-fused", "smollm2_builder"]],
        ("piper", 1e-3),
    ],
)
def test_outputs_agree_with_onnxruntime_end_to_end(name, tolerance):
    ours, theirs = onnxstep.run(zoo.path(name), zoo.inputs(name)), every_tensor(name)
    error = max(relative_error(value, theirs[output]) for output, value in ours.items())
    print(name, f"{error:.1e}")
    assert error <= tolerance
