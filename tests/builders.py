"""Small models for tests, written briefly."""

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

import onnxstep

NEWEST = onnx.defs.onnx_opset_version()


def parse(text, opset=18, **weights):
    """Build a model from ONNX's text syntax. Keyword arguments become initializers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
    model = parser.parse_model(header + text)
    for name, value in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def value_info(name, value):
    if isinstance(value, list):
        return helper.make_tensor_sequence_value_info(
            name, helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else 1, None
        )
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
    )


def one_node(op, *inputs, opset=NEWEST, domain="", outputs=1, **attributes):
    """Return a model of one node, and its feed. An input that is None is omitted."""
    values = [x if x is None or isinstance(x, list) else np.asarray(x) for x in inputs]
    names = ["" if value is None else f"x{i}" for i, value in enumerate(values)]
    feed = {name: value for name, value in zip(names, values, strict=True) if name}
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, "node", domain=domain, **attributes)],
        op,
        [value_info(name, value) for name, value in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in results],
    )
    opsets = {"": 21, domain: 1 if domain and opset == NEWEST else opset}
    imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=11), feed


def run_op(op, *inputs, **options):
    """Run one operator. Returns its output, or a list of them if `outputs` is above 1."""
    results = list(onnxstep.run(*one_node(op, *inputs, **options)).values())
    return results if len(results) > 1 else results[0]


def run_onnxruntime(model, feed):
    """Return onnxruntime's outputs as a list, unoptimised. Its uint8 × int8 sums may saturate."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)
