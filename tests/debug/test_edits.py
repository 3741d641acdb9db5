import numpy as np
import pytest

import onnxstep
from onnxstep import Session
from onnxstep.debug import Described, SessionHandle
from tests.builders import f32, i64, normal, parse
from tests.debug.models import B, W, X, counting_loop, mlp


def finish(session):
    assert session.resume().reason == "end"
    return session.outputs["y"]


def expected(x=X, w=W, product=None):
    return np.maximum((x @ w if product is None else product) + B, 0) * 2


def test_what_follows_an_edit_runs_again_until_it_is_undone():
    session = Session(mlp(), {"x": X})
    before = finish(session)
    product = normal(2, 3)
    assert session.edit("product", product).node.name == "first"
    np.testing.assert_allclose(finish(session), expected(product=product), rtol=1e-6)
    assert session.undo().node.name == "first"
    np.testing.assert_array_equal(finish(session), before)
    with pytest.raises(onnxstep.Error, match="no such edit"):
        session.undo()


def test_inputs_and_weights_can_be_edited_and_the_model_is_untouched():
    model = onnxstep.load(mlp())
    session = Session(model, {"x": X})
    finish(session)
    assert session.edit("w", "x * 2").reason == "start"
    session.edit("x", np.tile(X, (2, 1)))
    np.testing.assert_allclose(finish(session), expected(np.tile(X, (2, 1)), W * 2), rtol=1e-5)
    np.testing.assert_allclose(onnxstep.run(model, {"x": X})["y"], expected(), rtol=1e-5)


def test_a_slice_is_patched_and_the_rest_follows_the_run():
    session = Session(mlp(), {"x": X})
    session.edit("product", 7, np.s_[0, 1:])
    session.edit("x", "-x")
    finish(session)
    product = -X @ W
    product[0, 1:] = 7
    np.testing.assert_allclose(session.tensor("product"), product, rtol=1e-6)
    assert [str(edit) for edit in session.edits] == ["product[0, 1:] = 7", "x = -x"]
    session.undo(session.edits[0])
    np.testing.assert_allclose(finish(session), expected(-X), rtol=1e-5)


@pytest.mark.parametrize("name", ["p.npy", "p.bin"])
def test_an_edit_from_a_file(tmp_path, name):
    np.save(tmp_path / "p.npy", np.ones((2, 3)))
    np.ones(6, np.float32).tofile(tmp_path / "p.bin")
    session = Session(mlp(), {"x": X})
    session.edit("product", tmp_path / name)
    assert session.tensor("product").dtype == np.float32
    np.testing.assert_allclose(finish(session), expected(product=np.ones((2, 3))), rtol=1e-6)


@pytest.mark.parametrize(
    ("value", "index", "words"),
    [(np.ones((5, 5)), None, "5×5"), (0, "[9]", "outside"), ("x +", None, "unfinished")],
)
def test_an_edit_that_does_not_fit_changes_nothing(value, index, words):
    session = Session(mlp(), {"x": X})
    stop = session.seek(3)
    with pytest.raises(onnxstep.Error, match=words):
        session.edit("product", value, index)
    assert (session.stop, session.edits) == (stop, ())


def test_an_edit_in_a_loop_changes_one_iteration():
    session = Session(counting_loop(), {"x": f32([1, 2])})
    assert session.edit("loop[2]/body/sum", 10).address == "loop[2]/body/add"
    session.edit("loop[4]/body/acc", 0)
    finish(session)
    assert session.outputs["sums"][:, 0].tolist() == [1, 2, 10, 11, 1]


def test_the_output_of_an_unknown_operator_can_be_supplied():
    model = parse("g (float[2] x) => (float[2] y) { [odd] a, b = local.Odd(x) y = Add(a, b) }")
    session = Session(model, {"x": f32([1, 2])})
    assert "'Odd' of domain 'local' is unknown" in session.resume().message
    assert session.edit("a", 't["x"] * 10').reason == "error"
    assert session.edit("b", f32([3, 4])).node.name == "odd"
    assert finish(session).tolist() == [13, 24]
    assert session.undo().reason == "error"


