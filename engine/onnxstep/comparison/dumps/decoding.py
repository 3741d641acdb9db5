"""Makes a tensor of a dump's entry, taking from ours what a raw file doesn't say."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from onnxstep.comparison.alignment import likeness
from onnxstep.comparison.alignment.catalogue import Candidate, best_fit
from onnxstep.errors import InputError
from onnxstep.tensors import proto
from onnxstep.tensors.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, is_float
from onnxstep.tensors.files import Entry
from onnxstep.tensors.values import DType, Tensor, Value, describe

_FLOATS = (FLOAT32, FLOAT16, BFLOAT16, FLOAT64)
_INTEGERS = tuple(map(np.dtype, (np.int64, np.int32, np.uint8, np.float32)))
LEAST_FRACTIONS = 16  # for a sketch to show which type its tensor was computed in


def decode(key: str, entry: Entry, ours: Value) -> Candidate:
    """Read an entry once, to sketch it. `ours` is the tensor that its name points to, if any."""
    value = _read(entry)
    if entry.form == "raw":
        return _decode_raw(key, entry, value, ours)
    is_flat = entry.form in ("table", "numbers") and likeness.is_numeric(value)
    is_flat = is_flat and (entry.form == "table" or value.ndim == 1)
    if entry.form in ("table", "numbers") and likeness.is_numeric(ours) and is_float(ours.dtype):
        return Candidate.of(key, _read_floats(entry), partial(_read_floats, entry), is_flat)
    # Runtimes that keep no shapes save a plain vector.
    is_flat |= likeness.is_numeric(value) and value.ndim == 1
    return Candidate.of(key, value, partial(_read, entry), is_flat)


def computed_type(candidates: Iterable[Candidate]) -> DType | None:
    """Return the narrow float type that holds most of the tensors exactly, if they were widened."""
    sketches = [
        each.sketch
        for each in candidates
        if each.dtype in (FLOAT32, FLOAT64) and len(np.unique(each.sketch % 1)) >= LEAST_FRACTIONS
    ]
    with np.errstate(all="ignore"):
        for dtype in (BFLOAT16, FLOAT16):
            exact = sum(np.array_equal(x, x.astype(dtype).astype(x.dtype)) for x in sketches)
            if exact > len(sketches) / 2:
                return dtype
    return None


def as_computed_in(candidate: Candidate, dtype: DType | None) -> Candidate:
    is_wide = dtype is not None and candidate.dtype in (FLOAT32, FLOAT64)
    return replace(candidate, dtype=dtype) if is_wide else candidate


def _read(entry: Entry) -> Value:
    value = entry.read()
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind in "US":
        return np.asarray(np.frompyfunc(_as_text, 1, 1)(value), object)
    if value.dtype.name == "void16":  # how NumPy saves bfloat16
        return value.view(BFLOAT16)
    return value if value.dtype.isnative else value.astype(value.dtype.newbyteorder("="))


def _as_text(item: str | bytes) -> str:
    return proto.decode_text(item) if isinstance(item, bytes) else str(item)


def _read_floats(entry: Entry) -> Value:
    value = _read(entry)
    return value.astype(FLOAT64) if likeness.is_numeric(value) else value


def _read_raw(entry: Entry, dtype: DType) -> Tensor:
    data: Tensor = entry.read()
    return data.view(dtype)


def _decode_raw(key: str, entry: Entry, data: Tensor, ours: Value) -> Candidate:
    """Of the types that would fill our shape, take the one that comes nearest to our values."""

    def as_type(dtype: DType) -> Candidate:
        with np.errstate(all="ignore"):
            return Candidate.of(key, data.view(dtype), partial(_read_raw, entry, dtype), True)

    if not likeness.is_numeric(ours):
        if data.size % FLOAT32.itemsize:
            raise InputError(f"'{entry.path}' is raw, and its name doesn't say what it holds.")
        return as_type(FLOAT32)
    types = dict.fromkeys([ours.dtype, *(_FLOATS if is_float(ours.dtype) else _INTEGERS)])
    fitting = [as_type(dtype) for dtype in types if dtype.itemsize * ours.size == data.size]
    if not fitting:
        raise InputError(
            f"'{entry.path}' has {data.size:,} bytes, which don't fit its tensor, {describe(ours)}."
        )
    return min(fitting, key=lambda each: min(best_fit(ours, each).distance, 0.9))
