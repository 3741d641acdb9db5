"""Turns a policy into a model that computes the same, with Casts only where types meet."""

from collections import ChainMap
from collections.abc import Collection, MutableMapping
from dataclasses import replace

from onnxstep.errors import Error
from onnxstep.execution.precision.assignment import Assignment
from onnxstep.execution.precision.operators import retargeted
from onnxstep.execution.precision.rounding import FLOATS, overflowing
from onnxstep.model.graph import Graph, Model, Node, ValueType, Weight
from onnxstep.repairs.float16.emitting import Emitter, Operand
from onnxstep.repairs.float16.keeping import is_cast
from onnxstep.repairs.float16.stored_types import StoredTypes
from onnxstep.repairs.names import Names
from onnxstep.tensors.values import DType

Scope = MutableMapping[str, Operand]

_LARGE = 4096  # elements; a weight this large is not stored twice
_DEFAULT_OPSET = 13  # for the Casts of a model that has no standard operator


def rewrite(types: Assignment, stored: StoredTypes, fed: Collection[str]) -> Model:
    """Return the mixed model. Its inputs and outputs keep their types, and functions are inlined.

    An input with a default becomes a plain weight, unless it is among those `fed`.
    """
    model, graph = types.model, types.graph
    imports = [dict(function.opsets) for function in model.functions.values()]
    opsets = {domain: v for each in [{"": _DEFAULT_OPSET}, *imports] for domain, v in each.items()}
    opsets |= model.opsets
    inputs = tuple(name for name in graph.inputs if name not in graph.initializers or name in fed)
    out = Emitter(Names((*inputs, *graph.outputs)), opsets[""])
    ends = {name: _declared(stored, graph, name) for name in (*inputs, *graph.outputs)}
    scope = {name: Operand(name, _float_type(ends[name])) for name in inputs}
    reserved = {name: _float_type(ends[name]) for name in graph.outputs}
    _Rewriter(types, stored, out, scope, reserved=reserved).run()
    for name, dtype in reserved.items():
        out.deliver(scope[name], dtype, name)
    defaults = {name: graph.initializers[name] for name in inputs if name in graph.initializers}
    weights = defaults | out.initializers
    new = replace(graph, nodes=tuple(out.nodes), inputs=inputs, initializers=weights, types=ends)
    return replace(model, graph=new, opsets=opsets, functions={}, findings=())


