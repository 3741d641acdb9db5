"""No healthy real model fails a check, and PyTorch's exporters are caught baking sizes in."""

import numpy as np
import onnx
import pytest

import onnxstep
from benchmarks import zoo
from tests.builders import run_onnxruntime

pytestmark = pytest.mark.real

# With the checks that must have been made, and not skipped.
HEALTHY = {
    "minilm": "open_sizes batch padding runtime float16",
    "minilm-int8": "open_sizes runtime",
    "resnet50": "runtime float16",
    "t5": "padding runtime",
    "vit": "runtime",
    "ppocr": "open_sizes batch runtime",
    "piper": "open_sizes runtime",
    "kokoro": "open_sizes runtime",
    "silero": "open_sizes batch runtime",
    "smollm2_builder": "open_sizes batch padding cache runtime",
}


@pytest.mark.parametrize("name", HEALTHY)
def test_no_check_fails(name):
    found = onnxstep.check(zoo.path(name))
    assert found.verdict == "ok", str(found)
    assert {found[each].status for each in HEALTHY[name].split()} == {"passed"}, str(found)


def export(path, dynamo, batch, length):
    """Export attention whose view takes its batch and its length from two functions."""
    import torch

    class Attention(torch.nn.Module):
        def forward(self, x):
            rows, tokens, width = x.shape
            heads = x.view(batch(rows), length(tokens), 2, 8).transpose(1, 2)
            mixed = (heads @ heads.transpose(2, 3)).softmax(-1) @ heads
            return mixed.transpose(1, 2).reshape(rows, tokens, width)

    axes = {0: "batch", 1: "length"}
    free = {"dynamic_shapes": [dict.fromkeys(axes, torch.export.Dim.AUTO)]}
    options = free if dynamo else {"dynamic_axes": {"x": axes}}
    example = torch.randn(2, 16, 16)
    torch.onnx.export(
        Attention().eval(), (example,), path, input_names=["x"], dynamo=dynamo, **options
    )
    model = onnx.load(path)
    for axis, name in axes.items():  # as people do when the exporter has fixed an axis
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    return model


def same(size):
    return size


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize(
    ("batch", "length"), [(same, same), (same, lambda _: 16), (lambda _: 1, lambda _: -1)]
)
def test_open_sizes_fails_just_where_onnxruntime_goes_wrong(dynamo, batch, length, tmp_path):
    model = export(tmp_path / "model.onnx", dynamo, batch, length)
    x = np.random.default_rng(0).standard_normal((3, 21, 16), np.float32)
    try:
        [whole], [alone] = (run_onnxruntime(model, {"x": each}) for each in (x, x[:1]))
        is_right = np.allclose(whole[:1], alone, atol=1e-5)
    except Exception:
        is_right = False
    found = onnxstep.check(model)["open_sizes"]
    assert is_right == (batch is length)
    assert found.status == ("passed" if is_right else "failed")
    assert is_right or "(Reshape) has a size baked into the constant" in found.message
