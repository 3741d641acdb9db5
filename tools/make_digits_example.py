"""Train the built-in digit classifier: `python tools/make_digits_example.py`.

Needs torch and scikit-learn. The data is scikit-learn's copy of "Optical Recognition of
Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning Repository, CC BY 4.0).
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from sklearn.datasets import load_digits
from torch import nn

TARGET = Path(__file__).parents[1] / "assets" / "examples" / "digits.onnx"
TRAINING = 1400  # the other 397 digits are held out
CREDIT = "Optical Recognition of Handwritten Digits, E. Alpaydin and C. Kaynak, UCI, CC BY 4.0"


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 12, 3, padding=1)
        self.conv2 = nn.Conv2d(12, 12, 3, padding=1)
        self.conv3 = nn.Conv2d(12, 24, 3, padding=1)
        self.scores = nn.Linear(24 * 2 * 2, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x = self.conv1(image).relu()
        x = nn.functional.max_pool2d((x + self.conv2(x)).relu(), 2)
        x = nn.functional.max_pool2d(self.conv3(x).relu(), 2)
        return self.scores(x.flatten(1))


def train(images: torch.Tensor, labels: torch.Tensor) -> Classifier:
    torch.manual_seed(0)
    net = Classifier()
    optimiser = torch.optim.AdamW(net.parameters(), 3e-3)
    for _ in range(30):
        for batch in torch.randperm(len(images)).split(32):
            optimiser.zero_grad()
            nn.functional.cross_entropy(net(images[batch]), labels[batch]).backward()
            optimiser.step()
    return net.eval()


def to_onnx(net: Classifier, accuracy: float) -> onnx.ModelProto:
    window = "<kernel_shape = [2, 2], strides = [2, 2]>"
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 18], producer_name: "onnxstep">
        digits (float[batch, 1, 8, 8] image) => (float[batch, 10] probabilities) {{
            [conv1] conv1_out = Conv<pads = [1, 1, 1, 1]>(image, conv1_weight, conv1_bias)
            [relu1] relu1_out = Relu(conv1_out)
            [conv2] conv2_out = Conv<pads = [1, 1, 1, 1]>(relu1_out, conv2_weight, conv2_bias)
            [skip] skip_out = Add(relu1_out, conv2_out)
            [relu2] relu2_out = Relu(skip_out)
            [pool1] pool1_out = MaxPool{window}(relu2_out)
            [conv3] conv3_out = Conv<pads = [1, 1, 1, 1]>(pool1_out, conv3_weight, conv3_bias)
            [relu3] relu3_out = Relu(conv3_out)
            [pool2] pool2_out = MaxPool{window}(relu3_out)
            [flatten] features = Flatten(pool2_out)
            [scores] logits = Gemm<transB = 1>(features, scores_weight, scores_bias)
            [softmax] probabilities = Softmax(logits)
        }}""")
    for name, weight in net.state_dict().items():
        tensor = onnx.numpy_helper.from_array(weight.numpy(), name.replace(".", "_"))
        model.graph.initializer.append(tensor)
    model.doc_string = "Tells which digit an 8×8 picture shows. The example's input is a 3."
    onnx.helper.set_model_props(model, {"data": CREDIT, "held-out accuracy": f"{accuracy:.1%}"})
    return model


def main() -> None:
    digits = load_digits()
    images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32)
    labels = torch.tensor(digits.target)
    net = train(images[:TRAINING], labels[:TRAINING])
    accuracy = (net(images[TRAINING:]).argmax(1) == labels[TRAINING:]).float().mean().item()
    onnx.save(to_onnx(net, accuracy), TARGET)
    three = images[TRAINING:][labels[TRAINING:] == 3][:1]
    np.savez(TARGET.with_suffix(".npz"), image=three.numpy())
    print(f"Held-out accuracy: {accuracy:.1%}")


if __name__ == "__main__":
    main()
