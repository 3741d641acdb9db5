"""Small models whose costs can be worked out on paper."""

from tests.builders import f32, normal, parse


def layers():
    """Two scopes that share a weight. The second ends in a layer norm, written out."""
    return parse(
        """g (float[8, 64] x) => (float[8, 64] y) {
            ["/first/MatMul"] a = MatMul(x, w)
            ["/first/Relu"] b = Relu(a)
            ["/second/MatMul"] c = MatMul(b, w)
            ["/second/norm/Mean"] mean = ReduceMean<axes = [-1]>(c)
            ["/second/norm/Sub"] centred = Sub(c, mean)
            ["/second/norm/Pow"] square = Pow(centred, two)
            ["/second/norm/Variance"] variance = ReduceMean<axes = [-1]>(square)
            ["/second/norm/Epsilon"] safe = Add(variance, epsilon)
            ["/second/norm/Sqrt"] deviation = Sqrt(safe)
            ["/second/norm/Div"] unit = Div(centred, deviation)
            ["/second/norm/Mul"] scaled = Mul(unit, scale)
            ["/second/norm/Add"] y = Add(scaled, shift)
        }""",
        opset=17,
        w=normal(64, 64),
        scale=normal(64, seed=1),
        shift=normal(64, seed=2),
        two=f32(2),
        epsilon=f32(1e-5),
    )


def looping():
    """Five turns, of which two take one branch and three the other. Both have a `Mul#0`."""
    return parse(
        """g (float[100] x) => (float[100] y) {
            turns = Constant<value = int64 {5}>()
            go = Constant<value = bool {1}>()
            two = Constant<value = int64 {2}>()
            [loop] y = Loop(turns, go, x) <body = b (int64 i, bool c, float[100] v)
                    => (bool more, float[100] next) {
                [more] more = Identity(c)
                [early] early = Less(i, two)
                [choose] next = If(early) <
                    then_branch = t () => (float[100] p) { p = Mul(v, v) },
                    else_branch = e () => (float[100] q) { q = Mul(v, x) }>
            }>
        }"""
    )


def named(name):
    model = parse("g (float[4] x) => (float[4] y) { a = Relu(x) y = Neg(a) }")
    model.graph.node[0].name = name
    return model
