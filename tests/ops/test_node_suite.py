"""ONNX's whole node suite, through the backend. Select cases with -k, as in `-k softmax`."""

import pytest

from onnxstep import backend
from tests.ops.node_cases import assert_same, node_cases

KNOWN_FAILURES = {
    **{
        f"bernoulli{variant}{form}": (
            "the expected values are draws from NumPy's global generator, which no runtime repeats"
        )
        for variant in ("", "_double", "_seed")
        for form in ("", "_expanded")
    },
    **{
        f"logsoftmax_small_log_probability_float{bits}_axis_{axis}_expanded{version}": (
            "the expanded graph takes Log of a sum that has already rounded to 1, so it gives 0; "
            "the expected values are those of the LogSoftmax operator"
        )
        for bits in (16, 32, 64)
        for axis in (0, 1, -1)
        for version in ("", "_ver18")
    },
    "attention_4d_causal_fp16_expanded": (
        "the expected values round to float16 inside Softmax, where we keep float32; "
        "two of 192 then differ by just over the tolerance"
    ),
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "the expected values count the overhang of ceil_mode as padding, though the node has no "
        "pads; onnxruntime agrees with us"
    ),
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
