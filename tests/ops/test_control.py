"""If, Loop, Scan, SequenceMap and a model's own functions."""

import itertools

import numpy as np
import pytest

import onnxstep
from tests.builders import f32, i64, normal, parse, run_onnxruntime
from tests.ops.expecting import (
    counting,
    refused,
    same,
)


def run(text, opset=18, **inputs):
    feed = {name: x if isinstance(x, list) else np.asarray(x) for name, x in inputs.items()}
    return list(onnxstep.run(parse(text, opset), feed).values())


def test_if_runs_only_the_chosen_branch():
    text = """g (bool[N] c, int64 a, int64 b) => (int64 y) {
        y = If(c) <then_branch = t () => (int64 q) { q = Div(a, b) },
                   else_branch = e () => (int64 r) { r = Neg(a) }> }"""
    same(run(text, c=np.ones(1, bool), a=6, b=2)[0], 3)
    same(run(text, c=np.zeros(1, bool), a=6, b=0)[0], -6)
    with refused("its condition must hold one value, but is bool 2"):
        run(text, c=np.ones(2, bool), a=6, b=2)


DOUBLING = """g (int64 trips, bool go, float[2] x) => (float[2] last, float[N, 2] all) {
    last, all = Loop(%s, x) <body = b (int64 i, bool c, float[2] v)
            => (bool more, float[2] w, float[2] seen) {
        w = Add(v, v)  seen = Identity(v)
        two = Constant<value = int64 {2}>()  more = Less(i, two) }> }"""


@pytest.mark.parametrize(
    "limits, trips, go, count",
    [
        ("trips, go", 9, True, 3),  # the body says to stop in iteration 2, which still counts
        ("trips, go", 2, True, 2),
        ('"", go', 0, True, 3),
        ('trips, ""', 5, True, 5),  # without a condition input, the body's is ignored
        ("trips, go", 0, True, 0),
        ("trips, go", -1, True, 0),
        ("trips, go", 9, False, 0),
    ],
)
def test_a_loop_stops_at_its_count_or_its_condition(limits, trips, go, count):
    x = f32([1, 3])
    last, seen = run(DOUBLING % limits, trips=trips, go=go, x=x)
    same(last, x * 2**count)
    same(seen, f32([x * 2**i for i in range(count)]).reshape(count, 2))


def test_an_if_in_a_loop_reads_both_outer_graphs():
    text = """g (int64 trips, int64 k) => (int64[N] all) {
        ten = Constant<value = int64 {10}>()
        all = Loop(trips, "") <body = b (int64 i, bool c) => (bool d, int64 y) {
            d = Identity(c)  early = Less(i, k)
            y = If(early) <then_branch = t () => (int64 p) { p = Add(i, ten) },
                           else_branch = e () => (int64 q) { q = Mul(i, k) }> }> }"""
    same(run(text, trips=4, k=2)[0], [0 + 10, 1 + 10, 2 * 2, 3 * 2])


def test_a_carried_value_may_grow_but_a_scan_output_may_not():
    text = """g (int64 trips, float[1] x) => (y) {
        %s = Loop(trips, "", x) <body = b (int64 i, bool c, float[N] v) => (bool c, %s) {
            w = Concat<axis = 0>(v, x) }> }"""
    same(run(text % ("y", "w"), trips=2, x=f32([7]))[0], [7, 7, 7])
    with refused("a scan output was float32 2 in iteration 0, but float32 3 in iteration 1"):
        run(text % ("last, y", "w, w"), trips=2, x=f32([7]))


def test_a_loop_carries_a_sequence():
    text = """g (int64 trips) => (int64[N] y) {
        none = SequenceEmpty<dtype = 7>()
        items = Loop(trips, "", none) <body = b (int64 i, bool c, seq(int64) s)
                => (bool c, seq(int64) t) {
            t = SequenceInsert(s, i) }>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(items) }"""
    same(run(text, trips=3)[0], [0, 1, 2])


RUNNING_SUM = """body = b (float[2] s, float[2] v) => (float[2] t, float[2] o) {
    t = Add(s, v)  o = Identity(t) }"""


