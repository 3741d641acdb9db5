"""A tensor as a file to download, or as code to paste."""

import json
import re
import tempfile
from typing import Any

import numpy as np
from flask import Response, send_file

from onnxstep.errors import Error
from onnxstep.tensors import FLOAT16, Tensor, as_index, compute_dtype, save_csv, save_npy, widen
from onnxstep_app.web import parts
from onnxstep_app.web.inspector.inspected import inspected, shown
from onnxstep_app.web.page import Page

MOST_IN_CODE = 20_000  # elements
MOST_IN_CSV = 10_000_000


def downloads(extension: str, whole: bool) -> dict[str, Any]:
    arguments = {"extension": extension, "whole": whole}
    return {"data-download": "tensor_file", "data-arguments": json.dumps(arguments)}


@parts.query("tensor_file")
def tensor_file(page: Page, extension: str, whole: bool) -> Response:
    """A tensor may be gigabytes, so it is streamed and not sent as Dash's JSON."""
    x, is_csv = _chosen(page, whole), extension == "csv"
    if is_csv and x.size > MOST_IN_CSV:
        raise _too_many(x, "a CSV file", MOST_IN_CSV)
    file = tempfile.TemporaryFile()  # noqa: SIM115 - the response closes it
    (save_csv if is_csv else save_npy)(file, x)
    file.seek(0)
    name = file_name(inspected(page).address, "csv" if is_csv else "npy")
    return send_file(file, "application/octet-stream", as_attachment=True, download_name=name)


@parts.query("tensor_code")
def tensor_code(page: Page) -> str:
    return numpy_code(_chosen(page, whole=False))


def _chosen(page: Page, whole: bool) -> Tensor:
    subject = inspected(page)
    result = shown(page, page.selection, subject) if page.selection else None
    if not result or not result.showing or result.opened.tensor is None:
        raise Error(subject.problem or "There are no values to save.")
    x, frame = result.opened.tensor, result.showing.frame
    if whole:
        return x
    # Beside another tensor, the slice of packed weights is one of their real values.
    return (x if x.shape == frame.shape else result.showing.facets[0].tensor)[
        as_index(frame.sliced)
    ]


def _too_many(x: Tensor, what: str, most: int) -> Error:
    return Error(
        f"{x.size:,} values are too many for {what}, which takes {most:,}. "
        "Narrow the slice, or save them as .npy."
    )


def file_name(name: str, extension: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9.-]+", "_", name).strip("_.-")[-100:]
    return f"{stem or 'tensor'}.{extension}"


def numpy_code(x: Tensor) -> str:
    """Return an expression that builds an equal array, given `np` and perhaps `ml_dtypes`."""
    if x.size > MOST_IN_CODE:
        raise _too_many(x, "code", MOST_IN_CODE)
    if x.dtype.kind in "OUST":
        dtype = "object"
    elif compute_dtype(x.dtype) == x.dtype or x.dtype == FLOAT16:
        dtype = f"np.{'bool_' if x.dtype.kind == 'b' else x.dtype.name}"
    else:
        dtype = f"ml_dtypes.{x.dtype.name}"
    if not x.size:
        return f"np.zeros({x.shape}, dtype={dtype})"
    return f"np.array({_nested(widen(x), len('np.array('))}, dtype={dtype})"


def _nested(x: Tensor, indent: int) -> str:
    if not x.ndim:
        return _literal(x)
    gap = " " if x.ndim == 1 else "\n" + " " * (indent + 1)
    return f"[{f',{gap}'.join(_nested(x[place, ...], indent + 1) for place in range(len(x)))}]"


def _literal(x: Tensor) -> str:
    if x.dtype.kind == "c":
        return f"complex({_literal(x.real)}, {_literal(x.imag)})"
    if x.dtype.kind != "f":
        return ascii(x.item())
    return re.sub("nan|inf", r"np.\g<0>", str(np.asarray(x)[()]))
