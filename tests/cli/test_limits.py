"""Models that ask for too much end in a sentence, in a process with capped memory and time."""

import onnx
import pytest

from tests.builders import f32, i64, parse
from tests.cli.running import spawn

resource = pytest.importorskip("resource")

MEMORY_CAP, SECONDS_CAP = 3 << 30, 120
SPREAD = "g (float[1] x) => (float[] y) { [grow] y = Expand(x, size) }"
ENDLESS = """g (float[1] x) => (float[1] y) {
    [repeat] y = Loop("", "", x) <body = b (int64 i, bool go, float[1] a) => (bool go, float[1] c) {
        c = Add(a, one)
    }>
}"""
RECURSIVE = """g (float[1] x) => (float[1] y) { [call] y = local.Again(x) }
<domain: "local", opset_import: ["local": 1]> Again (a) => (b) { b = local.Again(a) }"""


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (parse(SPREAD, size=i64([2**20, 2**20])), ["'grow'", "4.4 TB"]),
        (parse(SPREAD, size=i64([2**30])), ["'grow'", "4.3 GB"]),  # only the cap forbids this one
        (parse(ENDLESS, one=f32(1)), ["'repeat'", "250,000 iterations", "--max-iterations"]),
        (parse(RECURSIVE), ["Again", "is recursive"]),
    ],
    ids=["terabytes", "beyond the cap", "endless loop", "recursion"],
)
def test_a_runaway_model_is_stopped_at_its_node(model, words, tmp_path):
    onnx.save(model, tmp_path / "model.onnx")
    result = spawn("run", tmp_path / "model.onnx", preexec_fn=cap_memory, timeout=SECONDS_CAP)
    assert result.status == 2
    assert [word for word in words if word not in result.err] == [], result.err
    assert "Traceback" not in result.err
