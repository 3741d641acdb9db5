import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays

from onnxstep.tensors.slices import SliceError, as_index, parse_slice, part_text, select


def spell(part):
    if isinstance(part, slice):
        return ":".join("" if n is None else str(n) for n in (part.start, part.stop, part.step))
    return "..." if part is ... else str(part)


@settings(max_examples=300)
@given(st.data(), arrays.array_shapes(min_dims=0, max_dims=4, min_side=0))
def test_a_slice_takes_what_numpy_takes(data, shape):
    x = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    index = data.draw(arrays.basic_indices(shape))
    text = ", ".join(map(spell, index if isinstance(index, tuple) else (index,)))
    selection = select(parse_slice(text), shape)
    np.testing.assert_array_equal(x[parse_slice(f"[{text}]")], x[index], strict=True)
    np.testing.assert_array_equal(x[as_index(selection)], x[index], strict=True)
    assert select(parse_slice(",".join(map(part_text, selection, shape))), shape) == selection


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("[0, a]", "'a' is not a whole number"),
        ("1.5", "'1.5' is not a whole number"),
        ("[0", "not a whole number"),
        ("1:2:3:4", "not a whole number or a range"),
        ("0,,1", "missing"),
        ("::0", "can't be zero"),
        ("..., ...", "only once"),
        ("0, 0, 0", r"3 axes, but the tensor \(2×3\) has 2"),
        (":, -4", "Index -4 is outside axis 1, whose size is 3"),
    ],
)
def test_a_bad_slice_says_why(text, reason):
    with pytest.raises(SliceError, match=reason):
        select(parse_slice(text), (2, 3))
