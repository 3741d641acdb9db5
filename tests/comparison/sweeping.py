"""Two models that part on only a few samples, and a plugin that misbehaves on others."""

from pathlib import Path

import numpy as np
import onnx

from tests.builders import f32, normal, parse

SWEEP = ("compare", "a.onnx", "--against", "b.onnx", "--samples", "in")

# An Identity that ends its process on 13. On 7 it leaves its process's id in `waiting`, and the
# first to do so stays there.
PLUGIN = """
import os, pathlib, time, onnxstep

@onnxstep.op("Gate", domain="local")
def gate(x):
    if x.flat[0] == 13:
        os._exit(3)
    waiting = pathlib.Path({waiting!r})
    if x.flat[0] == 7 and not waiting.exists():
        waiting.with_suffix(".new").write_text(str(os.getpid()))
        waiting.with_suffix(".new").replace(waiting)
        time.sleep(600)
    return x
"""


def clipping(top, bottom, first="Identity"):
    """The result of `unused` is multiplied by zero."""
    text = f"""g (float[N,32] x) => (float[N,32] y) {{
        [first] s = {first}(x)
        [top] a = Min(s, high)
        [unused] b = Max(s, low)
        [drop] c = Mul(b, zero)
        [product] d = MatMul(a, w)
        [sum] y = Add(d, c)
    }}"""
    return parse(text, high=f32(top), low=f32(bottom), zero=f32(0), w=normal(32, 32))


def save_sample(name, *first_values, rows=2):
    x = normal(rows, 32, seed=rows)
    x.flat[: len(first_values)] = first_values
    np.savez(f"in/{name}", x=x)


def save_models(first="Identity"):
    for name, limit in (("a", 1000), ("b", 20)):
        Path(f"{name}.weights").unlink(missing_ok=True)
        external = {"save_as_external_data": True, "location": f"{name}.weights"}
        onnx.save(clipping(limit, -limit, first), f"{name}.onnx", **external)


def save_pair():
    """Write the models, with their weights in files of their own, and samples of several shapes."""
    save_models()
    Path("in").mkdir()
    for number in range(1, 9):
        save_sample(f"plain{number}", rows=number)
    save_sample("slight", 21)
    save_sample("gross", 90, -30)
    save_sample("unseen", -40)


def save_plugin(folder):
    waiting = folder / "waiting"
    (folder / "gate.py").write_text(PLUGIN.format(waiting=str(waiting)))
    return waiting


def verdicts(data):
    return {each["name"]: each["verdict"] for each in data["samples"]}
