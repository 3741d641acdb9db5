"""Whether our first culprit is the best one to put right, in pairs made by real tools.

Each region of the copy is replaced in turn by the original's nodes, and onnxruntime measures the
outputs: the SQNR of the worst, on real tokens where there is an attention mask. Our first culprit
is put right in the same way. The regions come from the tools' own names, not from our alignment,
and their figures are kept beside the model, so only the first run is slow.
"""

import hashlib
import json
import sys

import numpy as np
import onnx
import onnxruntime

import onnxstep
from benchmarks import splicing, zoo
from benchmarks.reporting import at_most, print_table
from benchmarks.variants import Feed

TARGET_DB = 1.0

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
        digest = hashlib.sha256(self.copy.read_bytes())
        digest.update(b"".join(value.tobytes() for value in self.feed.values()))
        kept = zoo.CACHE / self.name / f"regions-{digest.hexdigest()[:12]}.json"
        if not kept.exists():
            splicer = self.splicer()
            found = {name: self.sqnr(splicer.restored([name])) for name in splicer.regions()}
            kept.parent.mkdir(exist_ok=True)
            kept.write_text(json.dumps(found))
        return json.loads(kept.read_text())


def main() -> None:
    header = ["Pair", "Regions", "As made", "Ours put right", "The best", "Short by", "Our culprit"]
    rows = [[label, *_lossy(Pair(name))] for name, label in LOSSY.items()]
    print_table("The outputs' SQNR in dB, with one region put right", header, rows)
    rows = [[label, *_harmless(Pair(name))] for name, label in HARMLESS.items()]
    print_table("Pairs that should match", ["Pair", "As made", "Verdict"], rows)


def _lossy(pair: Pair) -> list[object]:
    truth, splicer = pair.brute_force(), pair.splicer()
    with pair.compare() as report:
        culprit = report.culprits[0]
    best = max(truth, key=truth.__getitem__)
    ours = pair.sqnr(splicer.restored(culprit.tensors))
    # A culprit of several regions would have an unfair start.
    is_single = splicer.size_of(culprit.tensors) == 1
    shortfall = at_most(truth[best] - ours, TARGET_DB) if is_single else "**several regions**"
    figures = (pair.sqnr(onnx.load(pair.copy)), ours, truth[best])
    row = [len(truth), *(f"{db:.1f}" for db in figures), shortfall, culprit.nodes[0]]
    print(pair.name, *row, f"(the best ends in {best})", file=sys.stderr)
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
