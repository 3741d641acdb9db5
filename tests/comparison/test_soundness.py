"""Whenever onnxruntime's outputs for two models really differ, the verdict is not a match."""

import copy
import os

import numpy as np
import pytest

import onnxstep
from tests.builders import run_onnxruntime
from tests.comparison.random_graphs import HARMFUL, HARMLESS, changed, info, pick, random_model

SEEDS = range(int(os.environ.get("ONNXSTEP_SEEDS", "12")))


def really_differ(ours, theirs):
    """Outputs may come in any order, since renamed ones are paired by value."""

    def is_same(a, b):
        a, b = np.float64(a), np.float64(b)
        scale = np.abs(a[np.isfinite(a)]).max(initial=0)
        return a.shape == b.shape and np.allclose(a, b, 0, 3e-3 * scale + 1e-6, equal_nan=True)

    return not all(any(is_same(a, b) for b in theirs) for a in ours)


def dump_of(model, feed, rng):
    """Return some of a model's tensors from onnxruntime, with all of its outputs."""
    exposed, outputs = copy.deepcopy(model), [each.name for each in model.graph.output]
    share = pick(rng, [0, 0.5, 1])
    inner = [
        x.output[0] for x in model.graph.node if x.output[0] not in outputs and rng.random() < share
    ]
    exposed.graph.output.extend(map(info, inner))
    values = dict(zip([*outputs, *inner], run_onnxruntime(exposed, feed), strict=True))
    return {name: values[name] for name in (*inner, *outputs)}


def verdict(model, other, feed):
    try:
        with onnxstep.compare(model, other, feed) as found:
            return found.verdict
    except onnxstep.Error as error:
        return f"error: {error}"


@pytest.mark.parametrize("change", HARMFUL)
def test_a_change_that_shows_in_the_outputs_is_never_a_match(change):
    shown = 0
    for seed in SEEDS:
        rng = np.random.default_rng([seed, HARMFUL.index(change)])
        model, feed = random_model(rng)
        other = changed(model, rng, change, *HARMLESS[: rng.integers(2)])
        ours = run_onnxruntime(model, feed)
        if really_differ(ours, run_onnxruntime(other, feed)):
            shown += 1
            assert verdict(model, other, feed) != "match", seed
            dump = dump_of(other, feed, rng)
            # A dump owes only what it holds, and may hold an output under an inner tensor's name.
            names = [each.name for each in model.graph.output]
            if names == [each.name for each in other.graph.output]:
                assert verdict(model, dump, feed) != "match", seed
    assert shown


@pytest.mark.parametrize("harm", ["negated", "nan", "zeros", "one element", "gain", "shape", "row"])
def test_a_dump_with_a_spoilt_output_is_never_a_match(harm):
    for seed in SEEDS:
        rng = np.random.default_rng([seed, 100])
        model, feed = random_model(rng)
        dump, name = dump_of(model, feed, rng), model.graph.output[0].name
        y = dump.pop(name)
        spoilt = {
            "negated": -y,
            "nan": np.where(np.eye(8), np.nan, y),
            "zeros": y * 0,
            "one element": y + (np.arange(64).reshape(8, 8) == 9) * np.abs(y).max() / 10,
            "gain": y * 1.01,
            "shape": y.reshape(4, 16),
            "row": y[::-1],
        }[harm].astype(np.float32)
        key = pick(rng, [name, name.upper(), "output"] + ["logits"] * (harm != "shape"))
        # Under a strange name, it may well be one of our inner tensors.
        inner = onnxstep.Session(model, feed)
        inner.resume()
        alike = [inner.tensor(x.output[0]) for x in model.graph.node] if key == "logits" else [y]
        if really_differ([spoilt], alike):
            assert verdict(model, dump | {key: spoilt}, feed) != "match", seed


@pytest.mark.parametrize("change", HARMLESS)
def test_a_healthy_pair_is_a_match(change):
    for seed in SEEDS:
        rng = np.random.default_rng([seed, 200 + HARMLESS.index(change)])
        model, feed = random_model(rng)
        other = changed(model, rng, change)
        assert verdict(model, other, feed) == "match", seed
        assert verdict(model, dump_of(model, feed, rng), feed) == "match", seed
