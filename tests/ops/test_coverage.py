"""The registry against onnx's schemas: everything is covered, and every signature fits."""

import inspect
from collections import Counter

import pytest
from onnx import defs

from onnxstep.ops.registry import all_kernels, find_kernel

SCHEMAS = sorted(defs.get_all_schemas_with_history(), key=lambda s: (s.name, s.since_version))

NOT_IMPLEMENTED = {"Gradient"}
RUN_AS_VALUES = {"Constant"}
SUPPLIED = {"output_count", "opset", "rng"}


def kernel_of(schema):
    return find_kernel(schema.domain, schema.name, schema.since_version)


def label(schema):
    return f"{schema.name}-{schema.since_version}"


def test_every_standard_operator_runs_at_every_version():
    uncovered = {
        schema.name
        for schema in SCHEMAS
        if not (kernel_of(schema) or schema.has_function or schema.has_context_dependent_function)
    }
    assert uncovered - RUN_AS_VALUES == NOT_IMPLEMENTED


def test_no_two_kernels_claim_one_version():
    claims = Counter((k.domain, k.op, k.since) for k in all_kernels() if k.is_built_in)
    assert [claim for claim, count in claims.items() if count > 1] == []


def test_kernels_take_over_where_a_version_starts():
    starts = {(s.domain, s.name, s.since_version) for s in SCHEMAS}
    standard = {(domain, name) for domain, name, _ in starts}
    # Operators that were experimental, or onnxruntime's own, before ONNX defined them.
    firsts = {(*key, 1) for key in standard}
    claims = {(k.domain, k.op, k.since) for k in all_kernels() if (k.domain, k.op) in standard}
    assert claims - starts - firsts == set()


def attribute_faults(schema, kernel):
    known = {*kernel.keywords, *kernel.moved, *kernel.ignores, "consumed_inputs"}
    if "rng" in kernel.keywords:
        known.add("seed")
    takes_any = any(p.kind == p.VAR_KEYWORD for p in kernel.parameters.values())
    for name in () if takes_any else schema.attributes.keys() - known:
        yield f"it doesn't take the attribute {name}"
    for name, parameter in kernel.keywords.items():
        if parameter.default is parameter.empty and name not in {*schema.attributes, *SUPPLIED}:
            yield f"it needs the attribute {name}, which this version lacks"
    for name, choices in kernel.choices.items():
        default = attribute_defaults(schema).get(name)
        if default is not None and default not in choices:
            yield f"it refuses the default of {name}"


def attribute_defaults(schema):
    values = {name: each.default_value for name, each in schema.attributes.items()}
    return {name: value.s.decode() or value.i for name, value in values.items() if value.name}


def input_faults(schema, kernel):
    parameters = kernel.positional
    variadic = any(p.kind == inspect.Parameter.VAR_POSITIONAL for p in parameters)
    if not variadic and schema.max_input > len(parameters):
        yield f"it takes only {len(parameters)} inputs"
    moved = {parameter for name, parameter in kernel.moved.items() if name in schema.attributes}
    for parameter in parameters[schema.min_input :]:
        needed = parameter.default is parameter.empty and parameter.kind != parameter.VAR_POSITIONAL
        if needed and parameter.name not in moved:
            yield f"it needs the input {parameter.name}, which may be left out"


@pytest.mark.parametrize("schema", [s for s in SCHEMAS if kernel_of(s)], ids=label)
def test_signature_fits_schema(schema):
    kernel = kernel_of(schema)
    assert [*attribute_faults(schema, kernel), *input_faults(schema, kernel)] == []
