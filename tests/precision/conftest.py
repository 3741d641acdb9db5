"""Runs `onnxstep precision` on a model that a test has built."""

import numpy as np
import onnx
import pytest

from tests.cli.running import call


@pytest.fixture
def study(tmp_path, capsys):
    """Return the JSON report. The exit status must agree with its verdict."""

    def run(model, feed, *options):
        onnx.save(model, tmp_path / "model.onnx")
        np.savez(tmp_path / "feed.npz", **feed)
        inputs = ["-i", tmp_path / "feed.npz"] * bool(feed)
        result = call(capsys, "precision", tmp_path / "model.onnx", *inputs, "--json", *options)
        assert result.status != 2, result.err
        assert result.status == ["ok", "degraded"].index(result.json["verdict"])
        return result.json

    return run