def test_a_shape_mismatch_can_be_mended_in_place():
    model = parse("g (float[N, 4] x) => (float[] y) { y = Reshape(x, target) }", target=i64([3, 3]))
    session = Session(model, {"x": X})
    assert session.resume().reason == "error"
    session.edit("target", [8])
    assert finish(session).shape == (8,)


def chain():
    text = "g (float[N] x) => (float[N] y) { [first] a = Mul(x, w) b = Neg(a) y = Add(b, x) }"
    return parse(text, w=f32(1))


def test_an_expression_follows_an_undo_and_an_edit_upstream():
    session = Session(chain(), {"x": f32([1, 2])})
    session.edit("b", "x * 2")
    session.edit("b", "x + 1")
    assert finish(session).tolist() == [0, -1]
    session.undo(session.edits[0])
    assert finish(session).tolist() == [1, 1]
    session.edit("w", "x * 10")
    assert finish(session).tolist() == [-8, -17]
    session.edit("x", f32([1, 2, 3]))
    assert finish(session).tolist() == [-8, -17, -26]


def test_an_expression_follows_the_other_tensors_that_it_reads():
    session = Session(chain(), {"x": f32([1, 2])})
    session.edit("y", 't["a"] * 100')
    first = session.edits[0]
    session.edit("y", 't["y"] + 1')
    session.edit("x", "x * 3")
    assert finish(session).tolist() == [301, 601]
    session.undo(first)
    assert finish(session).tolist() == [1, 1]


def test_an_edit_that_no_longer_fits_stops_the_run_and_can_be_undone():
    session = Session(chain(), {"x": f32([1, 2])})
    session.edit("b", "[5, 6]")
    session.edit("x", f32([1, 2, 3]))
    assert "The edit 'b = [5, 6]' no longer fits" in session.resume().message
    session.undo(session.edits[0])
    assert finish(session).tolist() == [0, 0, 0]


def test_a_carried_input_of_a_loop_is_worked_out_again():
    session = Session(counting_loop(3), {"x": f32([1, 2])})
    session.edit("loop[1]/body/acc", "x * 10")
    session.edit("x", "x * 2")
    finish(session)
    assert session.outputs["sums"][:, 0].tolist() == [2, 22, -20]


@pytest.mark.parametrize("value", [0, "0", "zeros((1,))", [0, 0], np.zeros(2, np.int8)])
@pytest.mark.parametrize("reader", ["y = Add(a, x)", "y = Relu(a)"])
def test_a_supplied_output_takes_the_type_that_its_reader_needs(reader, value):
    model = parse(f"g (float16[N] x) => (float16[N] y) {{ a = local.Odd(x) {reader} }}")
    session = Session(model, {"x": np.float16([1, 2])})
    session.edit("a", value)
    assert (session.tensor("a").dtype, finish(session).dtype) == (np.float16, np.float16)


def test_a_supplied_number_fills_the_inferred_shape():
    text = "g (float[N, 2] x, int64[1] at) => (y) { a = Gather <axis = 1> (x, at) y = Neg(a) }"
    session = Session(parse(text), {"x": normal(3, 2), "at": i64([9])})
    assert session.resume().reason == "error"
    session.edit("a", 1)
    np.testing.assert_array_equal(finish(session), -np.ones((3, 1), np.float32), strict=True)


def test_a_comparison_works_an_edit_out_on_each_side():
    session = Session(chain(), {"x": f32([0.1, 0.2])}, precision="fp16")
    session.edit("a", "x * 2")
    with onnxstep.compare(session, "fp32") as comparison:
        assert comparison.theirs("a").tolist() == (f32([0.1, 0.2]) * 2).tolist()


def test_what_still_applies_is_handed_over_and_the_rest_is_listed():
    old = Session(counting_loop(5), {"x": f32([1, 2])})
    old.edit("loop[4]/body/sum", 0)
    old.edit("y", 'x + t["zero"]')
    old.edit("zero", 7, "[1]")
    old.edit("total", Described(f32([3, 3]), "theirs"))
    new = Session(counting_loop(2), {"x": f32([10, 20])})
    lost = SessionHandle(old).hand_over(new)
    assert [note.split("'")[1] for note in lost] == ["loop[4]/body/sum = 0", "total = theirs"]
    assert (new.stop.reason, len(old.edits)) == ("start", 4)
    assert finish(new).tolist() == [20, 54]
