"""ONNX's node suite as plain data, and the comparison that its cases call for."""

import os
import pickle
import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from onnxstep.tensors.dtypes import is_float


class Case(NamedTuple):
    serialized: bytes
    inputs: list
    outputs: list
    rtol: float
    atol: float

    @property
    def model(self):
        return onnx.load_from_string(self.serialized)


@cache
def node_cases(config):
    """Return the cases by name. Generating them takes seconds, so pytest's cache keeps them."""
    if not hasattr(config, "cache"):
        return _generate()
    path = config.cache.mkdir("node-suite") / f"onnx-{onnx.__version__}-numpy-{np.__version__}"
    if not path.exists():
        unfinished = path.with_name(f"{path.name}-{os.getpid()}")  # workers may race to write it
        unfinished.write_bytes(pickle.dumps(_generate()))
        unfinished.replace(path)
    return pickle.loads(path.read_bytes())


def _generate():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    return {
        case.name.removeprefix("test_"): Case(
            case.model.SerializeToString(), _plain(inputs), _plain(outputs), case.rtol, case.atol
        )
        for case in cases
        for inputs, outputs in case.data_sets
    }


def _plain(value):
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def assert_same(actual, expected, rtol, atol):
    """Compare kind, type, shape and values. Only floats get a tolerance."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert isinstance(actual, list)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, rtol, atol)
    else:
        assert isinstance(actual, np.ndarray)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if not is_float(expected.dtype):
            np.testing.assert_array_equal(actual, expected)
            return
        if expected.dtype.name == "bfloat16":
            rtol = max(rtol, 2**-6)  # as ONNX's own runner allows
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)
