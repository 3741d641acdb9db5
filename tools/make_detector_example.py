"""Train the built-in detector and quantise it: `python tools/make_detector_example.py`.

Needs torch and onnxruntime. Its head is YOLO's: boxes in pixels beside scores, in one tensor.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from torch import nn

TARGET = Path(__file__).parents[1] / "assets" / "examples" / "detector.onnx"
HEIGHT, WIDTH, CELL, POOL = 384, 640, 32, 8
COLOURS = {"ball": (0.9, 0.3, 0.25), "box": (0.25, 0.5, 0.9), "kite": (0.95, 0.8, 0.2)}


def scene(rng: np.random.Generator, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a picture with a pixel for every `step`, and the head's right answer for it."""
    y, x = np.mgrid[step / 2 : HEIGHT : step, step / 2 : WIDTH : step]
    picture = np.tile(0.15 + 0.15 * np.floor(y / HEIGHT * 8) / 8, (3, 1, 1))
    truth = np.zeros((7, HEIGHT // CELL, WIDTH // CELL))
    for column in rng.permutation(4)[: rng.integers(2, 5)]:
        kind, size = rng.integers(3), rng.uniform(70, 130)
        cx, cy = 160 * column + rng.uniform(70, 90), rng.uniform(90, HEIGHT - 70)
        dx, dy = abs(x - cx), abs(y - cy)
        inside = (np.hypot(dx, dy), np.maximum(dx, dy), dx + dy)[kind] < size / 2
        picture[:, inside] = np.array(list(COLOURS.values())[kind])[:, None]
        truth[:, int(cy // CELL), int(cx // CELL)] = [cx, cy, size, size, *np.eye(3)[kind]]
    return picture.astype(np.float32), truth.astype(np.float32)


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = [(3, 8, 2), (8, 16, 2), (16, 16, 1), (16, 16, 1)]
        convs = (nn.Conv2d(a, b, 3, stride, 1) for a, b, stride in sizes)
        self.body = nn.Sequential(*(layer for conv in convs for layer in (conv, nn.ReLU())))
        self.boxes, self.scores = nn.Conv2d(16, 4, 1), nn.Conv2d(16, 3, 1)
        y, x = torch.meshgrid(*(torch.arange(n // CELL) for n in (HEIGHT, WIDTH)), indexing="ij")
        self.register_buffer("grid", CELL * (torch.stack([x, y, 0 * x + 2.5, 0 * x + 2.5]) + 0.5))

    def head(self, small: torch.Tensor) -> torch.Tensor:
        features = self.body(small)
        return torch.cat(
            [self.boxes(features) * CELL + self.grid, self.scores(features).sigmoid()], 1
        )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.head(nn.functional.avg_pool2d(image, POOL)).reshape(1, 7, -1)


def train(rng: np.random.Generator) -> Detector:
    torch.manual_seed(0)
    net = Detector()
    optimiser = torch.optim.AdamW(net.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=1500)
    for _ in range(1500):
        pictures, truth = (
            torch.tensor(np.stack(x))
            for x in zip(*(scene(rng, POOL) for _ in range(8)), strict=True)
        )
        made, is_object = net.head(pictures), truth[:, 2:3] > 0
        loss = 30 * nn.functional.binary_cross_entropy(made[:, 4:], truth[:, 4:])
        loss += (
            ((made[:, :4] - truth[:, :4]).abs() * is_object).sum() / is_object.sum() / (4 * CELL)
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return net.eval()


class Calibration(CalibrationDataReader):
    def __init__(self, rng: np.random.Generator) -> None:
        self._feeds = ({"image": scene(rng, 1)[0][None]} for _ in range(8))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def main() -> None:
    rng = np.random.default_rng(0)
    net, image = train(rng), scene(np.random.default_rng(4), 1)[0][None]
    names = {"input_names": ["image"], "output_names": ["predictions"]}
    torch.onnx.export(net, (torch.tensor(image),), TARGET, dynamo=False, opset_version=18, **names)
    model = onnx.load(TARGET)
    model.doc_string = "Finds balls, boxes and kites in a drawn picture."
    onnx.helper.set_model_props(model, {"names": str(dict(enumerate(COLOURS)))})
    onnx.save(model, TARGET)
    np.savez_compressed(TARGET.with_suffix(".npz"), image=image)
    unsigned = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
    quantize_static(TARGET, TARGET.with_stem("detector_int8"), Calibration(rng), **unsigned)


if __name__ == "__main__":
    main()
