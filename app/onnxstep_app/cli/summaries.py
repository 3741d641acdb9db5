"""A value in one row. This imports the engine, so import it inside `execute`."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from onnxstep.present import Column, Section, Table, figures
from onnxstep.tensors import Value, describe, dtype_name, statistics_of, tensors_in, widen
from onnxstep.wording import rounded

MAX_VALUES = 64  # larger tensors are for a file
SHOWN_VALUES = 6


def summarise(name: str, value: Value) -> dict[str, Any]:
    """Return a value's type and figures as plain data, which keeps no tensor alive."""
    is_tensor = isinstance(value, np.ndarray)
    parts = [statistics_of(x) for x in tensors_in(value)]
    return {
        "name": name,
        "type": describe(value),
        "dtype": dtype_name(value.dtype) if is_tensor else None,
        "shape": value.shape if is_tensor else None,
        "min": min((each.min for each in parts if each.min is not None), default=None),
        "max": max((each.max for each in parts if each.max is not None), default=None),
        "mean": parts[0].mean if is_tensor else None,
        "std": parts[0].std if is_tensor else None,
        "nans": sum(each.nans for each in parts),
        "infs": sum(each.infs for each in parts),
        "values": _listed(value) if 0 < sum(each.size for each in parts) <= MAX_VALUES else None,
    }


def summaries_section(title: str, summaries: Sequence[dict[str, Any]]) -> Section:
    columns: list[Column[Any]] = [
        Column("Name", itemgetter("name"), "name"),
        Column("Type", itemgetter("type")),
        *(figures(key.title(), itemgetter(key), rounded) for key in ("min", "max", "mean", "std")),
        Column("", _remark),
    ]
    return Section(title, table=Table(summaries, columns))


def _listed(value: Value) -> Any:
    if isinstance(value, list):
        return [_listed(item) for item in value]
    if isinstance(value, dict):
        return {key: _listed(item) for key, item in value.items()}
    return None if value is None else widen(np.asarray(value)).tolist()


def _remark(summary: dict[str, Any]) -> str:
    if summary["nans"] or summary["infs"]:
        return f"{summary['nans']:,} NaN, {summary['infs']:,} Inf"
    if summary["values"] is None or summary["shape"] is None:
        return ""
    values = np.array(summary["values"], object).reshape(-1)
    if len(values) > SHOWN_VALUES:
        return ""
    return "= " + ", ".join(rounded(v) if isinstance(v, float) else repr(v)[:40] for v in values)
