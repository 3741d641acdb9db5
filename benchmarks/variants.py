"""Copies of a model as onnxruntime's optimisers and quantisers write them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Feed = dict[str, np.ndarray]


def _fused(source: Path, feed: Feed, target: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    kind = "gpt2" if any(name.startswith("past") for name in feed) else "bert"
    optimize_model(str(source), kind, opt_level=0).save_model_to_file(str(target))


def _optimised(source: Path, feed: Feed, target: Path) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # The highest level adds layouts that only mean something on the CPU that wrote them.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options)


def _dynamic(source: Path, feed: Feed, target: Path) -> None:
    from onnx import TensorProto
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, target, extra_options={"DefaultTensorType": TensorProto.FLOAT})


def _static(source: Path, feed: Feed, target: Path, **options: Any) -> None:
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    feeds = [feed]

    class Reader(CalibrationDataReader):
        def get_next(self) -> Feed | None:
            return feeds.pop() if feeds else None

    quantize_static(source, target, Reader(), **options)


def _qdq(source: Path, feed: Feed, target: Path) -> None:
    from onnxruntime.quantization import QuantFormat

    _static(source, feed, target, quant_format=QuantFormat.QDQ)


def _qoperator(source: Path, feed: Feed, target: Path) -> None:
    from onnxruntime.quantization import QuantFormat, QuantType

    options = {"activation_type": QuantType.QUInt8, "per_channel": True}
    _static(source, feed, target, quant_format=QuantFormat.QOperator, **options)


def _four_bits(source: Path, feed: Feed, target: Path) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    # The quantiser declares opset 21 for its int4 tensors, without converting older nodes.
    model = onnx.version_converter.convert_version(onnx.load(source), 21)
    quantizer = MatMulNBitsQuantizer(
        model, block_size=32, op_types_to_quantize=("MatMul", "Gather")
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


# Each writes a copy of `source` to `target`, calibrating on the feed if it must.
VARIANTS: dict[str, Callable[[Path, Feed, Path], None]] = {
    "fused": _fused,
    "optimised": _optimised,
    "dynamic": _dynamic,
    "qdq": _qdq,
    "qoperator": _qoperator,
    "4bit": _four_bits,
}
