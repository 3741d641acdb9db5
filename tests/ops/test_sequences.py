import numpy as np
import pytest

import onnxstep
from tests.builders import f32, i64, parse, run_op
from tests.ops.expecting import (
    counting,
    refused,
    same,
)

ITEMS = [f32([1]), f32([2, 3])]


def lists(sequence):
    return [item.tolist() for item in sequence]


@pytest.mark.parametrize("position, index", [(None, 2), (0, 0), (-1, 1), (-2, 0), (2, 2)])
def test_insert_counts_from_either_end(position, index):
    assert lists(run_op("SequenceInsert", ITEMS, f32([9]), position)).index([9]) == index


def test_reading_and_erasing():
    same(run_op("SequenceAt", ITEMS, i64(-1)), f32([2, 3]))
    same(run_op("SequenceLength", ITEMS), i64(2))
    assert lists(run_op("SequenceErase", ITEMS)) == [[1]]
    assert lists(run_op("SequenceErase", ITEMS, i64(-2))) == [[2, 3]]


def test_misuse_is_explained():
    with refused("position 2 is out of range for a sequence of 2"):
        run_op("SequenceAt", ITEMS, i64(2))
    with refused("a sequence of float32 can't hold int64 1"):
        run_op("SequenceInsert", ITEMS, i64([1]))
    with refused("its sequence is empty"):
        run_op("ConcatFromSequence", [], axis=0)


def test_a_sequence_is_not_changed_by_its_readers():
    text = """g (float16[1] x) => (int64 before, int64 after, float16[1] back) {
        empty = SequenceEmpty<dtype = 10>()  grown = SequenceInsert(empty, x)
        before = SequenceLength(empty)  after = SequenceLength(grown)
        back = SequenceAt(grown, before) }"""
    outputs = onnxstep.run(parse(text), {"x": np.float16([5])})
    assert (outputs["before"], outputs["after"]) == (0, 1)
    same(outputs["back"], np.float16([5]))


def test_split_to_sequence():
    x = counting(3)
    assert lists(run_op("SplitToSequence", x)) == [[1], [2], [3]]
    assert lists(run_op("SplitToSequence", x, keepdims=0)) == [1, 2, 3]
    assert lists(run_op("SplitToSequence", x, i64(2), keepdims=0)) == [[1, 2], [3]]
    assert lists(run_op("SplitToSequence", x, i64([0, 3]))) == [[], [1, 2, 3]]


def test_concat_from_sequence_joins_or_stacks():
    same(run_op("ConcatFromSequence", ITEMS, axis=0), [1, 2, 3])
    same(
        run_op("ConcatFromSequence", [f32([1, 2]), f32([3, 4])], axis=-1, new_axis=1),
        [[1, 3], [2, 4]],
    )


def test_optionals():
    text = """g (float x) => (bool full, bool empty, float back) {
        some = Optional(x)  none = Optional<type = float>()
        full = OptionalHasElement(some)  empty = OptionalHasElement(none)
        back = OptionalGetElement(%s) }"""
    outputs = onnxstep.run(parse(text % "some"), {"x": f32(4)})
    assert lists(outputs.values()) == [True, False, 4]
    with refused("its optional input is empty"):
        onnxstep.run(parse(text % "none"), {"x": f32(4)})
