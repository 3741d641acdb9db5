import numpy as np

from onnxstep.model.folding import quantisation_pairs, shape_arithmetic
from onnxstep.model.loader import load
from tests.builders import f32, i64, parse


def folded(text, **weights):
    return {node.outputs[0] for node in shape_arithmetic(load(parse(text, **weights)).graph)}


def test_a_chain_that_computes_a_shape_is_folded():
    text = """g (float[N, 4] x) => (float[N, 4] y) {
        s = Shape(x)  n = Gather(s, zero)  u = Unsqueeze(n, axes)  k = Unsqueeze(zero, axes)
        c = Concat<axis=0>(u, k)  r = Reshape(x, c)  y = Gather(r, axes) }"""
    assert folded(text, zero=i64(0), axes=i64([0])) == {"s", "n", "u", "k", "c"}


def test_data_made_from_a_shape_stays_but_padding_for_a_shape_goes():
    text = """g (float[N] x) => (float[N] y) {
        s = Shape(x)  zeros = ConstantOfShape(s)  sum = Add(x, zeros)
        fill = ConstantOfShape<value=int64[1] {0}>(one)  pads = Concat<axis=0>(s, fill)
        y = Pad(sum, pads) }"""
    assert folded(text, one=i64([1])) == {"s", "fill", "pads"}


def test_a_shape_that_is_an_output_stays():
    assert folded("g (float[N] x) => (int64[1] y) { s = Shape(x)  y = Neg(s) }") == {"s"}


def test_quantisation_pairs_stand_for_their_source():
    text = """g (float[2] x) => (uint8[2] y) {
        q = QuantizeLinear(x, scale)  d = DequantizeLinear(q, scale)  v = DequantizeLinear(w, scale)
        sum = Add(d, v)  y = QuantizeLinear(sum, scale) }"""
    graph = load(parse(text, scale=f32(0.5), w=np.ones(2, np.uint8))).graph
    pairs = {node.outputs[0]: source for node, source in quantisation_pairs(graph).items()}
    assert pairs == {"q": "x", "d": "x", "v": "w"}
