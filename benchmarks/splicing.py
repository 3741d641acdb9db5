"""Puts an original's nodes back into its converted copy, without any of onnxstep's code.

Tensors are paired by the names that onnxruntime's tools give them, so this is an independent
witness of what onnxstep finds by structure and values.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy

import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper

DEQUANTISED, STORED, OURS = "_DequantizeLinear_Output", "_quantized", "original:"
# These only move values, and a quantiser repeats the rounding of their input after them.
_MOVING = ("Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "MaxPool", "Resize", "Slice")


class Splicer:
    def __init__(self, original: ModelProto, copy: ModelProto) -> None:
        if _opset(original) != _opset(copy):
            original = onnx.version_converter.convert_version(original, _opset(copy))
        self._original, self._copy = original, _as_qdq(copy, original)
        self._ours, self._theirs = _producers(original), _producers(self._copy)
        self._inputs = {each.name for each in original.graph.input}
        self._varying = set(self._inputs)  # what isn't made from weights alone
        for node in original.graph.node:
            if self._varying.intersection(node.input) or node.op_type == "Gather":
                self._varying.update(node.output)
        typed = (*copy.graph.value_info, *copy.graph.output)
        self._halves = {
            v.name for v in typed if v.type.tensor_type.elem_type == TensorProto.FLOAT16
        }

    def counterpart(self, name: str) -> str | None:
        """Return the tensor that the copy's nodes read in place of one of the original's."""
        if name in self._inputs:
            return name
        names = (name + DEQUANTISED, name) if name in self._varying else ()
        return next((each for each in names if each in self._theirs), None)

    def regions(self) -> Iterator[str]:
        """Yield the last tensor of each region whose nodes the copy has changed."""
        for name in filter(self.counterpart, self._ours):
            mine = self._behind([name])
            others = self._their_nodes_behind(name)
            if self._halves or sorted(n.op_type for n in mine) != sorted(n.op_type for n in others):
                yield name

    def size_of(self, tensors: Sequence[str]) -> int:
        """Count the regions that it takes to restore some tensors."""
        nodes = self._behind(self._ends(tensors))
        return sum(any(map(self.counterpart, node.output)) for node in nodes)

    def restored(self, tensors: Sequence[str]) -> ModelProto:
        """Return the copy, with some tensors made by the original's nodes from the copy's."""
        ends = self._ends(tensors)
        for node in self._original.graph.node:
            if node.op_type in _MOVING and node.input[0] in ends:
                ends += self._ends(node.output)
        nodes = self._behind(ends)
        made = {name for node in nodes for name in node.output}
        added, replaced = [], set()
        for node in map(deepcopy, nodes):
            node.name = OURS + node.output[0]
            node.input[:] = [name and OURS + name for name in node.input]
            node.output[:] = [name and OURS + name for name in node.output]
            added.append(node)
        for name in {name for node in nodes for name in node.input} - made:
            if theirs := self.counterpart(name):
                added.append(self._passing(theirs, OURS + name, theirs, TensorProto.FLOAT))
        for name in ends:
            for theirs in {name, name + DEQUANTISED} & self._theirs.keys():
                added.append(self._passing(OURS + name, theirs, theirs, TensorProto.FLOAT16))
                replaced.add(theirs)
        kept = [node for node in self._copy.graph.node if replaced.isdisjoint(node.output)]
        return self._model_of([*kept, *added])

    def _ends(self, tensors: Iterable[str]) -> list[str]:
        """Go on from tensors that the copy lacks to the next ones that it has."""
        found = []
        for name in tensors:
            after = (n for x in self._original.graph.node if name in x.input for n in x.output)
            found += [name] if self.counterpart(name) else self._ends(after)
        return list(dict.fromkeys(found))

    def _behind(self, tensors: Iterable[str]) -> list[NodeProto]:
        return _behind(self._ours, tensors, self.counterpart)

    def _their_nodes_behind(self, name: str) -> list[NodeProto]:
        def is_start(theirs: str) -> bool:
            ours = theirs.removesuffix(DEQUANTISED)
            return ours != name and self.counterpart(ours) == theirs

        return _behind(self._theirs, [self.counterpart(name)], is_start)

    def _passing(self, source: str, target: str, theirs: str, to: int) -> NodeProto:
        if theirs in self._halves:
            return helper.make_node("Cast", [source], [target], to=to)
        return helper.make_node("Identity", [source], [target])

    def _model_of(self, nodes: list[NodeProto]) -> ModelProto:
        graph = self._copy.graph
        producers = {name: node for node in nodes for name in node.output}
        nodes = _behind(producers, [each.name for each in graph.output], lambda _: False)
        read = {name for node in nodes for name in node.input}
        model = ModelProto(ir_version=self._copy.ir_version, opset_import=self._copy.opset_import)
        model.graph.node.extend(nodes)
        model.graph.input.extend(graph.input)
        model.graph.output.extend(graph.output)
        model.graph.initializer.extend(w for w in graph.initializer if w.name in read)
        for weight in self._original.graph.initializer:
            if OURS + weight.name in read:
                model.graph.initializer.append(weight)
                model.graph.initializer[-1].name = OURS + weight.name
        return model


def _opset(model: ModelProto) -> int:
    return next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))


def _producers(model: ModelProto) -> dict[str, NodeProto]:
    return {name: node for node in model.graph.node for name in node.output if name}


def _behind(producers, tensors, is_start) -> list[NodeProto]:
    found: dict[int, NodeProto] = {}
    pending = list(tensors)
    while pending:
        node = producers.get(pending.pop())
        if node is not None and id(node) not in found:
            found[id(node)] = node
            pending += [name for name in node.input if not is_start(name)]
    return list(found.values())


def _as_qdq(copy: ModelProto, original: ModelProto) -> ModelProto:
    """Write a QOperator model's integer nodes as float ones between roundings, which can go."""
    if not any(node.op_type.startswith("QLinear") for node in copy.graph.node):
        return copy
    writer = _QdqWriter(copy, original)
    for node in copy.graph.node:
        writer.write(deepcopy(node))
    result = deepcopy(copy)
    del result.graph.node[:], result.graph.value_info[:]
    result.graph.node.extend(writer.nodes)
    return result


