"""Other sides that the tests can make go wrong where they like."""

import onnxstep
from tests.builders import normal, parse

X = {"x": normal(16, 32)}

# The real tract, with trouble in any model that holds a Tanh. Python runs this as it starts.
_TROUBLED_TRACT = """
import os, sys, time

if "onnxstep.runtimes.worker" in sys.orig_argv:
    import onnx, tract

    def note(word):
        with open({log!r}, "a") as log:
            print(word, file=log)

    def load(self, path, real=tract.Onnx.load):
        global has_tanh
        note("load")
        has_tanh = any(node.op_type == "Tanh" for node in onnx.load(path).graph.node)
        return real(self, path)

    def run(self, tensors, real=tract.Runnable.run):
        print("chatter on standard output", flush=True)
        if has_tanh:
            {trouble}
        return real(self, tensors)

    note("start")
    tract.Onnx.load, tract.Runnable.run = load, run
"""


def trouble_tract(trouble, folder, monkeypatch):
    """Return the file in which each start of tract, and each model that it loads, is noted."""
    log = folder / "log"
    (folder / "sitecustomize.py").write_text(_TROUBLED_TRACT.format(trouble=trouble, log=str(log)))
    monkeypatch.syspath_prepend(folder)
    return log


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
