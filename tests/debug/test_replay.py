"""Whatever was done before, and however little is kept, a tensor is what a fresh run makes."""

import numpy as np
from hypothesis import given, settings, strategies as st

import onnxstep
from onnxstep import Session
from onnxstep.debug.session import SessionHandle
from tests.builders import f32, normal, parse
from tests.debug.models import everything

MODEL = onnxstep.load(everything())
FEED = {"x": normal(4, 64)}
EDITABLE = ["x", "gain", "noise", "mixed", "total", "loop[1]/body/sum", "loop[2]/body/acc"]
TENSORS = [
    *EDITABLE,
    *(f"loop[{i}]/body/{name}" for i in range(4) for name in ("jitter", "next")),
    "loop[0]/body/choose/else_branch/call/Twice/q",
    "normed",
    "noises",
    "y",
]
MOVES = ["step", "step_into", "step_out", "step_back", "resume", "reverse", "restart", "undo"]
commands = st.one_of(
    st.tuples(st.sampled_from(MOVES)),
    st.tuples(st.just("seek"), st.integers(0, 32)),
    st.tuples(st.just("run_to"), st.sampled_from(["mix", "add", "squash", "norm"])),
    st.tuples(st.just("add_breakpoint"), st.sampled_from(["jitter", "skip"])),
    st.tuples(
        st.just("edit"),
        st.sampled_from(EDITABLE),
        st.sampled_from([0.5, -2.0]),
        st.sampled_from([None, "[1]"]),
    ),
)


def readable(session, names):
    found = {}
    for name in names:
        try:
            found[name] = session.tensor(name).tobytes()
        except onnxstep.Error as error:
            assert "no value yet" in str(error)
    return found


@settings(max_examples=60)
@given(
    st.lists(commands, min_size=4, max_size=20),
    st.sampled_from([0, 5_000, 20_000, 10**9]),
    st.permutations(TENSORS),
)
def test_any_commands_see_the_tensors_of_a_fresh_run(sequence, memory, order):
    session = Session(MODEL, FEED, memory=memory)
    edits = []
    for name, *arguments in sequence:
        if name == "undo" and not edits:
            continue
        getattr(session, name)(*arguments)
        edits = [*edits, arguments] if name == "edit" else edits[:-1] if name == "undo" else edits

        fresh = Session(MODEL, FEED)
        for edit in edits:
            fresh.edit(*edit)
        fresh.restart()
        fresh.seek(session.stop.step)
        seen, so_far = readable(session, order), readable(fresh, TENSORS)
        assert so_far.keys() <= seen.keys()
        fresh.resume()
        assert seen == readable(fresh, seen)


def counted_chain(length):
    """Return a chain of nodes, and a list that grows each time one of them runs."""
    runs = []

    @onnxstep.op("Counted", domain="local")
    def counted(x):
        runs.append(1)
        return x + 1

    nodes = " ".join(f"t{i + 1} = local.Counted(t{i})" for i in range(length))
    return parse(f"g (float[N] t0) => (float[N] t{length}) {{ {nodes} }}"), runs


def test_a_walk_back_with_a_tenth_kept_replays_each_node_a_few_times():
    model, runs = counted_chain(300)
    x = np.zeros(25_000, np.float32)
    session = Session(model, {"t0": x}, memory=x.nbytes * 30)
    session.resume()
    for step in range(300, 0, -1):
        assert session.tensor(f"t{step}")[0] == step
        assert SessionHandle(session).run.store.held() <= x.nbytes * 30
        session.step_back()
    assert 300 < len(runs) <= 300 * 6


def test_nothing_runs_twice_while_everything_fits():
    model, runs = counted_chain(100)
    session = Session(model, {"t0": f32([0])})
    for command in (session.resume, session.reverse, session.resume):
        command()
    session.edit("t90", 0)
    session.resume()
    assert session.outputs["t100"] == 10
    assert len(runs) == 100 + 11  # the edited node, and the ten after it


def test_a_held_tensor_survives_the_reuse_of_memory():
    model = parse("g (float[N] x) => (float[N] y) { a = Neg(x) b = Exp(a) y = Add(b, b) }")
    x = normal(100_000)
    session = Session(model, {"x": x}, memory=0)
    session.step()
    held = session.tensor("a")[::2]
    del session
    for _ in range(3):
        onnxstep.run(model, {"x": x + 1})
    np.testing.assert_array_equal(held, -x[::2])
