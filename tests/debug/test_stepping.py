import threading

import numpy as np
import pytest

import onnxstep
from onnxstep import Session
from tests.builders import f32, i64, normal, parse
from tests.debug.models import B, W, X, counting_loop, everything, mlp

ONES = {"x": f32([1, 2])}


def addresses(command, count):
    return [command().address for _ in range(count)]


def test_each_step_runs_one_node_and_constants_are_not_steps():
    session = Session(mlp(), {"x": X})
    assert (session.stop.reason, session.stop.node) == ("start", None)
    assert session.step().node.name == "first"
    np.testing.assert_allclose(session.tensor("product"), X @ W, rtol=1e-6)
    assert addresses(session.step, 3) == ["second", "third", "fourth"]
    stop = session.step()
    assert (stop.reason, stop.node, stop.step) == ("end", None, 4)
    np.testing.assert_allclose(session.outputs["y"], np.maximum(X @ W + B, 0) * 2, rtol=1e-6)


def test_only_what_is_made_so_far_can_be_read():
    session = Session(mlp(), {"x": X})
    assert session.tensor("factor") == 2
    np.testing.assert_array_equal(session.tensor("w"), W)
    with pytest.raises(onnxstep.Error, match="node 'first' has not run"):
        session.tensor("product")
    with pytest.raises(onnxstep.Error, match="Did you mean 'product'"):
        session.tensor("prodcut")
    with pytest.raises(onnxstep.Error, match="not reached its end"):
        _ = session.outputs


def test_nobody_can_change_a_tensor_behind_the_run():
    x = X.copy()
    session = Session(mlp(), {"x": x})
    x[:] = 0
    session.resume()
    np.testing.assert_array_equal(session.tensor("x"), X)
    assert not any(session.tensor(name).flags.writeable for name in ("x", "w", "product", "y"))


def test_step_back_restart_and_seek():
    session = Session(mlp(), {"x": X})
    session.resume()
    assert addresses(session.step_back, 3) == ["third", "second", "first"]
    with pytest.raises(onnxstep.Error):
        session.tensor("biased")
    assert [session.step_back().reason for _ in range(2)] == ["start", "start"]
    assert session.seek(3).node.name == "third"
    assert session.restart().reason == "start"
    assert session.seek(99).reason == "end"


def test_step_goes_over_a_loop_in_both_directions():
    session = Session(counting_loop(), ONES)
    assert addresses(session.step, 3) == ["start", "loop", "finish"]
    assert addresses(session.step_back, 2) == ["loop", "start"]


def test_step_into_and_out_of_bodies():
    session = Session(counting_loop(), ONES)
    assert addresses(session.step_into, 5) == [
        "start",
        "loop[0]/body/add",
        "loop[0]/body/parity",
        "loop[0]/body/is_odd",
        "loop[0]/body/choose/else_branch/keep",
    ]
    assert session.stack == ["loop[0]/body", "loop[0]/body/choose/else_branch"]
    assert session.step_out().address == "loop[0]/body/choose"
    assert session.step().address == "loop[1]/body/add"
    assert session.tensor("sum").tolist() == [2, 4]
    assert session.step_back().address == "loop[0]/body/choose"
    assert session.step_out().address == "loop"
    assert session.stack == []
    assert session.step_out().reason == "end"


def test_any_iteration_can_be_read():
    session = Session(counting_loop(), ONES)
    session.resume()
    assert [session.tensor(f"loop[{i}]/body/sum")[0] for i in range(5)] == [1, 2, -1, 0, 1]
    assert session.tensor("loop[2]/body/acc").tolist() == [-2, -4]
    assert session.tensor("loop[1]/body/choose/then_branch/negated").tolist() == [-2, -4]
    assert session.tensor("loop/body/i") == session.tensor("i") == 4
    for missing in ("loop[5]/body/sum", "loop[0]/body/choose/then_branch/negated"):
        with pytest.raises(onnxstep.Error, match="not been entered"):
            session.tensor(missing)


