"""Healthy real models raise no alarm against onnxruntime, and a comparison keeps to its budget."""

import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import onnxstep
from benchmarks import zoo

pytestmark = pytest.mark.real


@pytest.mark.parametrize("name", ["resnet50", "minilm", "t5", "piper", "kokoro", "smollm2"])
def test_no_alarm(name):
    with onnxstep.compare(zoo.path(name), "onnxruntime", zoo.inputs(name)) as found:
        assert found.verdict == "match", found.summary
        assert found.counts["unchecked"] <= len(found.tensors) / 100


def peak_memory(*words):
    """Return the most that a command and its children held, without the files that they map."""
    process = psutil.Popen(
        [sys.executable, "-m", "onnxstep_app", *words], stdout=subprocess.DEVNULL
    )
    peak = 0
    while process.poll() is None:
        try:
            family = [each.memory_info() for each in (process, *process.children())]
            peak = max(peak, sum(each.rss - getattr(each, "shared", 0) for each in family))
        except psutil.Error:
            pass
        time.sleep(0.05)
    assert process.wait() == 0
    return peak


def test_a_comparison_keeps_within_its_memory(tmp_path):
    """Beside one sentence's baseline, 16 make several times the budget in tensors on each side."""
    peaks = []
    for count in (1, 16):
        inputs = {
            name: np.resize(x, (count, x.shape[1])) for name, x in zoo.inputs("minilm").items()
        }
        np.savez(tmp_path / "inputs.npz", **inputs)
        words = ["compare", zoo.path("minilm"), "--against", "onnxruntime", "--memory", "100MB"]
        peaks.append(peak_memory(*words, "-i", tmp_path / "inputs.npz"))
    assert peaks[1] - peaks[0] < 100e6, peaks
