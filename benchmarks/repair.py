"""Repairing real quantised models, beside NNCF's accuracy-aware quantiser.

Each copy is made by a real tool, and repaired by one `onnxstep.repair`. Every figure is then
measured here, in onnxruntime as deployed. "Other inputs" are ones that neither the quantiser nor
the repair has seen. Times are of the whole call. NNCF takes every core, and so do we unless
BLAS is held to one thread, as `python -m benchmarks` holds it.

python -m benchmarks.repair [--all]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import onnxstep
from benchmarks import zoo
from benchmarks.reporting import at_most, print_table
from benchmarks.variants import VARIANTS, Feed

Measure = Callable[[Sequence[np.ndarray], Sequence[np.ndarray], Sequence[Feed]], float]
Row = tuple[list[str], float]  # its cells, and its seconds

PHOTOS = (
    "chelsea",
    "astronaut",
    "coffee",
    "rocket",
    "camera",
    "immunohistochemistry",
    "retina",
    "horse",
)
SUBJECTS = [
    "The old bridge",
    "A quiet student",
    "Our new printer",
    "That storm",
    "The committee",
    "Her dog",
]
ENDINGS = [
    "was closed for repairs last winter.",
    "surprised everyone in the village.",
    "is mentioned twice in the report, but never by name.",
    "made a terrible noise.",
    "will be on the news tonight.",
    "costs more than we expected to pay.",
]
PROMPT = "The capital of France is"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="add the slower cases")
    is_all = parser.parse_args().all
    with tempfile.TemporaryDirectory() as name:
        rows = _resnet(folder := Path(name))
        if is_all:
            rows += [_resnet_on_many(folder), _minilm(folder), *_smollm2(folder)]
    header = ["Copy, and goal", "Before", "After", "On other inputs", "Size", "Regions", "Time"]
    cells = [[*row, f"{seconds:.1f} s"] for row, seconds in rows]
    print_table("Repairs, measured in onnxruntime", header, cells)
    print(f"\nOur time ÷ NNCF's: {at_most(rows[0][1] / rows[1][1], 0.333)}")


def _resnet(folder: Path) -> list[Row]:
    model, copy, feed = zoo.path("resnet50"), folder / "qdq.onnx", _crops(PHOTOS[:1], 1, 0)[0]
    VARIANTS["qdq_channels"](model, feed, copy)
    label = "ResNet-50 QDQ, one photo, 35 dB"
    return [_row(label, model, copy, [feed], [], _sqnr, target=35), _nncf(model, copy, feed)]


def _nncf(model: Path, copy: Path, feed: Feed) -> Row:
    os.environ["NNCF_CI"] = "1"  # or it sends telemetry
    import nncf

    ours, data, start = _outputs(model, [feed]), nncf.Dataset([feed]), time.perf_counter()

    def validate(candidate: onnx.ModelProto, _: object) -> float:
        return min(_sqnr(ours, _outputs(candidate.SerializeToString(), [feed]), []), 100)

    result = nncf.quantize_with_accuracy_control(
        onnx.load(model), data, data, validate, max_drop=100 - 35, subset_size=1
    )
    seconds, db = time.perf_counter() - start, validate(result, None)
    size = _size_text(result.ByteSize(), _size(copy))
    return ["The same by NNCF, from the original", "", f"{db:.1f}", "", size, ""], seconds


def _resnet_on_many(folder: Path) -> Row:
    model, copy = zoo.path("resnet50"), folder / "qdq8.onnx"
    VARIANTS["qdq_channels"](model, _crops(PHOTOS, 1, 0), copy)
    feeds = _crops(PHOTOS, 1, 1), _crops(PHOTOS, 3, 2)
    return _row("ResNet-50 QDQ, 8 photos, 25 dB", model, copy, *feeds, _sqnr, target=25)


def _minilm(folder: Path) -> Row:
    model, copy = zoo.path("minilm"), folder / "dynamic.onnx"
    VARIANTS["dynamic"](model, {}, copy, per_channel=True, reduce_range=True)
    texts = [[f"{subject} {end}" for end in ENDINGS] for subject in SUBJECTS]
    tokenizer = f"hf://{zoo.MINILM}/tokenizer.json"
    feeds = [onnxstep.read_inputs(model, text=each, tokenizer=tokenizer) for each in texts]
    goal = {"metric": "embedding", "target": 0.998}
    label = "MiniLM dynamic, embedding cosine 0.998"
    return _row(label, model, copy, feeds, [zoo.inputs("minilm")], _embedding, **goal)


def _smollm2(folder: Path) -> list[Row]:
    model, copy = zoo.path("smollm2_builder_fp32"), zoo.path("smollm2_builder")
    prompts = [" ".join([x, *end.split()[:3]]) for x in SUBJECTS[:4] for end in ENDINGS]
    one, *many = (_prompt(model, each) for each in (PROMPT, *prompts))
    rows = []
    for label, feeds, others in (
        ("one prompt", [one], many),
        ("12 prompts", many[::2], many[1::2]),
    ):
        before = _divergence(_outputs(model, feeds), _outputs(copy, feeds), feeds)
        goal = {"metric": "kl", "focus": "logits[:, -1]", "target": before / 2}
        label = f"SmolLM2 4-bit, {label}, half the last token's KL"
        rows.append(_row(label, model, copy, feeds, others, _divergence, folder, **goal))
    return rows


def _row(
    label: str,
    model: Path,
    copy: Path,
    feeds: list[Feed],
    others: list[Feed],
    measure: Measure,
    folder: Path | None = None,
    **goal: Any,
) -> Row:
    file, start = (folder or copy.parent) / "repaired.onnx", time.perf_counter()
    found = onnxstep.repair(model, copy, samples=feeds, output=file, **goal)
    seconds = time.perf_counter() - start

    def both(inputs: list[Feed]) -> list[str]:
        ours = _outputs(model, inputs)
        values = (measure(ours, _outputs(each, inputs), inputs) for each in (copy, file))
        return [f"{x:.1f}" if measure is _sqnr else f"{x:.4f}" for x in values]

    before, after = both(feeds)
    size = _size_text(found.file_bytes, _size(copy))
    after += "" if found.reached else " **missed**"
    elsewhere = " to ".join(both(others)) if others else ""
    return [label, before, after, elsewhere, size, str(len(found.restored))], seconds


def _crops(names: Sequence[str], count: int, seed: int) -> list[Feed]:
    """Of scikit-image's sample photographs. The seed 0 gives each photograph whole."""
    from PIL import Image, ImageOps
    from skimage import data

    rng, feeds = np.random.default_rng(seed), []
    for name in (each for each in names for _ in range(count)):
        picture = Image.fromarray(getattr(data, name)()).convert("RGB")
        bleed, centre = (
            rng.uniform(0, 0.2) * bool(seed),
            tuple(rng.random(2)) if seed else (0.5, 0.5),
        )
        pixels = np.asarray(ImageOps.fit(picture, (224, 224), bleed=bleed, centering=centre)) / 255
        pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        feeds.append({"pixel_values": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], "f")})
    return feeds


