"""Runs model.onnx on the inputs in test_data_set_0, and checks it against output_*.pb.

Where the other side is not a runtime, it checks their_model.onnx or their_output_*.pb instead.

It needs numpy, onnx, and the runtime that case.json names. It exits with 1 if they differ, and
with 2 if the runtime fails.
"""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

HERE = Path(__file__).parent
CASE = json.loads((HERE / "case.json").read_text())


class Runtime(NamedTuple):
    module: str
    environment: dict[str, str]
    load: Any  # from a model's path and options, to a function from its inputs to its outputs
    remedies: dict[str, str]  # options, with the fault that each cures


RUNTIMES: dict[str, Runtime] = {}  # filled in when the script is written


def read(prefix: str, index: int, kind: str) -> Any:
    data = (HERE / "test_data_set_0" / f"{prefix}_{index}.pb").read_bytes()
    if kind == "tensor":
        return numpy_helper.to_array(onnx.TensorProto.FromString(data))
    if kind == "sequence":
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    return numpy_helper.to_dict(onnx.MapProto.FromString(data)) if kind == "map" else None


def run(runtime: str, side: str = "", **changed_options: Any) -> Any:
    for name, value in RUNTIMES[runtime].environment.items():
        os.environ.setdefault(name, value)
    model, listed = str(HERE / f"{side}model.onnx"), enumerate(CASE[f"{side}inputs"])
    inputs = {each["name"]: read(f"{side}input", index, each["kind"]) for index, each in listed}
    return RUNTIMES[runtime].load(model, CASE | changed_options)(inputs)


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


def noise(side: str, values: Any) -> float:
    pairs = ((read(f"{side}output", index, "tensor"), got) for index, got in enumerate(values))
    return sum(float(np.square(saved.astype(np.float64) - got).sum()) for saved, got in pairs)


def diagnosis(runtime: str, side: str = "") -> str:
    """Name the runtime's option that cures a difference, if it has one."""

    def error(*options: str) -> float:
        given = CASE["runtime_options"] | dict(each.split("=", 1) for each in options)
        # An option may do nothing unless the model is optimised.
        return noise(side, run(runtime, side, level=CASE["top_level"], runtime_options=given))

    for option, fault in RUNTIMES[runtime].remedies.items():
        with contextlib.suppress(Exception):  # it fails so, or its outputs aren't such numbers
            if error(option) < error() / 100:  # a quantised value may still be a step out
                return f"{fault}; {option} removes that error"
    return ""


def other_side_differs(runtime: str) -> bool:
    """Run their nodes if that can be done, and else go by what they gave."""
    saved = [read("their_output", *each) for each in enumerate(CASE["saved"])]
    if not CASE["runs_their_model"]:
        return differs("the other side", saved)
    try:
        values = run(runtime, "their_")
    except Exception as error:
        print(f"{runtime} fails on their_model.onnx: {str(error)!a}")
        return differs("the other side", saved)
    found = differs("their_model.onnx", values)
    if any(map(difference, saved, values, CASE["outputs"])):
        differs("in the comparison", saved)
        other = f"their_model.onnx was edited, or {runtime} computes it otherwise than onnxstep"
        print(diagnosis(runtime, "their_") or other)
    return found


def main() -> int:
    installed = (name for name, each in RUNTIMES.items() if importlib.util.find_spec(each.module))
    runtime = CASE["runtime"] or next(installed)
    try:
        values = run(runtime)
    except Exception as error:
        print(f"{runtime} fails: {str(error)!a}")
        status = 2
    else:
        status = differs(runtime, values)
        if status and (found := diagnosis(runtime)):
            print(found)
    if CASE["saved"] and not CASE["runtime"]:  # the other side is no runtime
        return other_side_differs(runtime)
    return status


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        sys.exit(int(main()))