def test_scan_on_any_axis_in_either_direction():
    for read, write, back_in, back_out in itertools.product((0, -1), (0, -1), (0, 1), (0, 1)):
        text = f"""g (float[2] start, float[A, B] x) => (float[2] last, float[C, D] all) {{
            last, all = Scan(start, x) <num_scan_inputs = 1, {RUNNING_SUM},
                scan_input_axes = [{read}], scan_input_directions = [{back_in}],
                scan_output_axes = [{write}], scan_output_directions = [{back_out}]> }}"""
        feed = {"start": f32([10, 20]), "x": counting(2, 3) if read else counting(3, 2)}
        for ours, theirs in zip(run(text, **feed), run_onnxruntime(parse(text), feed), strict=True):
            same(ours, theirs)


def test_a_scan_of_nothing_returns_its_start():
    text = f"""g (float[2] start, float[N, 2] x) => (last, all) {{
        last, all = Scan(start, x) <num_scan_inputs = 1, scan_output_axes = [1],
            {RUNNING_SUM}> }}"""
    last, seen = run(text, start=f32([1, 2]), x=normal(0, 2))
    same(last, [1, 2])
    same(seen, normal(2, 0))


BATCHED = f"""g (int64[B] lengths, float[B, 2] start, float[B, 3, 2] x) => (last, all) {{
    last, all = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1], {RUNNING_SUM}> }}"""


def test_scan_8_takes_each_row_of_a_batch_to_its_own_length():
    last, seen = run(
        BATCHED, 8, lengths=i64([2, 0]), start=f32([[0, 0], [5, 5]]), x=counting(2, 3, 2)
    )
    # Row 0 reads [3, 4] and then [1, 2]; row 1 reads nothing.
    same(last, [[4, 6], [5, 5]])
    same(seen, [[[3, 4], [4, 6], [0, 0]], [[0, 0], [0, 0], [0, 0]]])


def test_scan_8_of_an_empty_batch():
    last, seen = run(BATCHED, 8, lengths=i64([]), start=normal(0, 2), x=normal(0, 3, 2))
    same(last, normal(0, 2))
    same(seen, normal(0, 3, 2))


def test_sequence_map_pairs_sequences_and_repeats_tensors():
    text = """g (seq(float[N]) a, seq(float[N]) b, float k) => (seq(float[N]) y) {
        y = SequenceMap(a, b, k) <body = f (float[N] p, float[N] q, float r) => (float[N] s) {
            s = Sum(p, q, r) }> }"""
    items = [f32([1]), f32([2, 3])]
    assert [y.tolist() for y in run(text, a=items, b=items, k=f32(10))[0]] == [[12], [14, 16]]
    assert run(text, a=[], b=[], k=f32(10)) == [[]]
    with refused("its input sequences must have one length"):
        run(text, a=items, b=items[:1], k=f32(10))


FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]>'


def test_an_attribute_passes_through_nested_functions():
    text = f"""g (float x) => (float a, float b, float c, float d) {{
        a = local.Outer<gain = 2.0>(x)  b = local.Outer<gain = 3.0>(x)
        c = local.Outer(x)  d = local.Inner(x) }}
    {FUNCTION} Outer <gain: float = 5.0> (x) => (y) {{ y = local.Inner<slope: float = @gain>(x) }}
    {FUNCTION} Inner <slope> (x) => (y) {{ y = LeakyRelu<alpha: float = @slope>(x) }}"""
    # With no slope at all, LeakyRelu falls back on its own default.
    same(f32(run(text, x=f32(-1))), [-2, -3, -5, -0.01])


def test_a_function_reaches_its_attribute_in_a_branch_and_may_lack_an_input():
    text = f"""g (bool c, float x) => (float y) {{ y = local.Cap<top = 4.0>(c, x) }}
    {FUNCTION} Cap <top> (c, x, low) => (y) {{
        y = If(c) <else_branch = e () => (q) {{ q = Identity(x) }},
                   then_branch = t () => (p) {{
                       high = Constant<value_float: float = @top>()
                       p = Clip(x, low, high) }}> }}"""
    same(run(text, c=True, x=f32(9))[0], 4)
    same(run(text, c=False, x=f32(9))[0], 9)
