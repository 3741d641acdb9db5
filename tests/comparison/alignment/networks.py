"""Small networks with what makes alignment hard: repeated layers, equal values, size arithmetic."""

import numpy as np
from onnx import ModelProto, helper, numpy_helper

import onnxstep
from tests.builders import f32, i64, normal, parse

_LAYER = """
    q{n} = MatMul(h{n}, wq{n})
    k{n} = MatMul(h{n}, wk{n})
    v{n} = MatMul(h{n}, wv{n})
    dims{n} = Shape(h{n})
    lead{n} = Slice(dims{n}, zero, two)
    split{n} = Concat<axis=0>(lead{n}, heads)
    qs{n} = Reshape(q{n}, split{n})
    ks{n} = Reshape(k{n}, split{n})
    vs{n} = Reshape(v{n}, split{n})
    qt{n} = Transpose<perm=[0,2,1,3]>(qs{n})
    kt{n} = Transpose<perm=[0,2,3,1]>(ks{n})
    vt{n} = Transpose<perm=[0,2,1,3]>(vs{n})
    scores{n} = MatMul(qt{n}, kt{n})
    scaled{n} = Mul(scores{n}, half)
    probs{n} = Softmax<axis=3>(scaled{n})
    mixed{n} = MatMul(probs{n}, vt{n})
    back{n} = Transpose<perm=[0,2,1,3]>(mixed{n})
    merged{n} = Reshape(back{n}, dims{n})
    dense{n} = MatMul(merged{n}, wo{n})
    biased{n} = Add(dense{n}, b{n})
    active{n} = Relu(biased{n})
    sum{n} = Add(active{n}, h{n})
    h{m} = LayerNormalization<axis=-1, epsilon=1e-3>(sum{n}, gain)
"""
TOKENS = {"h0": normal(2, 4, 16, seed=99)}
IMAGE = {"image": normal(1, 3, 8, 8, seed=99)}


def transformer():
    weights = {
        f"w{part}{n}": normal(16, 16, seed=4 * n + index) / 4
        for n in range(3)
        for index, part in enumerate("qkvo")
    }
    weights |= {f"b{n}": normal(16, seed=20 + n) / 8 for n in range(3)}
    weights |= {"zero": i64([0]), "two": i64([2]), "heads": i64([4, 4]), "half": f32(0.5)}
    body = "".join(_LAYER.format(n=n, m=n + 1) for n in range(3))
    text = f"g (float[2,4,16] h0) => (float[2,4,16] h3) {{ {body} }}"
    return named(parse(text, gain=1 + normal(16) / 8, **weights))


def convolutional():
    """Its second layer has as many channels as rows, so only values can tell NHWC from NCHW."""
    text = """g (float[1,3,8,8] image) => (float[1,8] logits) {
        conv1 = Conv<pads=[1,1,1,1]>(image, w1, b1)
        relu1 = Relu(conv1)
        conv2 = Conv<pads=[1,1,1,1]>(relu1, w2)
        relu2 = Relu(conv2)
        pool = MaxPool<kernel_shape=[2,2], strides=[2,2]>(relu2)
        conv3 = Conv<pads=[1,1,1,1]>(pool, w3)
        sum = Add(conv3, pool)
        mean = GlobalAveragePool(sum)
        logits = Flatten(mean)
    }"""
    shapes = {"w1": (6, 3, 3, 3), "b1": (6,), "w2": (8, 6, 3, 3), "w3": (8, 8, 3, 3)}
    weights = {name: normal(*shape, seed=n) / 5 for n, (name, shape) in enumerate(shapes.items())}
    return named(parse(text, **weights))


def named(model):
    """Call each node after its result, in capitals."""
    for node in model.graph.node:
        node.name = node.output[0].upper()
    return model


def copied(model):
    return ModelProto.FromString(model.SerializeToString())


def node_of(model, name):
    return next(node for node in model.graph.node if node.name == name)


def with_weight(model, name, change):
    model = copied(model)
    weight = next(each for each in model.graph.initializer if each.name == name)
    weight.CopyFrom(
        numpy_helper.from_array(np.asarray(change(numpy_helper.to_array(weight))), name)
    )
    return model


def with_node(model, name, op=None, **attributes):
    model = copied(model)
    node = node_of(model, name)
    node.op_type = op or node.op_type
    kept = [each for each in node.attribute if not op and each.name not in attributes]
    del node.attribute[:]
    node.attribute.extend([*kept, *(helper.make_attribute(*pair) for pair in attributes.items())])
    return model


def renamed(model, names):
    model = copied(model)
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    for value in (*model.graph.input, *model.graph.output):
        value.name = names.get(value.name, value.name)
    return model


def activations(model, feed):
    session = onnxstep.Session(model, feed)
    session.resume()
    return {name: session.tensor(name) for node in model.graph.node for name in node.output}


def blamed(model, other, feed=None, **options):
    """Return the nodes of each culprit, worst first."""
    with onnxstep.compare(model, other, feed, **options) as report:
        return [culprit.nodes for culprit in report.culprits]
