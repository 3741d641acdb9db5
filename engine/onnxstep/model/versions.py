"""The IR and opset versions that a model asks for, against those that onnx knows."""

from collections.abc import Iterator, Mapping

import onnx

from onnxstep.model.graph import Finding, Graph, Model

FIRST_IR_WITH_OPSETS = 3
NO_OPSET = (
    "the model imports no opset for ONNX's operators, so their meaning is unknown. "
    "The file may be truncated: copy or export it again"
)
_NEWEST = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}


def newest_opset(domain: str) -> int:
    """Return the version to assume for a domain that isn't imported."""
    return _NEWEST.get(domain, 1)


def version_findings(model: Model) -> Iterator[Finding]:
    if model.ir_version > onnx.IR_VERSION:
        yield _newer(f"IR version {model.ir_version}", onnx.IR_VERSION)
    for domain, newest in _NEWEST.items():
        if model.opsets.get(domain, 0) > newest:
            yield _newer(f"{domain} opset {model.opsets[domain]}".lstrip(), newest)
    for domain, address in _not_imported(model.graph, model.opsets).items():
        if domain:
            message = (
                f"The model uses the domain '{domain}' without importing an opset for it. "
                f"Version {newest_opset(domain)} is assumed, but other runtimes may refuse it."
            )
            yield Finding("warning", message, address)
        else:
            yield Finding("error", f"T{NO_OPSET[1:]}.", address)


def _newer(what: str, newest: int) -> Finding:
    message = (
        f"The model uses {what}, and the installed onnx {onnx.__version__} knows up to {newest}. "
        "Whatever changed since is read the old way; upgrade onnx to be sure."
    )
    return Finding("warning", message)


def _not_imported(graph: Graph, opsets: Mapping[str, int], prefix: str = "") -> dict[str, str]:
    """Return the domains that nodes use without an import, each with a node that does."""
    missing: dict[str, str] = {}
    for node in graph.nodes:
        if node.domain not in opsets:
            missing.setdefault(node.domain, prefix + node.name)
        for name, inner in node.subgraphs.items() if node.attributes else ():
            missing = _not_imported(inner, opsets, f"{prefix}{node.name}/{name}/") | missing
    return missing
