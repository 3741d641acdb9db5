import numpy as np
import pytest

import onnxstep
from onnxstep import Session
from tests.builders import f32, i64, parse
from tests.debug.models import X, counting_loop, mlp


def stops(command):
    found = []
    while (stop := command()).reason == "breakpoint":
        found.append(stop.address)
    return found


def in_loop(**breakpoint):
    session = Session(counting_loop(), {"x": f32([1, 2])})
    session.add_breakpoint(**breakpoint)
    return session


def test_a_place_stops_before_its_node_and_a_value_after():
    session = Session(mlp(), {"x": X})
    session.add_breakpoint(node="first")
    session.add_breakpoint(when='name == "biased"')
    session.add_breakpoint(op="Relu")
    seen = [(stop.node.name, stop.step) for stop in (session.resume() for _ in range(3))]
    assert seen == [("first", 0), ("second", 2), ("third", 2)]
    assert session.resume().reason == "end"
    assert stops(session.reverse) == ["third", "second", "first"]
    assert session.stop.reason == "start"


@pytest.mark.parametrize(
    ("breakpoint", "expected"),
    [
        ({"node": "add"}, [f"loop[{i}]/body/add" for i in range(5)]),
        ({"node": "loop/body/add"}, [f"loop[{i}]/body/add" for i in range(5)]),
        ({"node": "loop[3]/body/parity"}, ["loop[3]/body/parity"]),
        ({"node": "parity", "iteration": 2}, ["loop[2]/body/parity"]),
        ({"node": "loop"}, ["loop"]),
        ({"node": "loop", "iteration": 3}, ["loop[3]/body/add"]),
        ({"node": "loop[3]"}, ["loop[3]/body/add"]),
        ({"iteration": 4}, ["loop[4]/body/add"]),
        ({"op": "Neg"}, [f"loop[{i}]/body/choose/then_branch/negate" for i in (1, 3)]),
        ({"pattern": "loop[2]/*/is_*"}, ["loop[2]/body/is_odd"]),
        ({"pattern": "fini"}, ["finish"]),
        ({"when": 'op == "Add" and max > 3'}, ["loop[1]/body/add"]),
        ({"op": "Add", "when": lambda x: x < 0}, ["loop[2]/body/add"]),
        ({"when": "shape[0] == 5"}, ["loop"]),
    ],
)
def test_kinds_of_breakpoint_in_both_directions(breakpoint, expected):
    session = in_loop(**breakpoint)
    assert stops(session.resume) == expected
    assert stops(session.reverse) == expected[::-1]
    assert session.breakpoints[0].hits == len(expected)


def test_a_breakpoint_can_be_switched_off_or_removed():
    session = in_loop(node="add")
    (breakpoint,) = session.breakpoints
    assert session.resume().breakpoint is breakpoint
    breakpoint.enabled = False
    assert session.resume().reason == "end"
    session.remove_breakpoint(breakpoint)
    assert session.breakpoints == ()


def test_stepping_over_a_loop_stops_at_a_breakpoint_inside():
    session = in_loop(node="loop[2]/body/add")
    session.add_breakpoint(node="start")
    assert [session.step().reason for _ in range(2)] == ["step", "breakpoint"]
    assert session.step().address == "loop[2]/body/add"


@pytest.mark.parametrize(
    ("breakpoint", "words"),
    [
        ({"node": "secnd"}, "Did you mean 'second'"),
        ({"node": "two"}, "Constant"),
        ({"when": "max >"}, "unfinished"),
        ({"when": "__import__('os')"}, "__import__"),
        ({"when": 5}, "A condition is"),
        ({}, "needs a node"),
    ],
)
def test_a_bad_breakpoint_is_refused_with_the_reason(breakpoint, words):
    session = Session(mlp(), {"x": X})
    with pytest.raises(onnxstep.Error, match=words):
        session.add_breakpoint(**breakpoint)
    assert session.breakpoints == ()


