"""Small models with what quantisers fold and fuse, and their copies from onnxruntime's tools."""

import numpy as np
import onnx

from benchmarks.variants import VARIANTS
from tests.builders import f32, i64, normal, parse
from tests.comparison.alignment.networks import named

_BLOCK = """
    conv{n}a = Conv<kernel_shape=[1,1]>(in{n}, w{n}a)
    norm{n}a = BatchNormalization(conv{n}a, gain{n}a, shift{n}a, mean, variance)
    act{n}a = Relu(norm{n}a)
    conv{n}b = Conv<pads=[1,1,1,1]>(act{n}a, w{n}b)
    norm{n}b = BatchNormalization(conv{n}b, gain{n}b, shift{n}b, mean, variance)
    act{n}b = Clip(norm{n}b, zero, top)
    conv{n}c = Conv<kernel_shape=[1,1]>(act{n}b, w{n}c)
    sum{n} = Add(conv{n}c, {shortcut})
    in{m} = Relu(sum{n})
"""
_LAYER = """
    pre{n} = LayerNormalization<axis=-1>(h{n}, gain, shift)
    q{n} = MatMul(pre{n}, wq{n})  qb{n} = Add(q{n}, bq{n})
    k{n} = MatMul(pre{n}, wk{n})  kb{n} = Add(k{n}, bk{n})
    v{n} = MatMul(pre{n}, wv{n})  vb{n} = Add(v{n}, bv{n})
    dims{n} = Shape(h{n})
    lead{n} = Slice(dims{n}, zero, two)
    split{n} = Concat<axis=0>(lead{n}, heads)
    qs{n} = Reshape(qb{n}, split{n})  qt{n} = Transpose<perm=[0,2,1,3]>(qs{n})
    ks{n} = Reshape(kb{n}, split{n})  kt{n} = Transpose<perm=[0,2,3,1]>(ks{n})
    vs{n} = Reshape(vb{n}, split{n})  vt{n} = Transpose<perm=[0,2,1,3]>(vs{n})
    scores{n} = MatMul(qt{n}, kt{n})
    scaled{n} = Div(scores{n}, root)
    probs{n} = Softmax<axis=3>(scaled{n})
    mixed{n} = MatMul(probs{n}, vt{n})
    back{n} = Transpose<perm=[0,2,1,3]>(mixed{n})
    merged{n} = Reshape(back{n}, dims{n})
    up{n} = MatMul(merged{n}, wu{n})  ub{n} = Add(up{n}, bu{n})
    active{n} = Relu(ub{n})
    down{n} = MatMul(active{n}, wd{n})
    h{m} = Add(down{n}, h{n})
"""
PICTURE = {"image": normal(2, 3, 16, 16, seed=99)}
SEQUENCE = {"h0": normal(2, 6, 32, seed=99)}


def residual():
    """Each block adds little, as in a trained ResNet, so neighbouring blocks' sums look alike."""
    shortcuts = ["side", "in1", "in2", "in3"]
    blocks = "".join(_BLOCK.format(n=n, m=n + 1, shortcut=s) for n, s in enumerate(shortcuts))
    text = f"""g (float[2,3,16,16] image) => (float[2,10] logits) {{
        stem = Conv<pads=[1,1,1,1]>(image, w)  copy = Identity(b)  bias = Reshape(copy, column)
        biased = Add(stem, bias)  lit = Relu(biased)
        in0 = MaxPool<kernel_shape=[2,2], strides=[2,2]>(lit)
        side = Conv<kernel_shape=[1,1]>(in0, ws)
        {blocks}
        pooled = GlobalAveragePool(in4)  flat = Flatten(pooled)
        logits = Gemm<transB=1>(flat, wf, bf) }}"""
    shapes = {"w": (8, 3, 3, 3), "b": (8,), "ws": (8, 8, 1, 1), "wf": (10, 8), "bf": (10,)}
    for n in range(4):
        shapes |= {f"w{n}a": (8, 8, 1, 1), f"w{n}b": (8, 8, 3, 3), f"w{n}c": (8, 8, 1, 1)}
        shapes |= {f"{kind}{n}{part}": (8,) for kind in ("gain", "shift") for part in "ab"}
    weights = _weights(shapes)
    weights |= {name: x * 4 + 1 for name, x in weights.items() if name.startswith("gain")}
    weights |= {f"w{n}c": weights[f"w{n}c"] / 4 for n in range(4)}
    weights |= {"mean": normal(8) / 8, "variance": 1 + normal(8) ** 2, "column": i64([1, 8, 1, 1])}
    return named(parse(text, zero=f32(0), top=f32(2), **weights))


def encoder():
    shapes = {f"w{part}{n}": (32, 32) for n in range(2) for part in "qkvud"}
    shapes |= {f"b{part}{n}": (32,) for n in range(2) for part in "qkvu"}
    sizes = {"zero": i64([0]), "two": i64([2]), "heads": i64([4, 8]), "root": f32(8**0.5)}
    body = "".join(_LAYER.format(n=n, m=n + 1) for n in range(2))
    text = f"g (float[2,6,32] h0) => (float[2,6,32] h2) {{ {body} }}"
    norm = {"gain": 1 + normal(32) / 8, "shift": normal(32, seed=1) / 8}
    return named(parse(text, **_weights(shapes), **sizes, **norm))


def converted(model, feed, steps, folder, **options):
    """Apply some of the zoo's variants in turn, such as "prepared-qdq". The last gets `options`."""
    onnx.save(model, source := folder / "source.onnx")
    *first, last = steps.split("-")
    for step in first:
        VARIANTS[step](source, feed, source := folder / f"{step}.onnx")
    VARIANTS[last](source, feed, folder / "copy.onnx", **options)
    return onnx.load(folder / "copy.onnx")


def _weights(shapes):
    return {
        name: normal(*shape, seed=seed) / np.float32(max(np.prod(shape[1:]), 16) ** 0.5)
        for seed, (name, shape) in enumerate(shapes.items())
    }