class _QdqWriter:
    def __init__(self, copy: ModelProto, original: ModelProto) -> None:
        self.nodes: list[NodeProto] = []
        self._reals: dict[str, str] = {}
        self._scalings: dict[str, list[str]] = {}
        kept = {node.name for node in copy.graph.node}
        # A Relu that is gone has left the name of its input on its result.
        self._folded: dict[str, str] = {}
        for node in reversed(original.graph.node):
            if node.op_type in ("Relu", "Clip") and node.name not in kept:
                self._folded[node.input[0]] = node.output[0]
            elif node.op_type == "Identity" and node.output[0] in self._folded:
                self._folded[node.input[0]] = self._folded[node.output[0]]

    def write(self, node: NodeProto) -> None:
        first = node.input[0] if node.input else ""
        if node.op_type == "QuantizeLinear":
            self._round(first, node.output[0], node.input[1:])
        elif node.op_type == "DequantizeLinear" and first in self._reals:
            self._add("Identity", [self._reals[first]], node.output[0])
        elif node.op_type.startswith(("QLinear", "QGemm")):
            self._expand(node)
        elif first in self._reals:
            stored, node.input[0] = node.output[0], self._reals[first]
            node.output[0] += "_float"
            self.nodes.append(node)
            self._round(node.output[0], stored, self._scalings[first])
        else:
            self.nodes.append(node)

    def _expand(self, node: NodeProto) -> None:
        op, names = node.op_type.removeprefix("QLinear").removeprefix("Q"), list(node.input)
        at = {"Concat": 0, "Gemm": 7}.get(op, 6 if len(names) > 5 else 3)
        scaling, names = names[at : at + 2], names[:at] + names[at + 2 :]
        settings = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        axis = int(op == "MatMul" or (op == "Gemm" and not settings.get("transB")))
        operands = [self._real(*names[i : i + 3], axis=axis) for i in range(0, len(names) - 2, 3)]
        if len(names) % 3:  # a bias, whose scale is the product of the others
            scale = self._add("Mul", [names[1], names[4]], node.output[0] + "_bias_scale")
            operands.append(self._real(names[6], scale, axis=0))
        settings = {k: v for k, v in settings.items() if k not in ("channels_last", "opset")}
        result = self._add(op, operands, node.output[0] + "_float", **settings)
        self._round(result, node.output[0], scaling)

    def _real(self, stored: str, *scaling: str, axis: int) -> str:
        name = f"{stored}_real{len(self.nodes)}"
        return self._reals.get(stored) or self._add(
            "DequantizeLinear", [stored, *scaling], name, axis=axis
        )

    def _round(self, source: str, stored: str, scaling: Sequence[str]) -> None:
        name = stored.removesuffix(STORED)
        self._add("QuantizeLinear", [source, *scaling], stored)
        real = self._folded.get(name, name) + DEQUANTISED
        self._reals[stored] = self._add("DequantizeLinear", [stored, *scaling], real)
        self._scalings[stored] = list(scaling)

    def _add(self, op: str, inputs: list[str], output: str, **settings: object) -> str:
        self.nodes.append(helper.make_node(op, inputs, [output], **settings))
        return output