def _prompt(model: Path, text: str) -> Feed:
    from tokenizers import Tokenizer

    ids = np.array([Tokenizer.from_file(str(model.with_name("tokenizer.json"))).encode(text).ids])
    past = {name: x[:, :, :0] for name, x in zoo.inputs("smollm2_builder").items() if x.ndim == 4}
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), **past}


def _outputs(model: Path | bytes, feeds: Sequence[Feed]) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model, options)
    return [session.run(None, feed)[0].astype(np.float64) for feed in feeds]


def _sqnr(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], _: Sequence[Feed]) -> float:
    pairs = zip(ours, theirs, strict=True)
    return min(
        10 * np.log10(np.square(a).sum() / max(np.square(a - b).sum(), 1e-30)) for a, b in pairs
    )


def _embedding(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], feeds: Sequence[Feed]
) -> float:
    masks = [feed["attention_mask"][..., None] for feed in feeds]
    a, b = (
        np.vstack([(x * m).sum(1) for x, m in zip(side, masks, strict=True)])
        for side in (ours, theirs)
    )
    return float(np.mean((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)))


def _divergence(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], _: Sequence[Feed]
) -> float:
    a, b = (
        np.array([x[0, -1] - np.logaddexp.reduce(x[0, -1]) for x in side])
        for side in (ours, theirs)
    )
    return float((np.exp(a) * (a - b)).sum(1).mean())


def _size(model: Path) -> int:
    return sum(each.stat().st_size for each in model.parent.glob(f"{model.name}*"))


def _size_text(size: int, before: int) -> str:
    return f"{size / 1e6:.1f} MB, {size / before:.3f}×"


if __name__ == "__main__":
    main()
