"""Whether our first culprit is the best one to put right, in pairs made by real tools.

Each region of the copy is replaced in turn by the original's nodes, and onnxruntime measures the
outputs: the SQNR of the worst, on real tokens where there is an attention mask. Our first culprit
is put right in the same way. The regions come from the tools' own names, not from our alignment,
and their figures are kept beside the model, so only the first run is slow.

The copy is also made again by the real quantiser, with the first names of `nodes_to_exclude`.
"""

import hashlib
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx
import onnxruntime

import onnxstep
from benchmarks import splicing, zoo
from benchmarks.reporting import at_most, print_table
from benchmarks.variants import VARIANTS, Feed

T = TypeVar("T")

TARGET_DB = 1.0
EXCLUDED = 5

LOSSY = {
    "resnet50_photo-qdq_channels": "ResNet-50, QDQ per channel",
    "resnet50_photo-qdq": "ResNet-50, QDQ per tensor",
    "resnet50_photo-qoperator": "ResNet-50, QOperator",
    "ppocr-prepared-qdq_channels": "PP-OCR detector, QDQ",
    "ppocr-prepared-qoperator": "PP-OCR detector, QOperator",
    "ppocr-prepared-dynamic": "PP-OCR detector, dynamic",
    "minilm-int8": "MiniLM, its published int8 copy",
    "minilm-dynamic": "MiniLM, dynamic",
    "minilm-opset17-prepared-qdq_products": "MiniLM, QDQ of the products",
    "minilm-4bit": "MiniLM, 4 bits",
    "t5-dynamic": "T5 encoder, dynamic",
    "t5-qdq_products": "T5 encoder, QDQ of the products",
    "t5-4bit": "T5 encoder, 4 bits",
}
HARMLESS = {
    "minilm-slim": "MiniLM, onnxslim",
    "ppocr-slim": "PP-OCR detector, onnxslim",
    "minilm-fused": "MiniLM, the transformer optimiser",
    "minilm-fp16": "MiniLM, onnxruntime's float16 converter",
    "resnet50_photo-fp16_common": "ResNet-50, onnxconverter-common's float16",
}


class Pair:
    """A model of the zoo and one of its variants, measured in onnxruntime."""

    def __init__(self, name: str) -> None:
        base = name.partition("-")[0]
        self.name, self.feed = name, zoo.inputs(base)
        self.original, self.copy = zoo.path(base), zoo.path(name)
        self._expected = _outputs(onnx.load(self.original), self.feed)

    def compare(self, other: object = None) -> onnxstep.Comparison:
        mask = "attention_mask" if "attention_mask" in self.feed else None
        return onnxstep.compare(self.original, other or self.copy, self.feed, mask=mask)

    def splicer(self) -> splicing.Splicer:
        return splicing.Splicer(onnx.load(self.original), onnx.load(self.copy))

    def sqnr(self, model: onnx.ModelProto) -> float:
        real = self.feed["attention_mask"] != 0 if "attention_mask" in self.feed else ...
        pairs = zip(self._expected, _outputs(model, self.feed), strict=True)
        return min(_sqnr(ours[real], theirs[real]) for ours, theirs in pairs)

    def brute_force(self) -> dict[str, float]:
        """Return the outputs' SQNR with each region put right, by its last tensor."""

        def measure() -> dict[str, float]:
            splicer = self.splicer()
            return {name: self.sqnr(splicer.restored([name])) for name in splicer.regions()}

        return self._kept("regions", "", measure)

    def without(self, names: list[str]) -> tuple[float, float]:
        """Quantise again without some nodes. Returns the SQNR, and how many times larger it is."""

        def measure() -> tuple[float, float]:
            source, _, variant = self.name.rpartition("-")
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, "model.onnx")
                VARIANTS[variant](zoo.path(source), self.feed, file, nodes_to_exclude=names)
                return self.sqnr(onnx.load(file)), file.stat().st_size / self.copy.stat().st_size

        return self._kept("without", repr(names), measure)

    def _kept(self, kind: str, key: str, measure: Callable[[], T]) -> T:
        digest = hashlib.sha256(self.copy.read_bytes())
        digest.update(b"".join(value.tobytes() for value in self.feed.values()) + key.encode())
        file = zoo.CACHE / self.name / f"{kind}-{digest.hexdigest()[:12]}.json"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(measure()))
        return json.loads(file.read_text())


def main() -> None:
    header = ["Pair", "Regions", "As made", "Ours", "The best", "Short by", "Rank"]
    header += [f"{EXCLUDED} names left out", "Size"]
    rows = [[label, *_lossy(Pair(name))] for name, label in LOSSY.items()]
    print_table(
        "The outputs' SQNR in dB, with one region put right or some nodes left out", header, rows
    )
    rows = [[label, *_harmless(Pair(name))] for name, label in HARMLESS.items()]
    print_table("Pairs that should match", ["Pair", "As made", "Verdict"], rows)


def _lossy(pair: Pair) -> list[object]:
    truth, splicer = pair.brute_force(), pair.splicer()
    with pair.compare() as report:
        culprit, names = report.culprits[0], report.nodes_to_exclude[:EXCLUDED]
    best = max(truth, key=truth.__getitem__)
    ours = pair.sqnr(splicer.restored(culprit.tensors))
    # A culprit of several regions would have an unfair start.
    is_single = splicer.size_of(culprit.tensors) == 1
    shortfall = at_most(truth[best] - ours, TARGET_DB) if is_single else "**several regions**"
    figures = (pair.sqnr(onnx.load(pair.copy)), ours, truth[best])
    row = [len(truth), *(f"{db:.1f}" for db in figures), shortfall]
    row.append(1 + sum(db > ours + 1e-6 for db in truth.values()))
    if pair.name in zoo.DOWNLOADS:  # its settings aren't ours to repeat
        row += ["", ""]
    else:
        db, growth = pair.without(names)
        row += [f"{db:.1f}", f"{growth:.2f}×"]
    print(
        pair.name, *row, f"Ours ends in {culprit.tensors[0]}, the best in {best}", file=sys.stderr
    )
    return row


def _harmless(pair: Pair) -> list[object]:
    with pair.compare() as report:
        verdict = report.verdict if report.verdict == "match" else f"**{report.summary}**"
    return [f"{pair.sqnr(onnx.load(pair.copy)):.1f}", verdict]


def _outputs(model: onnx.ModelProto, feed: Feed) -> list[np.ndarray]:
    """Run the file as it is written, with no fusion."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    _make_unsigned(model.graph)
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def _make_unsigned(graph: onnx.GraphProto) -> None:
    """On x86 without VNNI, onnxruntime's sums of uint8 × int8 saturate. These are the same sums."""
    slots = {"MatMulInteger": (1, 3), "ConvInteger": (1, 3)}
    slots |= dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), (3, 5))
    names = {node.input[slot] for node in graph.node for slot in slots.get(node.op_type, ())}
    for weight in graph.initializer:
        if weight.name in names and weight.data_type == onnx.TensorProto.INT8:
            shifted = onnx.numpy_helper.to_array(weight).astype(np.int16) + 128
            weight.CopyFrom(onnx.numpy_helper.from_array(shifted.astype(np.uint8), weight.name))
    del graph.value_info[:]


def _sqnr(ours: np.ndarray, theirs: np.ndarray) -> float:
    signal = np.square(ours, dtype=np.float64).sum()
    noise = np.square(ours - theirs.astype(np.float64)).sum()
    return float(10 * np.log10(signal / max(noise, signal * 1e-30)))
