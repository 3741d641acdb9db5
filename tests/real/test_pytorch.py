"""A PyTorch module, recorded or live, against its export."""

import numpy as np
import pytest

import onnxstep

pytestmark = [pytest.mark.real, pytest.mark.filterwarnings("ignore")]


def network():
    import torch
    from torch import nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Conv2d(4, 4, 3, padding=1), nn.Conv2d(4, 4, 1)
            self.norm, self.relu = nn.BatchNorm2d(4), nn.ReLU(inplace=True)
            self.norm.running_var += 1

        def forward(self, x):
            return self.relu(self.second(self.relu(self.norm(self.first(x)))) + x)

    torch.manual_seed(0)
    module = nn.Sequential(Block(), nn.Sequential(Block(), Block()), nn.Dropout(), nn.Flatten())
    return module, torch.randn(2, 4, 6, 6)


@pytest.mark.parametrize("dynamo", [False, True])
def test_a_recording_matches_its_export_and_shows_a_changed_layer(dynamo, tmp_path):
    import torch

    module, x = network()
    model, dump = tmp_path / "model.onnx", tmp_path / "dump.npz"
    torch.onnx.export(module.eval(), (x,), model, dynamo=dynamo)
    onnxstep.record_torch(module.train(), dump, x)
    report = onnxstep.compare(model, dump)
    assert report.verdict == "match"
    assert report.counts["match"] >= 13
    module[1][0].second.weight.data *= -1
    onnxstep.record_torch(module, dump, x)
    report = onnxstep.compare(model, dump)
    (culprit,) = report.culprits
    assert culprit.ops == ("Conv",)
    np.testing.assert_array_equal(report.theirs(culprit.tensors[0]), np.load(dump)["1.0.second"])


def test_the_module_is_left_as_it_was(tmp_path):
    module, x = network()
    result = onnxstep.record_torch(module, tmp_path / "dump.npz", x)
    saved = np.load(tmp_path / "dump.npz")
    np.testing.assert_array_equal(saved["output"], result)
    assert saved["0.norm"].min() < 0 <= saved["0.relu"].min()  # although the ReLU is in place
    assert "0.relu#1" in saved
    assert all(part.training and not part._forward_hooks for part in module.modules())


def test_only_a_module_can_be_recorded(tmp_path):
    with pytest.raises(onnxstep.Error, match="Can't record a str"):
        onnxstep.record_torch("model.pt", tmp_path / "dump.npz")


def functional():
    import torch
    from torch import nn

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv, self.out, self.slope = nn.Linear(8, 24), nn.Linear(8, 8), 0.1

        def forward(self, x, bias, scaled=True):
            q, k, v = self.qkv(x).chunk(3, -1)
            scores = q @ k.transpose(1, 2) * (0.35 if scaled else 1)
            mixed = scores.softmax(-1) @ v + bias
            bent = nn.functional.leaky_relu(mixed, self.slope)
            return self.out(torch.tanh(bent) + x)

    torch.manual_seed(0)
    return Attention().eval(), (torch.randn(2, 6, 8), torch.randn(8))


@pytest.mark.parametrize("dynamo", [False, True])
def test_a_live_module_is_blamed_by_the_node_and_its_line(dynamo, tmp_path):
    import torch

    (module, arguments), model = functional(), tmp_path / "model.onnx"
    torch.onnx.export(module, arguments, model, input_names=["a", "b"], dynamo=dynamo)
    x, bias = arguments
    for inputs in (arguments, {"bias": bias, "x": x}, {"a": x.numpy(), "b": bias}, None):
        assert onnxstep.compare(model, module, inputs).verdict == "match"
    module.slope = 0.3
    (culprit,) = onnxstep.compare(model, module, arguments).culprits
    assert culprit.ops == ("LeakyRelu",)
    assert culprit.source.startswith("test_pytorch.py:")
    assert culprit.source.endswith(": bent = nn.functional.leaky_relu(mixed, self.slope)")


@pytest.mark.parametrize(
    ("forward", "op"),
    [
        (lambda x: x.tanh().sum(1) / len(x[0]), "Div"),
        (lambda x: x.tanh().reshape(len(x), len(x[0]) * 4), "Reshape"),
        (lambda x: x.tanh().sum(1) / x.shape[1], None),
    ],
)
def test_another_size_finds_what_tracing_baked_in(forward, op, tmp_path):
    import torch

    module = type("Net", (torch.nn.Module,), {"forward": lambda self, x: forward(x)})()
    x, model = torch.randn(2, 6, 4), tmp_path / "model.onnx"
    axes = {"x": {1: "length"}}
    torch.onnx.export(module, (x,), model, input_names=["x"], dynamic_axes=axes, dynamo=False)
    found = onnxstep.compare(model, module, x)
    assert [each.ops[-1] for each in found.culprits] == [op] * bool(op)
    assert "'length' at 11, and not 6" in (found.summary if op else found.notes[-1])


def test_a_module_that_fails_is_an_error_that_says_why(tmp_path):
    import torch

    (module, arguments), model = functional(), tmp_path / "model.onnx"
    torch.onnx.export(module, arguments, model, dynamo=False)
    with pytest.raises(onnxstep.Error, match="The PyTorch module fails: TypeError"):
        onnxstep.compare(model, torch.nn.Linear(8, 8))
