"""Inputs and checks for the tests of quantised and com.microsoft operators."""

import numpy as np
from onnx import TensorProto

import onnxstep
from tests.builders import one_node, run_onnxruntime, run_op

MICROSOFT = "com.microsoft"


def codes(*shape, dtype=np.uint8, seed=0):
    """Return random integers over the whole range of their type."""
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.01, 0.03, shape).astype(np.float32)


def u8(values):
    return np.array(values, np.uint8)


def i8(values):
    return np.array(values, np.int8)


def i32(values):
    return np.array(values, np.int32)


def run_microsoft(op, *inputs, **options):
    return run_op(op, *inputs, domain=MICROSOFT, **options)


def assert_agrees(op, *inputs, tolerance=1e-5, domain=MICROSOFT, **options):
    """Check one node against onnxruntime. Integer outputs must be equal."""
    model, feed = one_node(op, *inputs, domain=domain, **options)
    ours = onnxstep.run(model, feed).values()
    if op == "MultiHeadAttention":  # onnxruntime can't infer the type of its scores
        model.graph.output[-1].type.tensor_type.elem_type = TensorProto.FLOAT
    for actual, expected in zip(ours, run_onnxruntime(model, feed), strict=True):
        allowed = tolerance if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, expected, allowed, allowed, strict=True)
