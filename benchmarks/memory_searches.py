"""The peak memory of `precision -o` and `repair -o` under `--memory`, on random weights.

The bound is the weights that were given, the budget and 150 MB; the live set is under 1 MB. Each
command checks its file in onnxruntime, in a process of its own, and the peak is that of the
larger process.
"""

import json
import tempfile
from collections.abc import Container, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.measuring import command_usage
from benchmarks.reporting import at_most, print_table

MB, ALLOWANCE = 1e6, 150e6
WIDTH, INNER, ROWS = 2048, 4096, 8  # for 67 MB a layer


class Case(NamedTuple):
    command: str
    layers: int
    budget: int  # in MB
    quantised: Container[int] = ()  # the layers that the copy has in int8


USUAL = [Case("precision", 10, 250), Case("repair", 6, 100, range(6))]
LARGE = [Case("precision", 38, 1000), Case("repair", 38, 1000, (1, 12, 25, 36))]


def _stored(name: str, value: np.ndarray, data: BinaryIO) -> TensorProto:
    kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    proto = TensorProto(name=name, dims=value.shape, data_type=kind, data_location=1)
    place = {"location": Path(data.name).name, "offset": data.tell(), "length": value.nbytes}
    for key, text in place.items():
        proto.external_data.add(key=key, value=str(text))
    data.write(value.data)
    return proto


def _weights(layers: int, quantised: Container[int], data: BinaryIO) -> Iterator[TensorProto]:
    """The second layer's scale is far too coarse."""
    values = np.random.default_rng(0).uniform(-1, 1, WIDTH * INNER).astype(np.float32) / 64
    for layer in range(layers):
        scale = np.float32((20 if layer == 1 else 1) / 64 / 127)
        for name, rows in (("up", WIDTH), ("down", INNER)):
            weight = np.roll(values, 7 * layer + rows).reshape(rows, -1)
            if layer in quantised:
                yield _stored(f"{name}{layer}_codes", np.rint(weight / scale).astype(np.int8), data)
                yield numpy_helper.from_array(scale, f"{name}{layer}_scale")
            else:
                yield _stored(f"{name}{layer}", weight, data)


def _write(path: Path, layers: int, quantised: Container[int] = ()) -> None:
    """A stack of residual layers, after a normalisation that overflows in float16."""
    lines = ["square = Mul(x, x) mean = ReduceMean(square) root = Sqrt(mean) x0 = Div(x, root)"]
    for i in range(layers):
        names = [f"up{i}", f"down{i}"] if i in quantised else []
        lines += [f"{name} = DequantizeLinear({name}_codes, {name}_scale)" for name in names]
        lines.append(
            f"a{i} = MatMul(x{i}, up{i}) b{i} = Tanh(a{i}) c{i} = MatMul(b{i}, down{i}) "
            f"x{i + 1} = Add(x{i}, c{i})"
        )
    kind = f"float[{ROWS}, {WIDTH}]"
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 18]>
        stack ({kind} x) => ({kind} x{layers}) {{ {" ".join(lines)} }}"""
    )
    with Path(f"{path}.data").open("wb") as data:
        model.graph.initializer.extend(_weights(layers, quantised, data))
    path.write_bytes(model.SerializeToString())


def _row(case: Case, folder: Path, checkout: Path | None) -> list[str]:
    model, copy, inputs = folder / "model.onnx", folder / "copy.onnx", folder / "inputs.npz"
    _write(model, case.layers)
    np.savez(inputs, x=np.random.default_rng(1).normal(0, 300, (ROWS, WIDTH)).astype(np.float32))
    words: list[str | Path] = [case.command, model, "-i", inputs, "--memory", f"{case.budget}MB"]
    if case.quantised:
        _write(copy, case.layers, case.quantised)
        words += ["--against", copy, "--target", "50"]
    weights = sum(each.stat().st_size for each in folder.glob("*.data"))
    words += ["--json", "-o", folder / "out.onnx"]
    usage, bound = command_usage(words), weights + case.budget * MB + ALLOWANCE
    peak, report = usage.peak_bytes, json.loads(usage.output)
    file = report.get("written", report)
    db = file["onnxruntime_db"] if "written" in report else report["metric"]["onnxruntime"]
    sizes = (weights, case.budget * MB, peak, file["file_bytes"])
    row = [f"`{case.command}`", *(f"{size / MB:,.0f} MB" for size in sizes)]
    row += [f"{db:.1f} dB", at_most(peak / bound, 1), f"{usage.cpu_seconds:.0f} s"]
    if checkout and case.command == "precision":  # 0.1.0 has no `repair`
        return [*row, f"{command_usage(words, checkout).peak_bytes / MB:,.0f} MB"]
    return row + [""] * bool(checkout)


def print_searches(is_large: bool = False, checkout: Path | None = None) -> None:
    header = ["Command", "Weights", "Budget", "Peak", "File"]
    header += ["In onnxruntime", "Peak ÷ bound", "CPU time"] + ([checkout.name] if checkout else [])
    rows = []
    for case in LARGE if is_large else USUAL:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(_row(case, Path(folder), checkout))
    print_table("Searches that write a model", header, rows)
