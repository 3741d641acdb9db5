"""Repairs a copy, and checks in onnxruntime that the file is what the report says."""

import numpy as np
import onnx

import onnxstep
from tests.builders import run_onnxruntime
from tests.comparison.random_graphs import graphs_in


def sqnr(model, other, feed):
    """In onnxruntime, of the worst output."""
    pairs = zip(run_onnxruntime(model, feed), run_onnxruntime(other, feed), strict=True)
    powers = [
        (np.square(np.float64(a)).sum(), np.square(np.float64(a) - b).sum()) for a, b in pairs
    ]
    return min(10 * np.log10(signal / noise) if noise else 300 for signal, noise in powers)


def repaired(model, copy, feed, folder, **options):
    """Return the report and the written model, which is valid and clean."""
    found = onnxstep.repair(model, copy, feed, output=folder / "repaired.onnx", **options)
    written = onnx.load(found.saved)
    assert found.file_bytes == found.saved.stat().st_size
    assert_clean(written)
    return found, written


def assert_clean(model):
    graphs = list(graphs_in(model.graph))
    nodes = [node for graph in graphs for node in graph.node]
    read = {name for node in nodes for name in node.input}
    read |= {each.name for graph in graphs for each in graph.output}
    assert all(each.name in read for graph in graphs for each in graph.initializer)
    assert all(read.intersection(node.output) for node in nodes)
    makers = {name: node.op_type for node in nodes for name in node.output}
    assert all(
        makers.get(x.input[0]) != "DequantizeLinear" for x in nodes if x.op_type == "QuantizeLinear"
    )
    onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)


def ops(model):
    return [node.op_type for graph in graphs_in(model.graph) for node in graph.node]


def size(model):
    return model.ByteSize()
