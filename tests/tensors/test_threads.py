"""Kernels give the right values however many cores share them, and the same bits every time."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import onnxstep
from onnxstep.model import weights
from onnxstep.ops import registry
from onnxstep.tensors import threads
from tests.builders import normal, one_node, parse, run_onnxruntime


@pytest.fixture(params=[2, 3, 16])
def submitted(request, monkeypatch):
    """Pretend to have so many cores, for which all work is large. Gives what the others got."""
    jobs = []

    class Pool(ThreadPoolExecutor):
        def submit(self, *job):
            jobs.append(job)
            return super().submit(*job)

    with Pool(request.param - 1) as pool:
        monkeypatch.setattr(threads, "count", lambda: request.param)
        monkeypatch.setattr(threads, "_pool", lambda: pool)
        for name in ("PART_PRODUCTS", "PART_ELEMENTS", "PART_BYTES", "BLOCK_BYTES"):
            monkeypatch.setattr(threads, name, 1000)
        monkeypatch.setattr(threads, "SHARED_BLOCK_BYTES", 5000)
        yield jobs


CASES = {
    "wide product": ("MatMul", [(5, 40), (40, 1031)], {}),
    "tall product": ("MatMul", [(3, 347, 40), (40, 7)], {}),
    "stack of products": ("MatMul", [(1, 17, 9, 40), (2, 1, 40, 9)], {}),
    "one large image": ("Conv", [(1, 64, 90, 50), (5, 64, 3, 3), (5,)], {"pads": [1] * 4}),
    "many small images": ("Conv", [(37, 128, 7, 7), (6, 64, 3, 3), (6,)], {"group": 2}),
    "pointwise on small images": ("Conv", [(5, 32, 4, 3), (50, 32, 1, 1), (50,)], {}),
    "broadcast": ("Add", [(3, 101, 1), (101, 50)], {}),
    "formula": ("Erf", [(10_007,)], {}),
    "rows": ("Softmax", [(2, 3, 3001)], {}),
    "recurrence": ("GRU", [(20, 3, 30), (1, 48, 30), (1, 48, 16)], {"hidden_size": 16}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_shared_kernel_agrees_with_onnxruntime(case, submitted):
    op, shapes, attributes = CASES[case]
    inputs = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    model, feed = one_node(op, *inputs, opset=21, **attributes)
    first, second = (onnxstep.run(model, feed)["y0"] for _ in range(2))
    assert submitted
    np.testing.assert_allclose(first, run_onnxruntime(model, feed)[0], atol=2e-4)
    np.testing.assert_array_equal(first, second)


def test_every_float16_is_widened_exactly(submitted):
    x = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    y = onnxstep.run(*one_node("Cast", x, to=onnx.TensorProto.FLOAT))["y0"]
    assert submitted
    np.testing.assert_array_equal(y, x.astype(np.float32))


def test_weights_that_are_read_ahead_give_the_same_culprit(submitted, monkeypatch, tmp_path):
    monkeypatch.setattr(weights, "READ_AHEAD_BYTES", 0)
    text = "g (float[4, 200] x) => (y) { [a] h = MatMul(x, v)  [b] y = MatMul(h, w) }"
    v, w, x = normal(200, 200), normal(200, 200, seed=1), normal(4, 200, seed=2)
    onnx.save(parse(text, v=v, w=w), path := tmp_path / "m.onnx")
    found = onnxstep.compare(path, parse(text, v=v, w=w * 1.01), {"x": x})
    assert [each.nodes for each in found.culprits] == [("b",)]
    assert found.culprits[0].impact_db == pytest.approx(40, abs=0.1)


LAYERS = 12
WIDE = {"x": normal(1500, 32)}  # large enough for each core to take whole runs


def layers(changed=(), last="Identity"):
    """Each layer that is changed has its own error, and the later ones the larger."""
    nodes = [
        f"[m{i}] p{i} = MatMul(x{i or ''}, w{i})  x{i + 1} = Tanh(p{i})" for i in range(LAYERS)
    ]
    errors = [normal(32, 32, seed=50 + i) * 2e-4 * (i + 1) * (i in changed) for i in range(LAYERS)]
    stored = {f"w{i}": normal(32, 32, seed=i) / 6 + errors[i] for i in range(LAYERS)}
    text = f"g (float[1500, 32] x) => (y) {{ {' '.join(nodes)} y = {last}(x{LAYERS}) }}"
    return parse(text, **stored)


@pytest.fixture
def shared_runs(submitted, monkeypatch):
    """Hide the kernels that other tests have registered. Gives the number of jobs each time."""
    own = {key: [k for k in found if k.is_built_in] for key, found in registry._kernels.items()}
    for key, kernels in own.items():
        monkeypatch.setitem(registry._kernels, key, kernels)
    numbers, side_by_side = [], threads.side_by_side
    monkeypatch.setattr(
        threads, "side_by_side", lambda job, n: (numbers.append(n), side_by_side(job, n))
    )
    yield numbers
    registry.find_kernel.cache_clear()


def test_runs_on_several_cores_give_each_culprit_its_own_impact(shared_runs):
    found = onnxstep.compare(layers(), layers(range(LAYERS)), WIDE)
    assert shared_runs
    right = run_onnxruntime(layers(), WIDE)[0]
    alone = {f"m{i}": run_onnxruntime(layers([i]), WIDE)[0] - right for i in range(LAYERS)}
    expected = {n: 20 * np.log10(np.linalg.norm(right) / np.linalg.norm(alone[n])) for n in alone}
    assert {x.nodes[-1]: x.impact_db for x in found.culprits} == pytest.approx(expected, abs=0.1)


def test_progress_comes_from_the_callers_thread_and_can_stop_all_the_runs(shared_runs):
    heard = set()

    def progress(*_):
        heard.add(threading.current_thread())
        if shared_runs:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        onnxstep.compare(layers(), layers(range(LAYERS)), WIDE, progress=progress)
    assert heard == {threading.current_thread()}
    assert len(shared_runs) == 1


def test_a_users_kernel_is_never_called_from_another_thread(shared_runs, monkeypatch):
    callers = set()
    monkeypatch.setitem(registry._kernels, ("", "Neg"), [*registry.kernels_for("", "Neg")])

    @onnxstep.op("Neg")
    def negate(x):
        callers.add(threading.current_thread())
        return -x

    found = onnxstep.compare(layers(last="Neg"), layers(range(LAYERS), "Neg"), WIDE)
    assert len(found.culprits) == LAYERS
    assert callers == {threading.current_thread()}
