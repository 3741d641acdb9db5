"""Small models with a batch, or with padding, and the faults that such models have."""

from tests.builders import f32, i64, normal, parse

PADDED = i64([[1, 1, 1, 1, 1, 0], [1, 1, 1, 0, 0, 0]])


def rows_model(body, shape="batch, 3, 4", output="y", **weights):
    """`body` makes y from h, which has x's shape."""
    text = f"g (float[{shape}] x) => ({output}) {{ [project] h = MatMul(x, w)  {body} }}"
    return parse(text, w=normal(4, 4), **weights)


def attention(fault=None, mask="attention_mask", length="length"):
    """One head of attention, and the mean of the real tokens."""
    scores = "scores" if fault == "unmasked" else "masked"
    pooling = "kept = Mul(mixed, column)  sums = ReduceSum<keepdims=0>(kept, one)"
    pooling += " count = ReduceSum<keepdims=0>(column, one)  [pool] pooled = Div(sums, count)"
    if fault == "mean":
        pooling = "[pool] pooled = ReduceMean<keepdims=0>(mixed, one)"
    text = f"""g (int64[batch, {length}] input_ids, int64[batch, {length}] {mask})
        => (float[batch, {length}, 4] mixed, float[batch, 4] pooled) {{
        [embed] h = Gather(words, input_ids)
        keys = Transpose<perm=[0, 2, 1]>(h)
        scores = MatMul(h, keys)
        marks = Cast<to=1>({mask})
        keep = {"Sub(unit, marks)" if fault == "inverted" else "Identity(marks)"}
        row = Unsqueeze(keep, one)
        column = Unsqueeze(keep, two)
        hide = Sub(unit, row)
        bias = Mul(hide, lowest)
        masked = Add(scores, bias)
        [softmax] shares = Softmax<axis=-1>({scores})
        mixed = MatMul(shares, h)
        {pooling}
    }}"""
    numbers = {"one": i64([1]), "two": i64([2]), "unit": f32(1), "lowest": f32(-1e4)}
    return parse(text, words=normal(40, 4), **numbers)
