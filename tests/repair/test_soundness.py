"""Whatever was done to a random graph, its repair gives the original's outputs in onnxruntime."""

import os

import numpy as np
import onnx
import pytest

import onnxstep
from tests.builders import run_onnxruntime
from tests.comparison import random_graphs as graphs

SEEDS = range(int(os.environ.get("ONNXSTEP_SEEDS", "5")))
CHANGES = [
    graphs.change_operator,
    graphs.change_attribute,
    graphs.change_weight,
    graphs.change_wiring,
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_graph_is_put_right(change, tmp_path):
    needed = 0
    for seed in SEEDS:
        rng = np.random.default_rng([seed, CHANGES.index(change), 7])
        model, feed = graphs.random_model(rng)
        copy = graphs.changed(model, rng, change, change, *graphs.HARMLESS[1 : rng.integers(1, 4)])
        found = onnxstep.repair(model, copy, feed, target=100, output=tmp_path / f"{seed}.onnx")
        assert found.reached, seed
        needed += bool(found.restored)
        ours, theirs = (run_onnxruntime(x, feed) for x in (model, onnx.load(found.saved)))
        for a, b in zip(ours, theirs, strict=True):
            assert np.allclose(a, b, atol=1e-3 * np.abs(a).max(), equal_nan=True), seed
    assert needed