class _Rewriter:
    """Adds the nodes of one graph, or of one inlined function, to an emitter."""

    def __init__(
        self,
        types: Assignment,
        stored: StoredTypes,
        out: Emitter,
        scope: Scope,
        prefix: str = "",
        reserved: dict[str, DType | None] | None = None,
    ) -> None:
        self._types, self._stored, self._out, self._scope = types, stored, out, scope
        self._prefix = prefix  # of an inlined function's names
        self._reserved = reserved or {}  # outputs whose names are set aside, with their types

    def run(self) -> None:
        for name, weight in self._types.graph.weights.items():
            if name not in self._types.graph.inputs or name not in self._scope:
                self._scope[name] = self._constant(name, weight)
        for node in self._types.graph.steps:
            if self._types.is_call(node):
                self._inline(node)
            else:
                self._add(node)

    def _constant(self, name: str, weight: Weight) -> Operand:
        operand = Operand(self._prefix + name, _float_type(weight.type), weight)
        if operand.dtype is None or weight.size < _LARGE:
            return operand
        demands = {dtype for dtype in self._types.demands(name) if dtype is not None}
        if len(demands) < 2 or any(overflowing(weight.load(), each).any() for each in demands):
            return operand
        return Operand(self._out.read(operand), operand.dtype)

    def _operand(self, name: str) -> Operand:
        if name and name not in self._scope:
            raise Error(f"The model can't be rewritten, because no node produces '{name}'.")
        return self._scope[name] if name else Operand("")

    def _inline(self, node: Node) -> None:
        inside = self._types.inside(node)
        if not inside:
            raise Error(f"The model can't be rewritten, because of '{node.name}': {node.fault}.")
        body = inside[0].graph
        given = [*node.inputs, *[""] * len(body.inputs)]
        scope = {own: self._operand(name) for own, name in zip(body.inputs, given, strict=False)}
        prefix = f"{self._prefix}{node.name}/{node.op}/"
        _Rewriter(inside[0], self._stored, self._out, scope, prefix).run()
        pairs = zip(body.outputs, node.outputs, strict=False)
        self._scope.update({name: scope[own] for own, name in pairs if name})

    def _add(self, node: Node) -> None:
        types, operands = self._types, [self._operand(name) for name in node.inputs]
        read = [operand.dtype for operand in operands]
        made = [
            types.made_type(node, i)
            if self._stored.makes_float(types.graph, node, i, read)
            else None
            for i in range(len(node.outputs))
        ]
        if is_cast(node) and made[0] is not None and operands:
            self._scope[node.outputs[0]] = self._as_floats(operands[0], made[0])
            return
        inputs = [self._out.read(x, self._input_type(node, i, x)) for i, x in enumerate(operands)]
        bodies = {name: self._body(node, name, graph) for name, graph in node.subgraphs.items()}
        outputs = [
            self._result(name, dtype) for name, dtype in zip(node.outputs, made, strict=True)
        ]
        attributes = {**retargeted(node, types.node_type(node)).attributes, **bodies}
        wired = replace(node, inputs=tuple(inputs), outputs=tuple(outputs), attributes=attributes)
        self._out.add(replace(wired, name=self._prefix + node.name))

    def _input_type(self, node: Node, position: int, operand: Operand) -> DType | None:
        if is_cast(node) and operand.weight is None:
            return None
        dtype = self._types.input_type(node, position)
        # Shape takes any type, so it must not be the reason for a weight's second copy.
        if dtype is None and operand.weight is not None:
            return next(iter(self._types.demands(node.inputs[position]) - {None}), None)
        return dtype

    def _as_floats(self, operand: Operand, dtype: DType) -> Operand:
        """Stand in for a Cast to a float type: each reader converts straight from its input."""
        if operand.dtype is not None:
            return operand
        return Operand(self._out.read(operand), dtype, is_cast=True)

    def _result(self, name: str, dtype: DType | None) -> str:
        if not name:
            return ""
        keeps_name = name in self._reserved and _same(self._reserved[name], dtype)
        new = name if keeps_name else self._out.names.fresh(self._prefix + name)
        self._scope[name] = Operand(new, dtype)
        return new

    def _body(self, node: Node, name: str, graph: Graph) -> Graph:
        """Rewrite a subgraph, whose float inputs and outputs take the type that is carried."""
        out, carried = self._out.inner(), self._types.node_type(node)

        def end_type(value: str) -> ValueType:
            kind = _declared(self._stored, graph, value)
            return kind if _float_type(kind) is None else replace(kind, dtype=carried)

        inputs = {value: out.names.fresh(value) for value in graph.inputs}
        ends = {new: end_type(value) for value, new in inputs.items()}
        own = {value: Operand(new, _float_type(ends[new])) for value, new in inputs.items()}
        scope = ChainMap(own, self._scope)
        _Rewriter(self._types.inner(node, name, graph), self._stored, out, scope).run()
        outputs: list[str] = []
        for value in graph.outputs:
            result = out.read(scope[value], carried)
            # An output must be made in its own graph, and be listed once.
            if result in outputs or not any(result in each.outputs for each in out.nodes):
                result = out.names.fresh(value)
                out.deliver(scope[value], carried, result)
            outputs.append(result)
            ends[result] = end_type(value)
        nodes, names = tuple(out.nodes), tuple(inputs.values())
        return Graph(graph.name, nodes, names, tuple(outputs), {}, ends, graph.doc, graph.metadata)


def _declared(stored: StoredTypes, graph: Graph, name: str) -> ValueType:
    """Return the type that a graph declares for an input or output, or else what is known."""
    declared = graph.type_of(name)
    if declared.dtype is not None or declared.element is not None:
        return declared
    known = stored.of(graph, name)
    return replace(known, shape=None) if known.kind == "tensor" else declared


def _float_type(kind: ValueType) -> DType | None:
    is_float = kind.kind == "tensor" and kind.dtype is not None and kind.dtype in FLOATS
    return kind.dtype if is_float else None


def _same(a: DType | None, b: DType | None) -> bool:
    """NumPy takes None for float64 when it compares types."""
    return a is b if a is None or b is None else a == b