def spoilt():
    """`harmless` makes an Inf that goes nowhere; `root` makes the NaN that reaches y."""
    return parse(
        """g (float[2] x) => (float[2] y, float[2] other) {
            [harmless] huge = Div(x, zero)
            [absorb] other = Tanh(huge)
            [loop] last = Loop(trips, "", x) <body = b (int64 i, bool go, float[2] a)
                => (bool go, float[2] squared) {
                [lower] less = Sub(a, one)
                [root] rooted = Sqrt(less)
                [square] squared = Mul(rooted, rooted)
            }>
            [finish] y = Add(last, other)
        }""",
        zero=f32(0),
        one=f32(1),
        trips=i64(9),
    )


def test_first_nonfinite_stops_only_where_one_is_made():
    session = Session(spoilt(), {"x": f32([3.5, 20])})
    session.add_breakpoint(first_nonfinite=True)
    assert stops(session.resume) == ["harmless", "loop[3]/body/root"]


def test_has_nan_stops_after_the_node_that_made_it():
    session = Session(spoilt(), {"x": f32([3.5, 20])})
    session.add_breakpoint(when="has_nan")
    assert session.resume().address == "loop[3]/body/root"
    assert np.isnan(session.tensor("rooted")[0])


def test_the_origin_of_a_nan_is_found_through_a_loop():
    session = Session(spoilt(), {"x": f32([3.5, 20])})
    session.resume()
    assert session.find_origin("y").address == "loop[3]/body/root"
    with pytest.raises(onnxstep.Error, match="no NaN or Inf"):
        session.find_origin("less")


def test_the_origin_may_be_an_input_or_an_edit():
    session = Session(mlp(), {"x": X * f32([1, 1, np.nan, 1])})
    session.resume()
    assert "the input 'x' holds NaN" in session.find_origin("biased").message

    session = Session(mlp(), {"x": X})
    session.edit("product", np.inf, "[0, 0]")
    session.resume()
    stop = session.find_origin("y")
    assert (stop.address, "an edit" in stop.message) == ("first", True)


def test_watches_see_the_last_output_and_any_tensor():
    session = Session(mlp(), {"x": X})
    session.seek(2)
    assert session.evaluate("abs(x).max()") == np.abs(session.tensor("biased")).max()
    difference = session.evaluate('t["biased"][0, :2] - t["product"][0, :2]')
    np.testing.assert_allclose(difference, session.tensor("b")[:2], rtol=1e-5)
    with pytest.raises(onnxstep.Error):
        session.add_watch("x +")


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"when": 'op == "Ad" and max > 1'}, "The model has no Ad. Did you mean 'Add'?"),
        ({"when": 'op in ["Ad", "Softmax"]'}, "The model has no Ad."),
        ({"when": 'node == "negat"'}, "Did you mean 'negate'?"),
        ({"when": 'name == "summ" and has_nan'}, "Did you mean 'sum'?"),
        ({"when": 't["totl"].max() > 1'}, "There is no tensor 'totl'."),
        ({"when": 'dtype == "float3"'}, "No type is named 'float3'."),
        ({"when": 'op == "Add" and op == "Neg"'}, "No node of the model meets all of it."),
        ({"pattern": "*/attention/*"}, "No node's name matches"),
        ({"node": "start", "op": "Add"}, "No node of the model meets all of it."),
        ({"node": "start", "iteration": 1}, "No node of the model meets all of it."),
    ],
)
def test_a_breakpoint_that_can_never_stop_says_so(parts, words):
    session = Session(counting_loop(), {"x": f32([1, 2])})
    with pytest.warns(UserWarning, match="can never stop the run"):
        assert words in session.add_breakpoint(**parts).problem
    stop = session.resume()
    assert stop.reason == "end"
    assert words in stop.message


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "parts",
    [
        {"when": 'op == "Ad" or max > 1'},
        {"when": 'not op == "Ad"'},
        {"when": 'node.startswith("neg") and iteration == 3 and t["sum"].size'},
        {"when": 'dtype == "bool"'},
        {"pattern": "loop[3]/*/negate"},
        {"node": "loop[2]"},
        {"node": "loop[3]/body/add"},
        {"iteration": 4, "op": "Mod"},
    ],
)
def test_a_breakpoint_that_can_stop_has_no_problem(parts):
    session = Session(counting_loop(), {"x": f32([1, 2])})
    assert session.add_breakpoint(**parts).problem is None
    assert session.resume().reason == "breakpoint"
