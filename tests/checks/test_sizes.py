"""Axes that are declared open, and the ways in which tracing bakes a size in."""

import pytest

from tests.builders import i64, normal, parse
from tests.checks.models import rows_model
from tests.checks.running import checked, faults

TOKENS = "batch, length, 4"
SAME = f"float[{TOKENS}] y"
BACK = "to = Shape(h)  y = Reshape(r, to)"


def sequences(body, output=SAME, **constants):
    arrays = {name: i64(x) if isinstance(x, list | int) else x for name, x in constants.items()}
    return rows_model(body, TOKENS, output, **arrays)


def pictures(body, output, **constants):
    text = f"""g (float[batch, 3, height, width] x) => ({output}) {{
        h = Conv<strides=[32, 32]>(x, kernel)  {body}
    }}"""
    return parse(text, kernel=normal(2, 3, 1, 1), **constants)


BAKED = {
    "a length in a reshape": sequences(f"[n] r = Reshape(h, c)  {BACK}", c=[-1, 16, 2, 2]),
    "another length than is generated": sequences(f"[n] r = Reshape(h, c)  {BACK}", c=[1, 7, 4]),
    "one of the sizes that a shape is joined from": sequences(
        f"b = Shape<end=1>(h)  s = Concat<axis=0>(b, c, rest)  [n] r = Reshape(h, s)  {BACK}",
        c=[16],
        rest=[2, 2],
    ),
    "a reshape that cuts tokens apart": sequences(
        f"[n] t = Reshape(h, c)  r = Softmax(t)  {BACK}", c=[0, 4, -1]
    ),
    "a batch that is folded into the tokens": sequences(
        f"[n] t = Reshape(h, c)  r = Softmax<axis=1>(t)  {BACK}", c=[1, -1, 4]
    ),
    "a batch that stays folded": rows_model(
        "[n] y = Reshape(h, c)", output="float[?, ?] y", c=i64([1, -1])
    ),
    "a reshape that only a later node minds": rows_model(
        "[n] r = Reshape(h, c)  y = MatMul(r, v)",
        output="float[?, 2] y",
        c=i64([1, -1]),
        v=normal(12, 2),
    ),
    "a cut that drops tokens": sequences("[n] y = Slice(h, a, c, b)", a=[0], c=[8], b=[1]),
    "a cut that a later node minds": sequences(
        "[n] t = Slice(h, a, c, b)  y = Add(h, t)", a=[0], c=[8], b=[1]
    ),
    "the last token's place": sequences("[n] y = Gather<axis=1>(h, c)", "float[batch, 4] y", c=15),
    "a table of positions": sequences("[n] y = Add(h, c)", c=normal(16, 4)),
    "the size of a picture": pictures(
        'b = Shape<end=2>(h)  s = Concat<axis=0>(b, c)  [n] y = Resize(h, "", "", s)',
        "float[batch, 2, height, width] y",
        c=i64([224, 224]),
    ),
}
SOUND = {
    "heads": sequences(f"r = Reshape(h, c)  {BACK}", c=[0, 0, 2, 2]),
    "tokens as rows": sequences(f"t = Reshape(h, c)  r = Softmax(t)  {BACK}", c=[-1, 4]),
    "a fold that mixes nothing": sequences(f"t = Reshape(h, c)  r = Relu(t)  {BACK}", c=[1, -1, 4]),
    "the first token, in an output that is labelled wrongly": sequences(
        "y = Gather<axis=1>(h, c)", "float[batch, length] y", c=0
    ),
    "a kernel that needs room": sequences(
        "t = Transpose<perm=[0, 2, 1]>(h)  y = Conv(t, k)",
        "float[batch, 1, ?] y",
        k=normal(1, 4, 5),
    ),
    "a picture that is scaled down": pictures("y = Relu(h)", "float[batch, 2, height, width] y"),
}


@pytest.mark.parametrize("name", BAKED)
def test_the_node_and_the_constant_are_named(name):
    found = checked(BAKED[name])
    assert faults(found)["open_sizes"] == ("failed", "n")
    assert "the constant 'c'" in found["open_sizes"].message


@pytest.mark.parametrize("name", SOUND)
def test_what_works_at_any_size_passes(name):
    found = checked(SOUND[name])
    assert (faults(found), found["open_sizes"].status) == ({}, "passed")


def test_a_window_that_was_the_whole_picture():
    body = "[n] y = AveragePool<kernel_shape=[7, 7], strides=[7, 7]>(h)"
    assert faults(checked(pictures(body, "float[batch, 2, 1, 1] y"))) == {
        "open_sizes": ("failed", "n")
    }


def test_a_squeeze_that_takes_the_batch_axis_too():
    body = "p = GlobalAveragePool(h)  [n] s = Squeeze(p)  y = Gemm(s, w)"
    model = pictures(body, "float[batch, 2] y", w=normal(2, 2))
    assert faults(checked(model)) == {"open_sizes": ("failed", "n")}


def test_the_end_of_a_table_of_positions_is_only_a_warning():
    body = "n = Shape<start=1, end=2>(h)  p = Slice(table, zero, n)  [add] y = Add(h, p)"
    model = sequences(body, table=normal(16, 4), zero=[0])
    assert faults(checked(model)) == {"open_sizes": ("warning", "add")}


def test_what_needs_a_run_is_skipped_if_the_generated_sizes_fail():
    model = BAKED["another length than is generated"]
    assert checked(model)["batch"].status == "skipped"
    assert "is declared open" in checked(model, dims={"length": 7})["open_sizes"].message
