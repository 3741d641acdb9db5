"""Operators between maps and tensors. A map is a dict whose values are 0-d tensors.

A map becomes one row, [1, C], where ONNX's text says a vector: exporters declare that shape, and
the nodes that follow rely on it.
"""

from typing import Any, Literal

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.ml.attributes import ML, Ints, Strings, as_rows, one_of
from onnxstep.ops.registry import op
from onnxstep.tensors import memory
from onnxstep.tensors.dtypes import STRING
from onnxstep.tensors.values import Tensor, describe

Map = dict[Any, Tensor]


def _values_of(x: Map) -> Tensor:
    if not isinstance(x, dict):
        raise KernelError(f"its input must be a map, but is {describe(x)}")
    return np.stack(list(x.values())).reshape(len(x)) if x else np.empty(0, np.float32)


def _row(width: int, columns: list[int], values: Tensor) -> Tensor:
    y = memory.full((1, width), "" if values.dtype == STRING else 0, values.dtype)
    y[0, columns] = values
    return y


@op("ZipMap", domain=ML)
def zip_map(
    x: Tensor, /, *, classlabels_int64s: Ints = (), classlabels_strings: Strings = ()
) -> list[Map]:
    labels = one_of(classlabels_int64s=classlabels_int64s, classlabels_strings=classlabels_strings)
    rows, keys = as_rows(x), labels.tolist()
    if rows.shape[1] != len(keys):
        raise KernelError(f"it has {len(keys)} labels for {rows.shape[1]} columns")
    return [{key: row[column, ...] for column, key in enumerate(keys)} for row in rows]


@op("DictVectorizer", domain=ML)
def dict_vectorizer(
    x: Map, /, *, int64_vocabulary: Ints = (), string_vocabulary: Strings = ()
) -> Tensor:
    """Keys outside the vocabulary are dropped, as they are by scikit-learn."""
    values = _values_of(x)
    vocabulary = one_of(int64_vocabulary=int64_vocabulary, string_vocabulary=string_vocabulary)
    if any(isinstance(key, str) != bool(string_vocabulary) for key in x):
        raise KernelError("its vocabulary and the map's keys must both be strings or both integers")
    places, words = {key: place for place, key in enumerate(x)}, vocabulary.tolist()
    columns = [column for column, word in enumerate(words) if word in places]
    return _row(len(words), columns, values[[places[words[column]] for column in columns]])


@op("CastMap", domain=ML)
def cast_map(
    x: Map,
    /,
    *,
    cast_to: Literal["TO_FLOAT", "TO_STRING", "TO_INT64"],
    map_form: Literal["DENSE", "SPARSE"],
    max_map: int,
) -> Tensor:
    values = _cast(_values_of(x), cast_to)
    if map_form == "DENSE":
        return values[np.argsort(list(x))].reshape(1, len(x))
    if outside := [key for key in x if not 0 <= key < max_map]:
        raise KernelError(f"the key {outside[0]} is outside the {max_map} places of 'max_map'")
    return _row(max_map, list(x), values)


def _cast(values: Tensor, cast_to: str) -> Tensor:
    if cast_to == "TO_STRING":
        return np.array([str(value) for value in values], STRING)
    try:
        return values.astype(np.float32 if cast_to == "TO_FLOAT" else np.int64)
    except (ValueError, OverflowError) as error:
        raise KernelError(f"a value of the map is not a number that fits: {error}") from None
