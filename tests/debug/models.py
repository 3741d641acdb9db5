"""Models that the debugger's tests share."""

from tests.builders import f32, i64, normal, parse

X = f32([[0.5, -1.25, 2, 3.75], [-2.5, 1.5, 0.25, -0.75]])
W, B = normal(4, 3, seed=1), normal(3, seed=2)


def mlp():
    return parse(
        """g (float[N, 4] x) => (float[N, 3] y) {
            [first] product = MatMul(x, w)
            [second] biased = Add(product, b)
            [two] factor = Constant<value = float {2}>()
            [third] hidden = Relu(biased)
            [fourth] y = Mul(hidden, factor)
        }""",
        w=W,
        b=B,
    )


def counting_loop(trips=5):
    """Each iteration adds x to the sum, then negates it if the iteration is odd."""
    return parse(
        """g (float[2] x) => (float[2] y, float[N, 2] sums) {
            [start] zero = Sub(x, x)
            [loop] total, sums = Loop(trips, "", zero) <body = body (int64 i, bool go, float[2] acc)
                => (bool go, float[2] next, float[2] sum) {
                [add] sum = Add(acc, x)
                [parity] rest = Mod(i, two)
                [is_odd] odd = Cast<to = 9>(rest)
                [choose] next = If(odd) <
                    then_branch = t () => (float[2] negated) { [negate] negated = Neg(sum) },
                    else_branch = e () => (float[2] kept) { [keep] kept = Identity(sum) }>
            }>
            [finish] y = Abs(total)
        }""",
        trips=i64(trips),
        two=i64(2),
    )


def everything():
    """A loop with a branch and random draws, a function, and a layer normalisation."""
    return parse(
        """g (float[4, 64] x) => (float[4, 64] y, float[N, 4, 64] noises) {
            [draw] noise = RandomNormalLike(x)
            [mix] mixed = Add(x, noise)
            [loop] total, noises = Loop(trips, "", mixed) <
                body = body (int64 i, bool go, float[4, 64] acc)
                => (bool go, float[4, 64] next, float[4, 64] jitter) {
                [jitter] jitter = RandomUniformLike(acc)
                [add] sum = Add(acc, jitter)
                [late] is_late = Greater(i, one)
                [choose] next = If(is_late) <
                    then_branch = t () => (float[4, 64] a) { [squash] a = Tanh(sum) },
                    else_branch = e () => (float[4, 64] b) { [call] b = local.Twice(sum) }>
            }>
            [norm] normed = LayerNormalization(total, gain)
            [skip] y = Add(normed, mixed)
        }
        <domain: "local", opset_import: ["": 18]>
        Twice (p) => (r) { [negate] q = Neg(p) [subtract] r = Sub(p, q) }""",
        trips=i64(4),
        one=i64(1),
        gain=normal(64),
    )
