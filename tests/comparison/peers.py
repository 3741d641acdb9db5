"""Other sides that the tests can make go wrong where they like."""

import onnxstep
from tests.builders import normal, parse

X = {"x": normal(16, 32)}

# Runs a Neg, but has trouble with any model that holds a Tanh.
TROUBLED_TRACT = """
import os, time, types
from onnx import load as read

class Model:
    def load(self, path):
        self.proto = read(path)
        return self
    def input_count(self): return len(self.proto.graph.input)
    def input_name(self, index): return self.proto.graph.input[index].name
    def into_model(self): return self
    def into_runnable(self): return self
    def run(self, tensors):
        print("chatter on standard output", flush=True)
        if any(node.op_type == "Tanh" for node in self.proto.graph.node):
            {trouble}
        return [types.SimpleNamespace(to_numpy=lambda: -tensors[0])]

onnx = Model
"""


def chain():
    text = """g (float[16,32] x) => (float[16,32] y) {
        [first] a = MatMul(x, w)
        [squash] b = Tanh(a)
        [second] c = MatMul(b, v)
        [skip] y = Add(c, x)
    }"""
    return parse(text, w=normal(32, 32, seed=1) / 6, v=normal(32, 32, seed=2) / 6)


def edited(model, inputs, **edits):
    """Return a finished session in which some tensors are changed by expressions."""
    session = onnxstep.Session(model, inputs)
    for name, expression in edits.items():
        session.resume()
        session.edit(name, expression)
    session.resume()
    return session


class Given(onnxstep.Source):
    def __init__(self, **tensors):
        self._tensors = tensors

    def names(self):
        return self._tensors

    def tensor(self, name):
        return self._tensors[name]


def seen(session, *names):
    return Given(**{name: session.tensor(name) for name in names})


def blamed(comparison):
    return [list(each.nodes) for each in comparison.culprits]
