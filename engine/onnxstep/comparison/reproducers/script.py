"""Runs model.onnx on the inputs in test_data_set_0, and checks it against output_*.pb.

Where the other side is not a runtime, it checks their_model.onnx or their_output_*.pb instead.

It needs numpy, onnx, and the runtime that case.json names. It exits with 1 if they differ, and
with 2 if the runtime fails.
"""

import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

HERE = Path(__file__).parent
CASE = json.loads((HERE / "case.json").read_text())


def read(prefix: str, index: int, kind: str) -> Any:
    data = (HERE / "test_data_set_0" / f"{prefix}_{index}.pb").read_bytes()
    if kind == "tensor":
        return numpy_helper.to_array(onnx.TensorProto.FromString(data))
    if kind == "sequence":
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    return numpy_helper.to_dict(onnx.MapProto.FromString(data)) if kind == "map" else None


def run(runtime: str, side: str = "") -> Any:
    model, listed = str(HERE / f"{side}model.onnx"), enumerate(CASE[f"{side}inputs"])
    inputs = {each["name"]: read(f"{side}input", index, each["kind"]) for index, each in listed}
    if runtime == "reference":
        return importlib.import_module("onnx.reference").ReferenceEvaluator(model).run(None, inputs)
    peer = importlib.import_module(runtime)
    if runtime == "tract":
        runnable = peer.onnx().load(model).into_model().into_runnable()
        return [from_tract(peer, each) for each in runnable.run(list(inputs.values()))]
    options = peer.SessionOptions()
    options.graph_optimization_level = getattr(peer.GraphOptimizationLevel, CASE["level"])
    wanted = CASE["provider"].lower()
    providers = [each for each in peer.get_available_providers() if each.lower().startswith(wanted)]
    return peer.InferenceSession(model, options, providers).run(None, inputs)


def from_tract(tract: Any, tensor: Any) -> Any:
    try:
        return tensor.to_numpy()
    except tract.TractError:  # it holds sizes in a type of its own
        return tensor.convert_to(tract.DatumType.I64).to_numpy()


def difference(expected: Any, got: Any, bounds: dict[str, Any]) -> str:
    if isinstance(expected, dict):
        expected, got = list(expected.values()), [got.get(key) for key in expected]
    if isinstance(expected, list):
        found = (difference(a, b, bounds) for a, b in zip(expected, got, strict=False))
        return "another length" if len(expected) != len(got) else next(filter(None, found), "")
    a, b = np.asarray(expected), np.asarray(got)
    if a.shape != b.shape:
        return f"shape {b.shape}, not {a.shape}"
    unequal = (a != b) & ((a == a) | (b == b))
    if not unequal.any() or a.dtype.kind in "OU" or not bounds["rtol"] + bounds["atol"]:
        return f"{unequal.sum()} of {a.size} elements differ" if unequal.any() else ""
    size = np.nan_to_num(np.abs(a.astype(np.float64)), posinf=0)
    error = np.where(unequal, np.abs(a.astype(np.float64) - b.astype(np.float64)), 0)
    fits = (error <= bounds["atol"] + bounds["rtol"] * size).all()
    if bounds["l2"] is not None:
        fits &= np.linalg.norm(error) <= bounds["l2"] * np.linalg.norm(size)
    return "" if fits else f"off by up to {error.max():.3g}"


def differs(label: str, values: Any) -> bool:
    found = False
    for index, (output, got) in enumerate(zip(CASE["outputs"], values, strict=False)):
        text = difference(read("output", index, output["kind"]), got, output)
        print(f"{label}: {output['name']!a}: {text or 'as expected'}")
        found |= bool(text)
    return found


def other_side_differs(runtime: str) -> bool:
    """Run their nodes if that can be done, and else go by what they gave."""
    if CASE["runs_their_model"]:
        try:
            return differs("their_model.onnx", run(runtime, "their_"))
        except Exception as error:
            print(f"{runtime} fails on their_model.onnx: {str(error)!a}")
    kinds = enumerate(CASE["saved"])
    return differs("the other side", [read("their_output", *each) for each in kinds])


def main() -> int:
    installed = "onnxruntime" if importlib.util.find_spec("onnxruntime") else "reference"
    runtime = CASE["runtime"] or installed
    try:
        values = run(runtime)
    except Exception as error:
        print(f"{runtime} fails: {str(error)!a}")
        status = 2
    else:
        status = differs(runtime, values)
    if CASE["saved"] and not CASE["runtime"]:  # the other side is no runtime
        return other_side_differs(runtime)
    return status


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        sys.exit(int(main()))
