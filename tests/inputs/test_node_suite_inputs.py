"""The inputs of ONNX's own test cases need no conversion."""

import onnxstep
from onnxstep.inputs.resolve import resolve_inputs
from tests.ops.node_cases import node_cases


def test_every_case_is_accepted_as_it_is(pytestconfig):
    changed = {}
    for name, case in node_cases(pytestconfig).items():
        model = onnxstep.load(case.serialized)
        given = dict(zip(model.graph.inputs, case.inputs, strict=False))
        if given and (notes := resolve_inputs(model, given).notes):
            changed[name] = notes
    assert changed == {}
