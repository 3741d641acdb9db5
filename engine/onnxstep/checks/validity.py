"""Finds what ONNX forbids. It is an error only if runtimes refuse it too."""

from collections import Counter
from collections.abc import Iterator

from onnxstep.checks.element_types import ElementTypes
from onnxstep.checks.schemas import schema_fault
from onnxstep.checks.scopes import calls, constant_of, site, subject
from onnxstep.execution.address import Call
from onnxstep.model.graph import Finding, Graph, Model, Node, ValueType
from onnxstep.model.program import Driver, parts_of
from onnxstep.model.schemas import schema_of
from onnxstep.ops.binder import is_known
from onnxstep.tensors.values import dtype_name
from onnxstep.wording import listed

STANDARD = ("", "ai.onnx.ml")
_PER_AXIS_OPSET = 13
_EXPERIMENTS_ENDED = 10  # the opset
_EXPERIMENTAL = (
    *("Affine", "ConstantFill", "Crop", "DynamicSlice", "ImageScaler", "ParametricSoftplus"),
    *("Scale", "ScaledTanh"),
)
_STILL_RUN = ("GroupNormalization",)  # though ONNX has withdrawn a version


def validity_findings(model: Model) -> Iterator[Finding]:
    for part in parts_of(model).values():
        yield from (Finding("error", message) for message in _model_faults(part))
    types, seen = ElementTypes(), set[tuple[str, str, str]]()
    for call in calls(model):
        for caller, node, fault in _graph_faults(model, call, types):
            if (key := (call.graph.name, node.name, fault)) not in seen:  # once for a function
                seen.add(key)
                message = f"Node {subject(caller, node)} is not valid ONNX: {fault}."
                yield Finding("error", message, site(caller, node))


def checker_findings(model: Model) -> Iterator[Finding]:
    """Yield what ONNX or its checker rejects, though runtimes take it."""
    for call in calls(model):
        for node in _out_of_order(call.graph)[:1]:
            yield _harmless(f"Node {subject(call, node)} is listed before its input", call, node)
        for node in call.graph.steps:
            if fault := _is_plain(model, node) and _tolerated(model, call, node):
                yield _harmless(f"Node {subject(call, node)} {fault}", call, node)
    for graph in (part.graph for part in parts_of(model).values()):
        if not graph.name:
            yield _harmless("The graph has no name")
        ports = {name: graph.type_of(name) for name in (*graph.inputs, *graph.outputs)}
        if bare := [name for name, declared in ports.items() if _lacks_shape(declared)]:
            yield _harmless(f"No shape is declared for {listed(bare)}")
        if model.ir_version < 4 and not set(graph.inputs).issuperset(graph.initializers):
            yield _harmless("Before IR version 4, each weight must be listed as an input too")


def _model_faults(model: Model) -> Iterator[str]:
    graph = model.graph
    if not model.ir_version:
        yield "The model states no IR version, so runtimes refuse it."
    for name in graph.inputs:
        declared, weight = graph.type_of(name), graph.initializers.get(name)
        if declared.kind == "unknown" and not weight:
            yield f"The input '{name}' has no type, so runtimes refuse it."
        elif weight and declared.dtype is not None and declared.dtype != weight.dtype:
            kinds = dtype_name(weight.dtype), dtype_name(declared.dtype)
            yield f"The weight '{name}' is {kinds[0]}, but is declared as {kinds[1]}."


def _graph_faults(
    model: Model, call: Call, types: ElementTypes
) -> Iterator[tuple[Call, Node, str]]:
    for node in call.graph.steps:
        if _is_plain(model, node) and (schema := schema_of(node)):
            type_fault = types.follow(call, node)
            fault = schema_fault(node) or type_fault
            if schema.deprecated and node.op not in _STILL_RUN:
                fault = f"{node.op} was withdrawn in opset {schema.since_version}"
            yield from [(call, node, fault)] if fault else ()
        elif (
            _is_plain(model, node) and node.op in _EXPERIMENTAL and node.opset >= _EXPERIMENTS_ENDED
        ):
            yield call, node, f"{node.op} was withdrawn in opset {_EXPERIMENTS_ENDED}"
    caller = call.caller
    if caller is None or caller.node.subgraphs:  # a function's nodes get new names when it runs
        yield from ((call, *each) for each in _repeated_names(call.graph))
    if caller and caller.node.subgraphs and not isinstance(caller.node, Driver):
        yield from ((call, *each) for each in _shadows(call))
        for name in (each for each in call.graph.outputs if not call.graph.defines(each)):
            yield *caller, f"its {call.name} returns the outer '{name}' without an Identity"
        yield from [(*caller, fault)] if (fault := types.branch_fault(call)) else ()


def _is_plain(model: Model, node: Node) -> bool:
    return node.domain in STANDARD and not node.fault and not model.function_of(node)


def _repeated_names(graph: Graph) -> Iterator[tuple[Node, str]]:
    """Constants don't count, since runtimes make weights of them."""
    counts = Counter(node.stored_name for node in graph.steps if node.stored_name)
    for node in graph.steps:
        if (count := counts.pop(node.stored_name, 1)) > 1:
            yield node, f"{count:,} nodes are named '{node.stored_name}'"


def _shadows(call: Call) -> Iterator[tuple[Node, str]]:
    for name, node in call.graph.producers.items():
        inner = call
        while (caller := inner.caller) and caller.node.subgraphs and not inner.is_model:
            graph, inner = caller.call.graph, caller.call
            writer = graph.producers.get(name)
            if (
                (writer.index < caller.node.index)
                if writer
                else name in graph.inputs or name in graph.initializers
            ):
                yield node, f"it writes '{name}', which the graph around it has already"


def _tolerated(model: Model, call: Call, node: Node) -> str | None:
    if (schema := schema_of(node)) is None:
        return f"is no operator of opset {node.opset}" if is_known(model, node) else None
    if node.op in ("QuantizeLinear", "DequantizeLinear") and node.opset < _PER_AXIS_OPSET:
        scale = constant_of(call, "".join(node.inputs[1:2]))
        if scale and scale.size > 1:
            return f"has a scale for each channel, which takes opset {_PER_AXIS_OPSET}"
    return "is of a version that was withdrawn" if schema.deprecated else None


def _harmless(fault: str, call: Call | None = None, node: Node | None = None) -> Finding:
    message = f"{fault}. That is against ONNX's rules, but onnxruntime takes it."
    return Finding("warning", message, site(call, node) if call and node else None)


def _lacks_shape(declared: ValueType) -> bool:
    return declared.kind in ("tensor", "unknown") and declared.shape is None


def _out_of_order(graph: Graph) -> list[Node]:
    written = {name: node.index for node in graph.nodes for name in node.outputs if name}
    return [x for x in graph.nodes if any(written.get(n, -1) > x.index for n in x.reads)]
