"""Small models that show off one side of the graph pane each."""

import numpy as np
from onnx import helper

from tests.builders import f32, i64, normal, parse


def named(model, *names):
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    return model


def blocks(count=14, scoped=True):
    """Residual blocks of four steps each, too many to be shown whole."""
    lines, names = [], []
    for i in range(count):
        lines.append(f"m{i} = MatMul(t{i}, w)  r{i} = Relu(m{i})  a{i} = Add(r{i}, t{i})")
        lines.append(f"t{i + 1} = Tanh(a{i})")
        parts = ["dense/MatMul", "dense/Relu", "Add", "Tanh"]
        names += [f"/net/block.{i}/{part}" if scoped else "" for part in parts]
    text = f"g (float[N, 4] t0) => (float[N, 4] t{count}) {{ {' '.join(lines)} }}"
    return named(parse(text, w=normal(4, 4)), *names)


def unnamed_layers(count):
    """Two steps, and then layers of twenty in which only the ends have a single tensor alive."""
    ops = ["Sin", "Cos", "Abs", "Neg", "Exp", "Erf", "Tanh", "Relu", "Sigmoid"]
    lines = ["a = Abs(x)  t0_0 = Neg(a)"]
    for i in range(count):
        chain = [*ops, "Softplus", *reversed(ops)]
        lines += [f"t{i}_{k + 1} = {op}(t{i}_{k})" for k, op in enumerate(chain)]
        lines.append(f"t{i + 1}_0 = Add(t{i}_19, t{i}_0)")
    return parse(f"g (float[4] x) => (float[4] t{count}_0) {{ {' '.join(lines)} }}")


def shared_module():
    """One module of two steps, called three times with a step of the caller's in between."""
    lines, names = [], []
    for i in range(3):
        lines.append(f"a{i} = Neg(t{i})  b{i} = Abs(a{i})  t{i + 1} = Exp(b{i})")
        names += [f"/shared/Neg_{i}", f"/shared/Abs_{i}", f"/Exp_{i}"]
    return named(parse(f"g (float[4] t0) => (float[4] t3) {{ {' '.join(lines)} }}"), *names)


def branches():
    text = """g (float[N, 4] x) => (float[N, 6] y) {
        [project] p = MatMul(x, w)  [left] a = Relu(p)  [right] b = Log(p)
        [join] y = Add(a, b) }"""
    return parse(text, w=np.ones((4, 6), np.float32))


def bookkeeping():
    text = """g (float[2, 4] x) => (float[2, 4] y) {
        [quantise] q = QuantizeLinear(x, scale)  [dequantise] d = DequantizeLinear(q, scale)
        [act] r = Relu(d)  [shape] s = Shape(r)  [gather] n = Gather(s, order)
        [reshape] y = Reshape(r, n) }"""
    return parse(text, scale=f32(0.5), order=i64([0, 1]))


def reshaping(count=10):
    """Layers that each work out a shape in four steps, too many to be shown whole."""
    lines = [
        f"""["/l{i}/Relu"] r{i} = Relu(t{i})  ["/l{i}/Shape"] s{i} = Shape(r{i})
        ["/l{i}/Gather"] n{i} = Gather(s{i}, first)  ["/l{i}/Abs"] a{i} = Abs(n{i})
        ["/l{i}/Concat"] c{i} = Concat<axis = 0>(a{i}, rest)
        ["/l{i}/Reshape"] t{i + 1} = Reshape(r{i}, c{i})"""
        for i in range(count)
    ]
    text = f"g (float[2, 4] t0) => (float[2, 4] t{count}) {{ {' '.join(lines)} }}"
    return parse(text, first=i64([0]), rest=i64([-1]))


def merged_decoder(layers=24):
    """One If, which reads and writes a cache for each layer."""

    def listed(text, separator=", "):
        return separator.join(text.replace("#", str(i)) for i in range(layers))

    return parse(f"""g (bool cached, {listed("float[2] past_#")}) => ({listed("float[2] new_#")}) {{
        [choose] {listed("new_#")} = If(cached) <
          else_branch = no () => ({listed("float[2] b#")}) {{ {listed("b# = Abs(past_#)", " ")} }},
          then_branch = yes () => ({listed("float[2] a#")}) {{ {listed("a# = Neg(past_#)", " ")} }}
        > }}""")


def nested():
    """A function's call, and then a Loop that holds an If."""
    text = """g (float[4] x) => (float[4] y) {
        [call] h = local.Twice(x)
        [loop] y = Loop(count, , h) <
          body = b (int64 i, bool c, float[4] s) => (bool d, float[4] t) {
            [keep] d = Identity(c)
            [branch] t = If(c) <
                then_branch = yes () => (float[4] u) { [grow] u = Add(s, x) },
                else_branch = no () => (float[4] v) { [shrink] v = Sub(s, x) }> }> }
    <domain: "local", opset_import: ["": 18]>
    Twice (a) => (b) { [double] b = Add(a, a) }"""
    return parse(text, count=i64(3))


def hostile_names(name):
    nodes = [
        helper.make_node("Relu", [name], ["a"], f"{name}/first"),
        helper.make_node("Relu", ["a"], ["b"], f"{name}/second"),
        helper.make_node("Relu", ["b"], ["y"], "/last"),
    ]
    ends = [[helper.make_tensor_value_info(each, 1, [2])] for each in (name, "y")]
    return helper.make_model(helper.make_graph(nodes, "names", *ends))
