"""Kernels against ONNX's own definitions of them, on the node suite's models with other inputs."""

import numpy as np

from onnxstep import backend
from onnxstep.ops import binder
from tests.ops.node_cases import assert_same, node_cases

BODY_DIFFERS = {
    "Bernoulli": "its body gives 1 with the probability 1 − p, against its own text",
}


def pytest_generate_tests(metafunc):
    cases = node_cases(metafunc.config)
    chosen = [name for name, case in cases.items() if f"{name}_expanded" in cases and suits(case)]
    metafunc.parametrize("case", [cases[name] for name in chosen], ids=chosen)


def suits(case):
    """A body rounds a narrow type after each of its nodes, and a kernel only once."""
    tensors = [x for x in case.inputs if isinstance(x, np.ndarray)]
    narrow = any("float" in x.dtype.name and x.itemsize < 4 for x in tensors)
    return not narrow and case.model.graph.node[0].op_type not in BODY_DIFFERS


def disturbed(x, rng):
    """Scale each float, which keeps signs, zeros and infinities where the case needs them."""
    if not isinstance(x, np.ndarray) or x.dtype.kind != "f":
        return x
    return np.asarray(x * rng.uniform(0.5, 1, x.shape), x.dtype)


def test_kernel_agrees_with_body(case, monkeypatch):
    model, rng = case.model, np.random.default_rng(0)
    inputs = [disturbed(x, rng) for x in case.inputs]
    from_kernel = backend.run_model(model, inputs)

    op, find_kernel = model.graph.node[0].op_type, binder.find_kernel
    monkeypatch.setattr(
        binder, "find_kernel", lambda *key: None if op in key else find_kernel(*key)
    )
    from_body = backend.run_model(model, inputs)
    assert_same(list(from_kernel), list(from_body), rtol=1e-4, atol=1e-5)