def test_step_into_a_local_function():
    session = Session(everything(), {"x": normal(4, 64)})
    session.run_to("call")
    assert session.step_into().address == "loop[0]/body/choose/else_branch/call/Twice/negate"
    np.testing.assert_array_equal(session.tensor("q"), -session.tensor("sum"))


def test_an_operators_definition_is_a_read_only_side_view():
    feed = {"x": normal(4, 64)}
    session = Session(everything(), feed)
    steps = session.run_to("norm").step
    stop = session.step_into()
    assert stop.address.startswith("norm/LayerNormalization/")
    assert stop.step == steps
    while stop.node.op != "ReduceMean":
        stop = session.step()
    mean = session.tensor(stop.node.outputs[0])
    np.testing.assert_allclose(mean[:, 0], session.tensor("total").mean(1), rtol=1e-5)
    with pytest.raises(onnxstep.Error, match="read-only"):
        session.edit(stop.node.outputs[0], 0)
    assert session.step_out().address == "norm"
    session.resume()
    np.testing.assert_array_equal(session.outputs["y"], onnxstep.run(everything(), feed)["y"])


def test_stepping_off_either_end_of_a_side_view():
    session = Session(everything(), {"x": normal(4, 64)})
    session.run_to("norm")
    session.step_into()
    assert session.step_back().address == "loop"
    session.step_into()
    while session.stack:
        session.step()
    assert session.stop.address == "norm"


def test_run_to_goes_either_way():
    session = Session(counting_loop(), ONES)
    stop = session.run_to("loop[3]/body/parity")
    assert (stop.address, stop.before) == ("loop[3]/body/parity", True)
    assert session.run_to("parity").address == "loop[4]/body/parity"
    assert session.run_to("loop[1]/body/add").address == "loop[1]/body/add"
    assert [session.run_to("start").step for _ in range(2)] == [0, 0]


def test_step_out_of_a_scope():
    nodes = " ".join(f'["/net/layer.{i // 2}/Neg_{i}"] t{i + 1} = Neg(t{i})' for i in range(6))
    session = Session(parse(f"g (float[2] t0) => (float[2] t6) {{ {nodes} }}"))
    assert session.step_out("layer.1").address == "/net/layer.1/Neg_3"
    with pytest.raises(onnxstep.Error, match="already run"):
        session.step_out("layer.0")
    with pytest.raises(onnxstep.Error, match="no scope"):
        session.step_out("layer.7")


def test_an_endless_loop_can_be_paused_and_stops_at_the_limit():
    session = Session(counting_loop(2**62), ONES, max_iterations=10**9)
    pausers = [threading.Thread(target=session.pause)]
    session.add_breakpoint(iteration=5, when=lambda _: pausers and pausers.pop().start())
    assert session.resume().reason == "paused"
    assert session.step().reason == "step"

    stop = Session(counting_loop(2**62), ONES, max_iterations=50).resume()
    assert (stop.reason, stop.node.name) == ("error", "loop")
    assert "50 iterations" in stop.message


def test_an_error_is_a_stop_with_its_inputs_there():
    model = parse(
        "g (float[N, 4] x) => (float[] y) { [neg] a = Neg(x) [fold] y = Reshape(a, target) }",
        target=i64([3, 3]),
    )
    session = Session(model, {"x": X})
    stop = session.resume()
    assert (stop.reason, stop.node.name, stop.step) == ("error", "fold", 1)
    assert "'fold' (Reshape)" in str(stop.error)
    assert "'a' float32 2×4" in str(stop.error)
    np.testing.assert_array_equal(session.tensor("a"), -X)
    assert session.step().reason == "error"
    with pytest.raises(onnxstep.Error, match="'fold'"):
        onnxstep.run(model, {"x": X})


def test_random_draws_follow_the_seed_and_differ_between_iterations():
    feed = {"x": normal(4, 64)}
    first, again, other = (onnxstep.run(everything(), feed, seed=s)["noises"] for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert not np.array_equal(first[0], first[1])
