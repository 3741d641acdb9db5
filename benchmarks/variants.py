"""Copies of a model as optimisers, converters and quantisers write them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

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


def _slim(source: Path, feed: Feed, target: Path) -> None:
    import onnxslim

    onnx.save(onnxslim.slim(onnx.load(source)), target)


def _float16(source: Path, feed: Feed, target: Path, **options: Any) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True, **options), target)


def _common_float16(source: Path, feed: Feed, target: Path) -> None:
    from onnxconverter_common.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def _opset17(source: Path, feed: Feed, target: Path) -> None:
    onnx.save(onnx.version_converter.convert_version(onnx.load(source), 17), target)


def _prepared(source: Path, feed: Feed, target: Path) -> None:
    from onnxruntime.quantization import quant_pre_process

    quant_pre_process(source, target, skip_symbolic_shape=True)


def _dynamic(source: Path, feed: Feed, target: Path, **options: Any) -> None:
    from onnxruntime.quantization import quantize_dynamic

    extra = {"DefaultTensorType": onnx.TensorProto.FLOAT, "EnableSubgraph": True}
    quantize_dynamic(source, target, extra_options=extra, **options)


def _static(source: Path, feed: Feed | list[Feed], target: Path, **options: Any) -> None:
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    feeds = list(feed) if isinstance(feed, list) else [feed]

    class Reader(CalibrationDataReader):
        def get_next(self) -> Feed | None:
            return feeds.pop() if feeds else None

    quantize_static(source, target, Reader(), **options)


def _qdq(source: Path, feed: Feed, target: Path, **options: Any) -> None:
    from onnxruntime.quantization import QuantFormat

    _static(source, feed, target, quant_format=QuantFormat.QDQ, **options)


def _qoperator(source: Path, feed: Feed, target: Path, **options: Any) -> None:
    from onnxruntime.quantization import QuantFormat, QuantType

    options = {"activation_type": QuantType.QUInt8, "per_channel": True} | options
    _static(source, feed, target, quant_format=QuantFormat.QOperator, **options)


def _four_bits(source: Path, feed: Feed, target: Path, **options: Any) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    # The quantiser declares opset 21 for its int4 tensors, without converting older nodes.
    model = onnx.load(source)
    if onnx.helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True) < 10:
        model = onnx.version_converter.convert_version(model, 21)
    quantizer = MatMulNBitsQuantizer(
        model, block_size=32, op_types_to_quantize=("MatMul", "Gather"), **options
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


# Each writes a copy of `source` to `target`, calibrating on the feed if it must. The quantisers
# pass their keywords on.
VARIANTS: dict[str, Callable[..., None]] = {
    "fused": _fused,
    "optimised": _optimised,
    "slim": _slim,
    "fp16": _float16,
    "fp16_common": _common_float16,
    "opset17": _opset17,
    "prepared": _prepared,
    "dynamic": _dynamic,
    "qdq": _qdq,
    "qdq_channels": partial(_qdq, per_channel=True),
    "qdq_products": partial(_qdq, per_channel=True, op_types_to_quantize=["MatMul", "Gemm"]),
    "qoperator": _qoperator,
    "4bit": _four_bits,
}
