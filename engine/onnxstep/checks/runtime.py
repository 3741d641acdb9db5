"""Whether onnxruntime, as it is deployed, gives our outputs."""

from contextlib import suppress

from onnxstep.checks.results import Outcome
from onnxstep.checks.scopes import site
from onnxstep.checks.subject import SkippedError, Subject
from onnxstep.comparison.summary import charge
from onnxstep.errors import Error
from onnxstep.execution.address import graphs
from onnxstep.installing import install_hint
from onnxstep.model.graph import Model
from onnxstep.ops.registry import find_kernel
from onnxstep.repairs.checking import RUNTIME, UncheckedError, deployed_outputs
from onnxstep.runtimes.adapters import RUNTIMES
from onnxstep.runtimes.child import UnavailableError
from onnxstep.tensors.metrics import EXACT_DB
from onnxstep.tensors.values import Value

_MORE = ("compare", "--against", RUNTIME)


def check_runtime(subject: Subject) -> Outcome:
    if not RUNTIMES[RUNTIME].is_installed:
        raise SkippedError(f"{RUNTIME} is not installed. Run `{install_hint(RUNTIME)}`.")
    if op := _own_operator(subject.model):
        raise SkippedError(f"{RUNTIME} doesn't have your kernel for {op}.")
    if subject.is_beyond_us and not subject.is_explained:
        return _without_our_run(subject)
    subject.need_outputs()
    # Only outputs that differ, or a failure, are worth the whole comparison.
    with suppress(UncheckedError):
        if subject.agrees(_their_outputs(subject)):
            if subject.outcomes["valid"].status == "failed":  # it is written out anew for that
                raise SkippedError(
                    f"{RUNTIME} ran a copy, which lacks what makes this one invalid."
                )
            return Outcome("passed", f"{RUNTIME}, as it is deployed, gives the same outputs.")
    try:
        found = subject.compare(RUNTIME, subject.scenario)
    except UnavailableError:
        raise
    except Error as refusal:
        steps = subject.model.graph.steps
        nodes = [node.name for node in steps if f"'{node.name}'" in str(refusal)]
        return Outcome("failed", str(refusal), nodes, _MORE)
    if found.verdict == "match":
        return Outcome("passed", found.summary)
    if not found.culprits:
        return Outcome(
            "failed" if found.verdict == "mismatch" else "warning", found.summary, (), _MORE
        )
    message = f"Mismatch with {found.against}: {charge(found.culprits)}."
    is_unfelt = all(each.impact_db == EXACT_DB for each in found.culprits)
    return Outcome("warning" if is_unfelt else "failed", message, found.culprits[0].nodes, _MORE)


def _their_outputs(subject: Subject) -> dict[str, Value]:
    [outputs] = deployed_outputs(subject.model, [subject.inputs], subject.progress)
    return outputs


def _without_our_run(subject: Subject) -> Outcome:
    assert subject.base.failure is not None
    try:
        _their_outputs(subject)
    except UncheckedError as error:
        node = site(*subject.base.failure.address)
        return Outcome("failed", f"{RUNTIME} can't run it either: {error}", [node], _MORE)
    raise SkippedError(f"{RUNTIME} runs it, but onnxstep has nothing to compare that with.")


def _own_operator(model: Model) -> str | None:
    nodes = (node for _, graph in graphs(model) for node in graph.steps if node.domain)
    kernels = (find_kernel(node.domain, node.op, node.opset) for node in nodes)
    return next((each.op for each in kernels if each and not each.is_built_in), None)
