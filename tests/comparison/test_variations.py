"""A batch against its rows alone, and padded rows against their real tokens."""

import numpy as np
import pytest

import onnxstep
from tests.builders import f32, i64, normal, parse
from tests.checks.models import PADDED, attention, rows_model


def compared(model, against, inputs=None):
    with onnxstep.compare(model, against, inputs) as report:
        return report


@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax<axis=-1>(h)",
        # Tokens first, folded into the rows of a matrix, as PyTorch's attention has them.
        """t = Transpose<perm=[1, 0, 2]>(h)  flat = Constant<value_ints=[-1, 4]>()
        r = Reshape(t, flat)  y = Tanh(r)""",
        # Softmax takes away again the shift by the whole batch's largest value.
        "m = ReduceMax(h)  s = Sub(h, m)  y = Softmax<axis=-1>(s)",
        # Each row's finds, with the row's number in a column.
        "r = Relu(h)  n = NonZero(r)  y = Transpose(n)",
    ],
)
def test_rows_that_are_independent_match_however_they_are_laid_out(body):
    report = compared(rows_model(body), "unbatched", {"x": normal(3, 3, 4)})
    assert report.verdict == "match", report.summary
    assert report.outputs[0].sqnr_db > 100


@pytest.mark.parametrize(
    "body",
    [
        "[mix] y = Softmax<axis=0>(h)",
        "a = Constant<value_ints=[0]>()  [mix] m = ReduceMean(h, a)  y = Sub(h, m)",
        "a = Constant<value_int=0>()  [mix] c = CumSum(h, a)  y = Tanh(c)",
        # A reshape where a transpose was meant.
        "s = Constant<value_ints=[3, -1, 4]>()  [mix] r = Reshape(h, s)  y = Tanh(r)",
    ],
)
def test_the_node_that_mixes_rows_is_blamed(body):
    report = compared(rows_model(body), "unbatched", {"x": normal(2, 3, 4)})
    assert report.verdict == "mismatch"
    assert [each.nodes[0] for each in report.culprits] == ["mix"]


def test_dynamic_quantisation_is_one_culprit_up_to_where_its_scale_is_applied():
    body = """[quantise] q, scale, zero = DynamicQuantizeLinear(h)
        codes = Constant<value=uint8[4, 1] {1, 2, 3, 4}>()  p = MatMulInteger(q, codes, zero)
        f = Cast<to=1>(p)  [rescale] y = Mul(f, scale)"""
    report = compared(rows_model(body), "unbatched", {"x": normal(2, 3, 4) * f32([[[1]], [[9]]])})
    [culprit] = report.culprits
    assert (culprit.nodes[0], culprit.nodes[-1]) == ("quantise", "rescale")
    assert any("by design" in note for note in report.notes)


def test_an_output_with_no_place_for_each_row_is_no_match():
    report = compared(rows_model("y = ReduceSum(h)"), "unbatched", {"x": normal(2, 3, 4)})
    assert report.verdict == "inconclusive"


@pytest.mark.parametrize("x", [normal(1, 3, 4), np.tile(normal(1, 3, 4), (2, 1, 1))])
def test_a_second_row_is_generated_where_all_are_alike(x):
    report = compared(rows_model("[mix] y = Softmax<axis=0>(h)"), "unbatched", {"x": x})
    assert report.verdict == "mismatch"
    assert any("second row was generated" in note for note in report.notes)


@pytest.mark.parametrize("mask", [PADDED, PADDED[:, ::-1], None], ids=["right", "left", "none"])
@pytest.mark.parametrize(
    ("fault", "blamed"), [(None, None), ("unmasked", "softmax"), ("mean", "pool")]
)
def test_the_node_that_lets_padding_in_is_blamed(mask, fault, blamed):
    ids = np.arange(1, 13).reshape(2, 6)
    inputs = None if mask is None else {"input_ids": ids, "attention_mask": mask}
    report = compared(attention(fault), "unpadded", inputs)
    assert [each.nodes[-1] for each in report.culprits] == [blamed] * bool(blamed)
    assert report.verdict == ("mismatch" if blamed else "match")


@pytest.mark.parametrize(("lengths", "verdict"), [("lengths", "match"), ('""', "mismatch")])
def test_lengths_mark_padding_too(lengths, verdict):
    text = f"""g (float[time, batch, 3] x, int32[batch] lengths) => (last) {{
        [gru] all, last = GRU<hidden_size=2>(x, w, r, "", {lengths})
    }}"""
    model = parse(text, w=normal(1, 6, 3), r=normal(1, 6, 2))
    inputs = {"x": normal(5, 2, 3), "lengths": np.int32([5, 2])}
    assert compared(model, "unpadded", inputs).verdict == verdict


def test_what_has_no_batch_or_no_mask_is_refused_with_the_reason():
    fixed = parse("g (int64[2, 4] input_ids, int64[2, 4] mask) => (y) { y = Add(input_ids, mask) }")
    with pytest.raises(onnxstep.Error, match="no batch size open"):
        onnxstep.compare(fixed, "unbatched")
    with pytest.raises(onnxstep.Error, match="length that 'mask' describes is fixed"):
        onnxstep.compare(fixed, "unpadded", {"input_ids": i64([[1] * 4] * 2)}, fill=True)
    with pytest.raises(onnxstep.Error, match="takes no mask"):
        onnxstep.compare(rows_model("y = Relu(h)"), "unpadded")
