"""ONNX's whole node suite, through the backend. Select cases with -k, as in `-k softmax`."""

import pytest

from onnxstep import backend
from tests.ops.node_cases import assert_same, node_cases

UNSEEDED = "the expected values are draws from NumPy's global generator, which no runtime repeats"

KNOWN_FAILURES = {
    "bernoulli": UNSEEDED,
    "bernoulli_expanded": UNSEEDED,
    "bernoulli_double": UNSEEDED,
    "bernoulli_double_expanded": UNSEEDED,
    "bernoulli_seed": UNSEEDED,
    "bernoulli_seed_expanded": UNSEEDED,
}


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        cases = node_cases(metafunc.config).items()
        metafunc.parametrize("case", [pytest.param(c, id=n, marks=marks(n)) for n, c in cases])


def marks(name):
    if name not in KNOWN_FAILURES:
        return []
    return [pytest.mark.xfail(reason=KNOWN_FAILURES[name], raises=AssertionError, strict=True)]


def test_case(case):
    outputs = backend.run_model(case.model, case.inputs)
    assert_same(list(outputs), case.outputs, case.rtol, case.atol)


def test_at_least_2200_cases_must_pass(pytestconfig):
    names = node_cases(pytestconfig).keys()
    assert KNOWN_FAILURES.keys() <= names
    assert len(names - KNOWN_FAILURES.keys()) >= 2200
