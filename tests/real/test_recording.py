"""A PyTorch module's recorded activations align with its export."""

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
