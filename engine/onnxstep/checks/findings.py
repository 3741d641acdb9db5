"""The checks that need no run, which are findings wherever a model is opened."""

from collections.abc import Iterator

from onnxstep.checks.training_mode import training_findings
from onnxstep.checks.validity import validity_findings
from onnxstep.checks.weights import weight_findings
from onnxstep.collector import collector_paused
from onnxstep.execution.address import Location, graphs
from onnxstep.model.graph import Finding, Model, Node
from onnxstep.ops.binder import is_known, why_unknown

READ_ON_OPENING = 128_000_000  # bytes of weights, which take about a tenth of a second


def model_findings(model: Model) -> tuple[Finding, ...]:
    """Return the loader's findings, and those of the checks that need no run."""
    if model_findings not in model.derived:
        with collector_paused():
            model.derived[model_findings] = (
                *validity_findings(model),
                *training_findings(model),
                *weight_findings(model, READ_ON_OPENING),
            )
    unknown = (finding for _, finding in unknown_operators(model))  # a plugin may come later
    return (*model.findings, *unknown, *model.derived[model_findings])


def unknown_operators(model: Model) -> Iterator[tuple[Node, Finding]]:
    for hops, graph in graphs(model):
        for node in graph.steps:
            if not node.fault and not is_known(model, node):
                address = str(Location(hops, graph, node.name))
                message = f"Node '{address}' can't run: {why_unknown(node)}."
                yield node, Finding("error", message, address)
