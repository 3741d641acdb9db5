"""The checks that need no run, summed up. `valid` also hears what the first run shows."""

from collections.abc import Iterator
from dataclasses import replace

from onnxstep.checks.findings import unknown_operators
from onnxstep.checks.results import Outcome
from onnxstep.checks.scopes import site
from onnxstep.checks.subject import Subject
from onnxstep.checks.training_mode import training_findings
from onnxstep.checks.validity import STANDARD, checker_findings, validity_findings
from onnxstep.checks.weights import weight_findings
from onnxstep.execution.findings import contradicts
from onnxstep.model.graph import Finding, ValueType
from onnxstep.model.schemas import schema_of
from onnxstep.tensors.values import shape_text

_INFO = ("info",)


def check_valid(subject: Subject) -> Outcome:
    model = subject.whole
    findings = [*model.findings, *validity_findings(model)]
    for node, finding in unknown_operators(model):  # another runtime may have it
        is_nonsense = node.domain in STANDARD and not schema_of(node)
        findings.append(finding if is_nonsense else replace(finding, severity="warning"))
    found = _outcome(findings, "Nothing in it breaks ONNX's rules.")
    if found.status == "failed":
        return found
    failure = subject.base.failure
    is_unclear = subject.is_beyond_us or subject.fails_on_values
    if failure and not is_unclear and not subject.sizes:
        return Outcome("failed", str(failure), [site(*failure.address)], ["run"])
    if found.status == "warning":
        return found
    harmless = [*checker_findings(model), *_contradicted(subject)]
    if failure and is_unclear:
        harmless.insert(0, Finding("warning", str(failure), site(*failure.address)))
    return _outcome(harmless, found.message)._replace(more=())


def check_training_mode(subject: Subject) -> Outcome:
    fine = "No Dropout or BatchNormalization is left in training mode."
    return _outcome(list(training_findings(subject.whole)), fine)


def check_weights(subject: Subject) -> Outcome:
    fine = "No weight holds a harmful NaN or Inf, and no scale is 0."
    return _outcome(list(weight_findings(subject.whole)), fine)


def _contradicted(subject: Subject) -> Iterator[Finding]:
    for name, ((call, node), _, shapes) in subject.base.steps.items():
        for tensor, shape in zip(node.outputs, shapes, strict=False):
            declared = call.graph.type_of(tensor)
            if contradicts(declared, ValueType("tensor", None, shape), compare_dtypes=False):
                made = shape_text(shape or ())
                yield Finding(
                    "warning", f"'{tensor}' is declared as {declared}, but is {made}.", name
                )


def _outcome(findings: list[Finding], fine: str) -> Outcome:
    errors = [each for each in findings if each.severity == "error"]
    if not (worst := errors or [each for each in findings if each.severity == "warning"]):
        return Outcome("passed", fine)
    nodes = list(dict.fromkeys(each.node for each in worst if each.node))
    others = f" That is the first of {len(worst):,} findings." * (len(worst) > 1)
    return Outcome("failed" if errors else "warning", worst[0].message + others, nodes, _INFO)
