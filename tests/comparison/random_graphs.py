"""Seeded random graphs of 8×8 tensors, and every way to change one, harmful or not."""

import copy

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.builders import f32, i64

UNARY = ["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Sin", "Floor", "Softsign", "Identity"]
BINARY = ["Add", "Sub", "Mul", "MatMul", "Max", "Min"]
SETTINGS = {
    "LeakyRelu": ("alpha", [0.01, 0.2, 0.5]),
    "Softmax": ("axis", [0, 1]),
    "Transpose": ("perm", [[0, 1], [1, 0]]),
    "Trilu": ("upper", [0, 1]),
    "Elu": ("alpha", [1.0, 0.5]),
}


def pick(rng, items):
    return items[rng.integers(len(items))]


def info(name, kind=TensorProto.FLOAT, shape=None):
    return helper.make_tensor_value_info(name, kind, shape)


class Builder:
    def __init__(self, rng):
        self.rng, self.weights, self.count = rng, [], 0

    def name(self):
        self.count += 1
        return f"t{self.count}"

    def weight(self, value):
        self.weights.append(numpy_helper.from_array(value, self.name()))
        return self.weights[-1].name

    def nodes(self, count, visible, depth):
        rng, nodes, visible = self.rng, [], list(visible)
        for _ in range(count):
            a, b, kind, out = pick(rng, visible[-3:]), pick(rng, visible), rng.random(), self.name()
            if kind < 0.25:
                node = helper.make_node(pick(rng, UNARY), [a], [out])
            elif kind < 0.45:
                key, values = SETTINGS[op := pick(rng, list(SETTINGS))]
                node = helper.make_node(op, [a], [out], **{key: pick(rng, values)})
            elif kind < 0.88 or depth > 1:
                b = self.weight(f32(rng.normal(size=(8, 8)) / 3)) if kind < 0.7 else b
                node = helper.make_node(pick(rng, BINARY), [a, b], [out])
            else:
                node = (self.branch if kind < 0.94 else self.loop)(a, out, visible, depth + 1)
            node.name = f"make_{out}"
            nodes.append(node)
            visible.append(out)
        return nodes

    def branch(self, _, out, visible, depth):
        bodies = {}
        for key in ("then_branch", "else_branch"):
            nodes = self.nodes(2, visible, depth)
            bodies[key] = helper.make_graph(nodes, key, [], [info(nodes[-1].output[0])])
        return helper.make_node("If", ["flag"], [out], **bodies)

    def loop(self, start, out, visible, depth):
        index, go, state, on, bounded = (self.name() for _ in range(5))
        nodes = self.nodes(2, [*visible, state], depth)
        nodes.append(helper.make_node("Add", [nodes[-1].output[0], state], [total := self.name()]))
        nodes += [
            helper.make_node("Tanh", [total], [bounded]),
            helper.make_node("Or", [go, go], [on]),
        ]
        inputs = [info(index, TensorProto.INT64, []), info(go, TensorProto.BOOL, []), info(state)]
        body = helper.make_graph(
            nodes, "body", inputs, [info(on, TensorProto.BOOL, []), info(bounded)]
        )
        return helper.make_node("Loop", [self.weight(i64(3)), "", start], [out], body=body)


def random_model(rng):
    """Return a model and its inputs."""
    builder = Builder(rng)
    nodes = builder.nodes(rng.integers(4, 12), ["x", "z"], 0)
    outputs = dict.fromkeys([nodes[-1].output[0], pick(rng, nodes).output[0]])
    inputs = [info("x", shape=[8, 8]), info("z", shape=[8, 8]), info("flag", TensorProto.BOOL, [])]
    graph = helper.make_graph(nodes, "g", inputs, list(map(info, outputs)), builder.weights)
    feed = {name: f32(rng.normal(size=(8, 8))) for name in "xz"}
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    return model, feed | {"flag": np.array(rng.random() < 0.5)}


def graphs_in(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def nodes_of(model, ops):
    return [node for graph in graphs_in(model.graph) for node in graph.node if node.op_type in ops]


def rename(model, names):
    for graph in graphs_in(model.graph):
        for node in graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
        for each in (*graph.input, *graph.output, *graph.initializer):
            each.name = names.get(each.name, each.name)


def append(model, rng, op, *more, **attributes):
    output = pick(rng, model.graph.output)
    model.graph.node.append(helper.make_node(op, [output.name, *more], ["extra"], **attributes))
    output.CopyFrom(helper.make_empty_tensor_value_info("extra"))


def change_operator(model, rng):
    for node in [pick(rng, nodes)] if (nodes := nodes_of(model, UNARY + BINARY)) else []:
        node.op_type = pick(rng, UNARY if node.op_type in UNARY else BINARY)


def change_attribute(model, rng):
    for node in [pick(rng, nodes)] if (nodes := nodes_of(model, SETTINGS)) else []:
        key, values = SETTINGS[node.op_type]
        node.attribute[0].CopyFrom(helper.make_attribute(key, pick(rng, values)))


def change_weight(model, rng):
    for weight in [pick(rng, model.graph.initializer)] if model.graph.initializer else []:
        value = numpy_helper.to_array(weight).copy()
        if value.ndim:
            value[pick(rng, [..., 2, (3, 4)])] *= pick(rng, [1.02, -1, 0, np.nan, np.inf])
        weight.CopyFrom(numpy_helper.from_array(np.asarray(value - (not value.ndim)), weight.name))


def change_wiring(model, rng):
    for node in (
        [pick(rng, nodes)] if (nodes := nodes_of(model, [*UNARY, *BINARY, *SETTINGS])) else []
    ):
        node.input[:] = (
            node.input[::-1] if rng.random() < 0.3 else [pick(rng, "xz"), *node.input[1:]]
        )


def change_output(model, rng):
    others = {node.output[0] for node in model.graph.node} - {x.name for x in model.graph.output}
    pick(rng, model.graph.output).name = pick(rng, sorted(others))


def drop_output(model, _):
    del model.graph.output[1:]


def add_step(model, rng):
    op, attributes = pick(
        rng, [("Neg", {}), ("Transpose", {}), ("Flatten", {"axis": 2}), ("Log", {})]
    )
    append(model, rng, op, **attributes)


def change_type(model, rng):
    append(
        model, rng, "Cast", to=pick(rng, [TensorProto.INT64, TensorProto.BOOL, TensorProto.INT8])
    )


def swap_inputs(model, _):
    rename(model, {"x": "z", "z": "x"})


def shuffle_names(model, rng):
    """Inner names go to other tensors, and the outputs get new ones."""
    outputs = [each.name for each in model.graph.output]
    names = [
        n for g in graphs_in(model.graph) for x in g.node for n in x.output if n not in outputs
    ]
    shuffled = dict(zip(names, map(str, rng.permutation(names)), strict=True))
    rename(model, shuffled | {name: f"out{place}" for place, name in enumerate(outputs)})
    for graph in graphs_in(model.graph):
        for node in graph.node:
            node.name = ""


def add_identity(model, rng):
    append(model, rng, "Identity")


def commute(model, _):
    for node in nodes_of(model, ["Add", "Mul"]):
        node.input[:] = node.input[::-1]


HARMFUL = [
    *(change_operator, change_attribute, change_weight, change_wiring, change_output),
    *(drop_output, add_step, change_type, swap_inputs),
]
HARMLESS = [shuffle_names, add_identity, commute]


def changed(model, rng, *changes):
    other = copy.deepcopy(model)
    for change in changes:
        change(other, rng)
    return other
