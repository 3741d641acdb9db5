"""Small models that are called once for each chunk."""

import numpy as np

from tests.builders import normal, parse

SIGNAL = normal(1, 50, seed=5)


def convolution(cache="cache", new="new_cache", kernel=None):
    """A causal convolution that keeps the last two samples."""
    text = f"""g (float[b, 1, n] x, float[b, 1, 2] {cache})
        => (float[b, 1, n] y, float[b, 1, 2] {new}) {{
        [join] whole = Concat<axis = 2>({cache}, x)
        [conv] y = Conv(whole, kernel)
        [keep] {new} = Slice(whole, start, end, axis)
    }}"""
    kernel = np.float32([[[0.25, 0.5, 1]]]) if kernel is None else np.float32([[kernel]])
    return parse(text, kernel=kernel, start=[-2], end=[1 << 40], axis=[2])


def detector(state="state", new="stateN", leak=0.8, gain=1.0):
    """Says how loud it has been of late."""
    text = f"""g (float[1, 4] x, float[1, 1] {state}) => (float[1, 1] speech, float[1, 1] {new}) {{
        [size] size = Abs(x)
        [mean] level = MatMul(size, quarters)
        [leak] kept = Mul({state}, leak)
        [sum] {new} = Add(kept, level)
        [centre] centred = Sub(kept, middle)
        [decide] speech = Sigmoid(centred)
    }}"""
    quarters = np.full((4, 1), gain / 4, np.float32)
    return parse(text, quarters=quarters, leak=np.float32(leak), middle=np.float32(2.5))
